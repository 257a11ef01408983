//! Early stopping, and keeping the best checkpoint.

use std::fs;
use std::path::Path;

use emberloom::prelude::*;
use emberloom::{Gpt2, Outcome, load_weights};
use tempfile::TempDir;

use crate::support::*;
use crate::threads::on_ranks;

/// It learns a few random samples by heart, so its loss on others soon rises.
fn learner<'a>(settings: RunSettings) -> GptLearner<'a> {
    let loader = Loader::new(measured(samples(6, 0)), PackingCollator::new(), Budget::Samples(3));
    let settings = settings.schedule(Schedule::new(1e-2).warmup_steps(2)).eval_every(2);
    Learner::new(tiny_gpt(), CausalLm::new(), loader, settings).validation(measured(samples(5, 1)))
}

fn patient() -> RunSettings {
    steps(100).save_every(3).patience(4).keep_best(true)
}

fn best_step(run: &Path) -> u64 {
    let losses = series(run, "valid_loss");
    2 * (1..).zip(losses).min_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0
}

fn fingerprint(outcome: &Outcome<Gpt2>) -> Vec<f32> {
    logits(&outcome.model, &[vec![1, 2, 3]])
}

#[test]
fn a_run_ends_with_its_patience_and_returns_the_best_weights() {
    let (run, plain) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let outcome = learner(patient()).run(&run).unwrap();
    let best = best_step(run.path());
    assert_eq!((outcome.finished, outcome.model_step, outcome.step), (true, best, best + 8));
    let saved = saved_steps(run.path());
    assert_eq!((saved.len(), saved[0], saved[2]), (3, best as usize, best as usize + 8));

    let at_best = learner(steps(100).stop_after(best)).run(&plain).unwrap();
    assert_eq!(fingerprint(&outcome), fingerprint(&at_best));
    let loaded = load_weights(tiny_gpt(), &run).unwrap();
    assert_eq!(logits(&loaded, &[vec![1, 2, 3]]), fingerprint(&outcome));
    let again = learner(patient()).run(&run).unwrap();
    assert_eq!((again.step, fingerprint(&again)), (outcome.step, fingerprint(&outcome)));
    assert_eq!(learner(patient().patience(6)).run(&run).unwrap().step, best + 12);
}

#[test]
fn a_finished_run_stands_for_the_weights_of_its_last_start() {
    let run = TempDir::new().unwrap();
    let model_steps = [false, true, false].map(|keep_best| {
        let outcome = learner(patient().save_every(2).keep_best(keep_best)).run(&run).unwrap();
        let loaded = load_weights(tiny_gpt(), &run).unwrap();
        assert_eq!(logits(&loaded, &[vec![1, 2, 3]]), fingerprint(&outcome));
        outcome.model_step
    });
    let best = best_step(run.path());
    assert_eq!(model_steps, [best + 8, best, best + 8]);
}

#[test]
fn stops_and_ranks_change_no_decision() {
    let unbroken = TempDir::new().unwrap();
    let expected = learner(patient()).run(&unbroken).unwrap();
    for stop in 1..expected.step {
        let run = TempDir::new().unwrap();
        assert_eq!(learner(patient().stop_after(stop)).run(&run).unwrap().model_step, stop);
        assert_eq!(fingerprint(&learner(patient()).run(&run).unwrap()), fingerprint(&expected));
        assert_same_run(run.path(), unbroken.path());
    }
    let run = TempDir::new().unwrap();
    let train = |world| learner(patient().shard_optimizer(true)).world(world).run(&run).unwrap();
    for outcome in on_ranks(3, train) {
        assert_eq!((outcome.step, outcome.model_step), (expected.step, expected.model_step));
        assert!(largest_gap(&fingerprint(&outcome), &fingerprint(&expected)) < 1e-3);
    }
}

#[test]
fn another_validation_set_starts_the_count_again() {
    let run = TempDir::new().unwrap();
    let first = learner(patient()).run(&run).unwrap();
    let second = learner(patient()).validation(measured(samples(7, 2))).run(&run).unwrap();
    assert!(second.model_step > first.step && second.step == second.model_step + 8);
}

#[test]
fn what_is_missing_is_named() {
    let run = TempDir::new().unwrap();
    let loader = Loader::new(measured(samples(6, 0)), PackingCollator::new(), Budget::Samples(3));
    let unvalidated = Learner::new(tiny_gpt(), CausalLm::new(), loader, steps(1).patience(1));
    assert_error(unvalidated.run(&run), &["patience is set", "no validation set"]);
    assert_error(learner(steps(1).patience(0)).run(&run), &["patience is 0"]);

    let never = Loader::new(measured(samples(6, 0)), PackingCollator::new(), Budget::Samples(3));
    let never =
        Learner::new(tiny_gpt(), CausalLm::new(), never, steps(1).keep_best(true).eval_every(0));
    assert_error(never.run(&run), &["eval_every is 0", "keep_best needs validations"]);
}

#[test]
fn keep_best_can_be_turned_on_afterwards_and_starts_again_if_the_checkpoint_is_gone() {
    let run = TempDir::new().unwrap();
    let last = learner(patient().keep_best(false).save_every(2)).run(&run).unwrap().step;
    let outcome = learner(patient()).run(&run).unwrap();
    assert_eq!((outcome.step, outcome.model_step), (last, best_step(run.path())));

    fs::remove_dir_all(&checkpoints(run.path())[0]).unwrap();
    let outcome = learner(patient()).run(&run).unwrap();
    assert!(outcome.model_step > last && outcome.step == outcome.model_step + 8);
}

#[test]
fn a_validation_that_fails_is_made_again() {
    struct Unreachable;

    impl Dataset for Unreachable {
        type Item = TokenSample;

        fn len(&self) -> usize {
            5
        }

        fn get(&self, _: usize) -> Result<TokenSample> {
            Err(Error::other("the server is down"))
        }

        fn length(&self, _: usize) -> Option<usize> {
            Some(2)
        }
    }

    let (run, settings) = (TempDir::new().unwrap(), steps(2).keep_best(true));
    assert_error(learner(settings.clone()).validation(Unreachable).run(&run), &["server is down"]);
    assert_eq!(learner(settings).run(&run).unwrap().validation.unwrap().step, 2);
}
