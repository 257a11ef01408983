//! The steps here are made up, so no test depends on a clock.

use burn::tensor::Device;
use emberloom_compute::Hardware;

use super::*;

fn circumstances() -> Circumstances {
    Circumstances {
        hardware: "A100".parse().unwrap(),
        precision: Precision::Bf16,
        workers: 1,
        is_padded: false,
        could_share: true,
        accumulation: 1.0,
        time_breakdown: false,
        is_debug_build: false,
    }
}

/// Its peak is 1,000 operations a second, where the model takes 0.01 for a token.
fn rank(loading: f64, busy: f64, tokens: u64) -> RankTime {
    RankTime { loading, busy, work: tokens, peak: Some(1000.0) }
}

/// All that is said in a run of so many `steps`, and its last report.
fn run(
    circumstances: Circumstances,
    steps: u64,
    ranks: impl Fn(u64) -> Vec<RankTime>,
) -> (Vec<(Bottleneck, String)>, StepReport) {
    let flops = FlopCount { per_token: 0.01, per_target: 0.0 };
    let (mut diagnosis, mut said) = (Diagnosis::new(circumstances, Some(flops)), Vec::new());
    let reports = (1..=steps).map(|step| {
        let ranks = ranks(step);
        let most = |key: fn(&RankTime) -> f64| key(&ranks[greatest(&ranks, key)]);
        let mut report = StepReport {
            step,
            tokens: ranks.iter().map(|rank| rank.work).sum(),
            seconds: most(|it| it.loading) + most(|it| it.busy),
            data_wait_seconds: most(|it| it.loading),
            loss: 1.0,
            grad_norm: 1.0,
            lr: 1.0,
            samples: 1,
            share_of_peak: None,
            slowest_rank: None,
            rank_wait_seconds: None,
            time_breakdown: None,
            skipped: None,
            metrics: [].into(),
        };
        diagnosis.observe(&mut report, 0.0, &ranks);
        said.extend(diagnosis.advice(step == steps));
        report
    });
    let last = reports.fold(None, |_, report| Some(report)).unwrap();
    (said, last)
}

#[track_caller]
fn assert_says(said: &[(Bottleneck, String)], bottleneck: Bottleneck, parts: &[&str]) {
    let [(found, message)] = said else { panic!("{said:?}") };
    assert_eq!(*found, bottleneck);
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_healthy_run_gets_no_advice_despite_a_slow_start() {
    let ranks =
        |step| vec![rank(if step == 1 { 60.0 } else { 0.1 }, 1.0, 40_000), rank(0.0, 1.15, 40_000)];
    let (said, last) = run(circumstances(), 100, ranks);
    assert_eq!(said, []);
    assert!((last.share_of_peak.unwrap() - 800.0 / 2000.0 / 1.25).abs() < 1e-12);
    assert!((last.rank_wait_seconds.unwrap() - 0.075).abs() < 1e-12);
    assert_eq!(last.slowest_rank, Some(1));
}

#[test]
fn a_cpu_is_measured_ever_more_rarely_and_its_best_counts() {
    let cpu = Circumstances { hardware: Hardware::of(&Device::flex()), ..circumstances() };
    let (mut diagnosis, mut measured_at) = (Diagnosis::new(cpu, None), Vec::new());
    let peaks = Vec::from_iter((1..=9).map(|second| {
        diagnosis.own_peak(second.into(), |_| {
            measured_at.push(second);
            Some(if second == 4 { 2e18 } else { 1e18 })
        })
    }));
    assert_eq!(measured_at, [1, 2, 4, 8]);
    assert_eq!(peaks, [[Some(1e18); 3], [Some(2e18); 3], [Some(2e18); 3]].concat());

    let gpu = Diagnosis::new(circumstances(), None).own_peak(9.0, |_| Some(1e18));
    assert_eq!(gpu, Some(312e12));
}

#[test]
fn slow_data_is_named_once_with_the_workers_that_would_keep_up() {
    let (said, _) = run(circumstances(), 100, |_| vec![rank(3.0, 1.0, 40_000)]);
    assert_says(&said, Bottleneck::Data, &["75%", "prefetch to 4"]);
    let inline = Circumstances { workers: 0, ..circumstances() };
    let (said, _) = run(inline, 100, |_| vec![rank(0.0, 1.0, 40_000), rank(3.0, 1.0, 40_000)]);
    assert_says(&said, Bottleneck::Data, &["on rank 1", "prefetch to 3"]);
}

#[test]
fn data_that_slows_down_later_is_found_and_a_short_run_is_judged_at_its_end() {
    let late = |step| vec![rank(if step > 80 { 3.0 } else { 0.0 }, 1.0, 40_000)];
    assert_says(&run(circumstances(), 100, late).0, Bottleneck::Data, &[]);
    assert_says(&run(circumstances(), 6, |_| vec![rank(0.3, 0.1, 10)]).0, Bottleneck::Data, &[]);
    assert_eq!(run(circumstances(), 6, |_| vec![rank(0.0, 0.4, 10)]).0, []);
}

#[test]
fn a_slow_rank_is_told_from_uneven_steps() {
    let slow = |_| vec![rank(0.0, 1.0, 40_000), rank(0.0, 1.0, 40_000), rank(0.0, 2.0, 40_000)];
    assert_says(
        &run(circumstances(), 50, slow).0,
        Bottleneck::Ranks,
        &["rank 2", "33%", "2.0 times"],
    );
    let uneven = |_| vec![rank(0.0, 2.0, 80_000), rank(0.0, 1.0, 40_000), rank(0.0, 0.0, 0)];
    assert_says(&run(circumstances(), 50, uneven).0, Bottleneck::Ranks, &["50%", "dynamic_cp"]);
    let (said, _) = run(Circumstances { could_share: false, ..circumstances() }, 50, uneven);
    assert!(said[0].1.ends_with("raise the step size"), "{said:?}");
}

#[test]
fn an_idle_device_is_put_down_to_its_likeliest_cause() {
    let idle = |circumstances, tokens| run(circumstances, 50, |_| vec![rank(0.0, 4.0, tokens)]).0;
    let cases = [
        (circumstances(), 2000, "only 0.5% of the device's peak: a micro-batch has only 2000"),
        (Circumstances { accumulation: 10.0, ..circumstances() }, 20_000, "micro-batch size"),
        (Circumstances { is_padded: true, ..circumstances() }, 2000, "PackingCollator"),
        (Circumstances { is_debug_build: true, ..circumstances() }, 2000, "--release"),
        (Circumstances { time_breakdown: true, ..circumstances() }, 2000, "turn it off"),
        (circumstances(), 20_000, "turn time_breakdown on"),
    ];
    for (circumstances, tokens, cause) in cases {
        assert_says(&idle(circumstances, tokens), Bottleneck::Device, &[cause]);
    }
}
