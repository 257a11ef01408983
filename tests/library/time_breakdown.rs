//! What a time breakdown holds. A time is only ever compared with a sleep, or with other times' sum.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use emberloom::adapter::Measured;
use emberloom::burn::Tensor;
use emberloom::optimizer::{ParameterState, UpdateContext};
use emberloom::prelude::*;
use emberloom::profile::{Phase, TimeBreakdown};
use emberloom::{
    Control, Event, Gpt2, Optimizer, PaddingCollator, Recompute, StepReport, TokenBatch,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;
use crate::threads::on_ranks;

const NAP: Duration = Duration::from_millis(30);

fn timed(count: u64) -> RunSettings {
    steps(count).time_breakdown(true)
}

fn loader<C: Collator<TokenSample>>(collator: C) -> Loader<Samples, C> {
    Loader::new(measured(samples(24, 0)), collator, Budget::Samples(4))
}

fn learner<'a>(settings: RunSettings) -> GptLearner<'a> {
    Learner::new(tiny_gpt(), CausalLm::new(), loader(PackingCollator::new()), settings)
}

/// The steps' reports, as a callback gets them.
fn reports<O, D, C>(learner: Learner<'_, Gpt2, O, D, C>, run: impl AsRef<Path>) -> Vec<StepReport>
where
    O: Objective<Gpt2, Batch = TokenBatch>,
    D: Dataset + 'static,
    C: Collator<D::Item, Batch = TokenBatch> + 'static,
{
    let (sender, reports) = mpsc::channel();
    let collect = move |event: &Event<'_>| {
        if let Event::Stepped { report, .. } = *event {
            sender.send(report.clone()).unwrap();
        }
        Ok(Control::Continue)
    };
    learner.callback(collect).run(run).unwrap();
    reports.try_iter().collect()
}

fn times(report: &StepReport) -> &TimeBreakdown {
    report.time_breakdown.as_ref().unwrap()
}

fn calls(report: &StepReport) -> BTreeMap<&str, u64> {
    times(report).kernels().map(|(name, time)| (name, time.calls())).collect()
}

fn folder() -> TempDir {
    TempDir::new().unwrap()
}

#[test]
fn the_phases_add_up_and_so_do_the_kernels_with_what_lies_outside_them() {
    for recompute in [Recompute::Never, Recompute::Always] {
        for report in reports(learner(timed(2).recompute(recompute)), folder()) {
            let times = times(&report);
            let phases = times.phases().map(|(_, it)| it.seconds()).sum();
            let outside = times.phases().map(|(_, it)| it.outside_kernels_seconds());
            let parts = outside.chain(times.kernels().map(|(_, it)| it.seconds())).sum();
            assert_near(&[phases, parts], &[report.seconds; 2], 1e-9);
            assert_eq!(times.phase(Phase::Data).seconds(), report.data_wait_seconds);

            let backward = times.phase(Phase::Backward);
            let in_kernels: f64 = times.kernels().map(|(_, it)| it.backward_seconds()).sum();
            let parts = in_kernels + backward.outside_kernels_seconds();
            assert_near(&[parts], &[backward.seconds()], 1e-9);

            for (phase, name) in [(Phase::Reduction, "squared_norm"), (Phase::Optimizer, "adamw")] {
                let (_, kernel) = times.kernels().find(|it| it.0 == name).unwrap();
                let phase = times.phase(phase);
                let parts = kernel.seconds() + phase.outside_kernels_seconds();
                assert_near(&[parts], &[phase.seconds()], 1e-9);
            }
        }
    }
}

#[test]
fn each_used_kernel_has_its_calls_and_none_of_validations() {
    let run = folder();
    let loader = loader(PackingCollator::new()).micro_batch(Some(Budget::Samples(2)));
    let learner = Learner::new(tiny_gpt(), CausalLm::new(), loader, timed(3).eval_every(1));
    let reports = reports(learner.validation(measured(samples(5, 1))), &run);
    let described: Value =
        serde_json::from_slice(&fs::read(run.path().join("run.json")).unwrap()).unwrap();
    assert_eq!((reports.len(), series(run.path(), "valid_loss").len()), (3, 3));
    for report in &reports {
        let found = calls(report);
        assert!(found.keys().eq(described["kernels"].as_object().unwrap().keys()), "{found:?}");
        // Two micro-batches go through two layers.
        let names = ["attention", "layer_norm", "cross_entropy", "squared_norm", "adamw"];
        assert_eq!(names.map(|name| found[name]), [4, 10, 2, 1, 1]);
        assert_eq!(found, calls(&reports[0]));
        for (name, time) in times(report).kernels() {
            assert!(time.forward_seconds() > 0.0, "{name}");
            let has_backward = !["squared_norm", "adamw"].contains(&name);
            assert_eq!(time.backward_seconds() > 0.0, has_backward, "{name}");
        }
    }
}

#[test]
fn a_reference_has_backward_time_only_where_it_is_recomputed() {
    for (recompute, expected) in [(Recompute::Never, (2, false)), (Recompute::Always, (4, true))] {
        let (loader, settings) = (loader(PaddingCollator::new(0)), timed(1).recompute(recompute));
        let reports =
            reports(Learner::new(tiny_gpt(), CausalLm::new(), loader, settings), folder());
        let (_, time) = times(&reports[0]).kernels().find(|it| it.0 == "attention").unwrap();
        assert_eq!((time.calls(), time.backward_seconds() > 0.0), expected);
    }
}

#[test]
fn it_is_written_only_while_on_and_changes_no_bit_of_a_resumed_run() {
    let (plain, mixed) = (folder(), folder());
    let untimed = reports(learner(steps(4)), &plain);
    assert!(untimed.iter().all(|report| report.time_breakdown.is_none()));

    learner(steps(4).stop_after(1)).run(&mixed).unwrap();
    let timed = reports(learner(timed(4).stop_after(3)), &mixed);
    learner(steps(4)).run(&mixed).unwrap();
    assert_same_run(mixed.path(), plain.path());

    let log = fs::read_to_string(mixed.path().join("metrics.jsonl")).unwrap();
    let lines = Vec::from_iter(log.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    let are_timed = lines.iter().map(|line| line.get("time_breakdown").is_some());
    assert_eq!(Vec::from_iter(are_timed), [false, true, true, false]);

    let (written, times) = (&lines[1]["time_breakdown"], times(&timed[0]));
    let phases = written["phases"].as_object().unwrap();
    assert!(phases.keys().eq(["data", "forward", "backward", "reduction", "optimizer", "rest"]));
    for (phase, time) in times.phases() {
        let (all, outside) = (time.seconds(), time.outside_kernels_seconds());
        let expected = json!({"seconds": all, "outside_kernels_seconds": outside});
        assert_eq!(phases[&phase.to_string()], expected);
    }
    for (name, time) in times.kernels() {
        let (calls, forward, backward) =
            (time.calls(), time.forward_seconds(), time.backward_seconds());
        let expected =
            json!({"calls": calls, "forward_seconds": forward, "backward_seconds": backward});
        assert_eq!(written["kernels"][name], expected);
    }
}

/// A dataset, an objective or an optimizer that sleeps before it does its work.
struct Slow<T>(T);

impl Dataset for Slow<Samples> {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        thread::sleep(NAP);
        self.0.get(index)
    }
}

impl Objective<Gpt2> for Slow<CausalLm> {
    type Batch = TokenBatch;

    fn loss(&self, model: &Gpt2, batch: &TokenBatch, step: &StepContext) -> Result<LossSum> {
        thread::sleep(NAP);
        self.0.loss(model, batch, step)
    }
}

impl Optimizer for Slow<Sgd> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn update(
        &self,
        value: Tensor<2>,
        gradient: Tensor<2>,
        state: &mut ParameterState,
        step: &UpdateContext<'_>,
    ) -> Result<Tensor<2>> {
        thread::sleep(NAP);
        self.0.update(value, gradient, state, step)
    }
}

#[track_caller]
fn assert_slept_in(phase: Phase, reports: &[StepReport]) {
    let times = times(&reports[0]);
    assert!(times.phase(phase).outside_kernels_seconds() >= NAP.as_secs_f64(), "{times:?}");
}

#[test]
fn a_sleep_shows_in_its_phase() {
    let dataset = Measured::new(Slow(measured(samples(2, 0))), TokenSample::len).unwrap();
    let slow = Loader::new(dataset, PackingCollator::new(), Budget::Samples(2)).workers(0);
    let slow = Learner::new(tiny_gpt(), CausalLm::new(), slow, timed(1));
    assert_slept_in(Phase::Data, &reports(slow, folder()));

    let slow =
        Learner::new(tiny_gpt(), Slow(CausalLm::new()), loader(PackingCollator::new()), timed(1));
    assert_slept_in(Phase::Forward, &reports(slow, folder()));

    assert_slept_in(Phase::Optimizer, &reports(learner(timed(1)).optimizer(Slow(Sgd)), folder()));
}

#[test]
fn one_rank_may_time_alone() {
    let (plain, mixed) = (folder(), folder());
    for (run, timed_rank) in [(&plain, None), (&mixed, Some(0))] {
        on_ranks(2, |world| {
            let is_timed = timed_rank == Some(world.rank());
            let settings = steps(2).shard_optimizer(true).time_breakdown(is_timed);
            for report in reports(learner(settings).world(world), run) {
                assert_eq!(report.time_breakdown.is_some(), is_timed);
            }
        });
    }
    assert_same_run(mixed.path(), plain.path());
}
