use std::fs;
use std::path::Path;

use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::{Control, ErrorKind, Event, PretrainingSampler};
use tempfile::TempDir;

use crate::support::*;

fn loader(step: Budget) -> Loader<Samples, PackingCollator> {
    Loader::new(measured(samples(10, 0)), PackingCollator::new(), step)
}

fn learner<'a>(step: Budget, settings: RunSettings) -> GptLearner<'a> {
    Learner::new(tiny_gpt(), CausalLm::new(), loader(step), settings)
        .validation(measured(samples(5, 1)))
}

/// Runs, and returns the notices.
fn notices(learner: GptLearner<'static>, run: &Path) -> String {
    let mut notices = String::new();
    let learner: GptLearner<'_> = learner;
    let listen = |event: &Event<'_>| {
        if let Event::Notice { message, .. } = event {
            notices += &format!("{message}\n");
        }
        Ok(Control::Continue)
    };
    learner.callback(listen).run(run).unwrap();
    notices
}

#[test]
fn a_run_that_stops_after_any_step_equals_the_unbroken_one() {
    let settings = RunSettings::new(RunLength::Epochs(3)).eval_every(4);
    for step in [Budget::Samples(2), Budget::Tokens(50)] {
        let unbroken = TempDir::new().unwrap();
        let total = learner(step, settings.clone()).run(&unbroken).unwrap().step;
        assert_eq!(series(unbroken.path(), "samples").iter().sum::<f64>(), 30.0);
        for stop in 1..=total {
            let run = TempDir::new().unwrap();
            let outcome = learner(step, settings.clone().stop_after(stop)).run(&run).unwrap();
            assert_eq!((outcome.step, outcome.finished), (stop, stop == total));
            learner(step, settings.clone()).run(&run).unwrap();
            assert_same_run(run.path(), unbroken.path());
        }
    }
}

#[test]
fn steps_after_the_last_checkpoint_are_run_again_and_logged_once() {
    let learner = || learner(Budget::Tokens(50), steps(10).save_every(4).eval_every(3));
    let unbroken = TempDir::new().unwrap();
    learner().run(&unbroken).unwrap();
    for crash in 1..=10 {
        let run = TempDir::new().unwrap();
        let fail = move |event: &Event<'_>| match event {
            Event::Stepped { report, .. } if report.step == crash => Err(Error::other("crash")),
            _ => Ok(Control::Continue),
        };
        assert_error(learner().callback(fail).run(&run), &["crash"]);
        learner().run(&run).unwrap();
        assert_same_run(run.path(), unbroken.path());
    }
}

#[test]
fn a_damaged_checkpoint_is_passed_over_with_a_warning() {
    let learner = || learner(Budget::Samples(2), steps(20).save_every(10));
    let [run, unbroken] = [(); 2].map(|()| TempDir::new().unwrap());
    learner().run(&unbroken).unwrap();
    learner().run(&run).unwrap();
    fs::write(checkpoints(run.path())[1].join("optimizer.safetensors"), "").unwrap();
    let notices = notices(learner(), run.path());
    assert!(notices.contains("damaged") && notices.contains("resuming after step 10"), "{notices}");
    assert_same_run(run.path(), unbroken.path());
}

#[test]
fn a_start_keeps_the_log_of_damaged_checkpoints_and_sweeps_up_unfinished_ones() {
    let (run, start) = (TempDir::new().unwrap(), |count| learner(Budget::Samples(2), steps(count)));
    start(3).run(&run).unwrap();
    let [log, aside, partial] =
        ["metrics.jsonl", "damaged-1-metrics.jsonl", "checkpoints/.partial-1"]
            .map(|name| run.path().join(name));
    fs::create_dir(&partial).unwrap();
    start(3).run(&run).unwrap();
    assert!(!partial.exists());

    let before = fs::read(log).unwrap();
    fs::write(checkpoints(run.path())[0].join("manifest.json"), "").unwrap();
    start(1).run(&run).unwrap();
    assert_eq!(fs::read(aside).unwrap(), before);
}

#[test]
fn another_model_seed_dataset_or_order_is_refused_by_name() {
    let (run, step) = (TempDir::new().unwrap(), Budget::Samples(2));
    learner(step, steps(4).stop_after(2)).run(&run).unwrap();
    let before = (metrics(run.path()), fs::read(run.path().join("run.json")).unwrap());

    let resume = |config: Gpt2Config, loader| {
        Learner::new(config.init(0, &Device::flex())?, CausalLm::new(), loader, steps(4)).run(&run)
    };
    let data =
        |count, seed| Loader::new(measured(samples(count, seed)), PackingCollator::new(), step);
    assert_error(resume(tiny_config().heads(4), loader(step)), &["heads was 2 and is now 4"]);
    assert_error(resume(tiny_config(), loader(step).seed(1)), &["seed was"]);
    assert_error(
        resume(tiny_config(), loader(step).sampler(PretrainingSampler)),
        &["data.order was"],
    );
    assert_error(resume(tiny_config(), data(11, 0)), &["data.samples was 10 and is now 11"]);
    assert_error(resume(tiny_config(), data(10, 1)), &["data.fingerprint was"]);
    // What is left of a run is not written over by another, even without its checkpoints.
    fs::remove_dir_all(run.path().join("checkpoints")).unwrap();
    assert_error(resume(tiny_config().heads(4), loader(step)), &["heads was 2 and is now 4"]);
    assert_eq!((metrics(run.path()), fs::read(run.path().join("run.json")).unwrap()), before);
    assert!(notices(learner(step, steps(4)), run.path()).contains("starts again"));
}

#[test]
fn another_length_rate_or_step_size_is_applied_and_reported() {
    let run = TempDir::new().unwrap();
    learner(Budget::Samples(2), steps(2)).run(&run).unwrap();
    let settings = steps(3).schedule(Schedule::new(0.5).warmup_steps(3));
    let notices = notices(learner(Budget::Samples(5), settings), run.path());
    for change in [
        "length.steps was 2 and is now 3",
        "peak was 0.01 and is now 0.5",
        "samples was 2 and is now 5",
    ] {
        assert!(notices.contains(change), "{notices}");
    }
    assert_eq!(series(run.path(), "samples"), [2.0, 2.0, 5.0]);
    assert_eq!(series(run.path(), "lr")[2], 0.5);
}

#[test]
fn a_finished_run_is_left_as_it_is() {
    for length in [RunLength::Steps(3), RunLength::Epochs(1), RunLength::Minutes(1e-4)] {
        let run = TempDir::new().unwrap();
        let start = || {
            let outcome = learner(Budget::Samples(3), RunSettings::new(length)).run(&run).unwrap();
            assert!(outcome.finished);
            (outcome.step, outcome.tokens, metrics(run.path()))
        };
        assert_eq!(start(), start());
        assert_eq!(series(run.path(), "valid_loss").len(), 1);
    }
}

#[test]
fn two_runs_cannot_share_a_folder() {
    let run = TempDir::new().unwrap();
    let mut refusals = Vec::new();
    let intrude = |_: &Event<'_>| {
        refusals.push(learner(Budget::Samples(2), steps(1)).run(&run).unwrap_err().kind());
        Ok(Control::Continue)
    };
    learner(Budget::Samples(2), steps(1)).callback(intrude).run(&run).unwrap();
    assert_eq!(refusals, [ErrorKind::Locked; 6]);
}
