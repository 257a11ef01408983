//! The learner on several ranks.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use emberloom::adapter::Map;
use emberloom::burn::Tensor;
use emberloom::burn::module::Module;
use emberloom::burn::tensor::Device;
use emberloom::optimizer::{ParameterState, UpdateContext};
use emberloom::prelude::*;
use emberloom::{Control, Event, Optimizer, Outcome, Prediction};
use tempfile::TempDir;

use crate::example::{Workspace, finish};
use crate::support::*;
use crate::threads::on_ranks;

fn learner<'a>(world: World, step: Budget, settings: RunSettings) -> GptLearner<'a> {
    // Each rank draws other weights, and must take those of rank 0.
    let model = tiny_config().init(world.rank() as u64, &Device::flex()).unwrap();
    let loader = Loader::new(measured(samples(30, 0)), PackingCollator::new(), step);
    Learner::new(model, CausalLm::new(), loader, settings)
        .validation(measured(samples(5, 1)))
        .world(world)
}

/// A run that goes on with each number of ranks up to its step.
pub(crate) fn in_stages<T: Send>(
    stages: &[(usize, u64)],
    train: impl Fn(World, RunSettings, &Path) -> Result<T> + Sync,
) -> TempDir {
    let run = TempDir::new().unwrap();
    for &(ranks, stop) in stages {
        let outcomes = on_ranks(ranks, |world| {
            train(world, steps(8).eval_every(4).stop_after(stop), run.path()).map(drop)
        });
        outcomes.into_iter().for_each(Result::unwrap);
    }
    run
}

#[track_caller]
pub(crate) fn assert_same_steps(found: &Path, expected: &Path, relative: f64) {
    for key in ["step", "tokens", "samples", "valid_tokens", "valid_samples"] {
        assert_eq!(series(found, key), series(expected, key), "{key}");
    }
    for key in ["loss", "grad_norm", "valid_loss"] {
        assert_near(&series(found, key), &series(expected, key), relative);
    }
}

fn assert_ranks_change_nothing<T: Send>(
    train: impl Fn(World, RunSettings, &Path) -> Result<T> + Sync,
) {
    let expected = in_stages(&[(1, 8)], &train);
    for stages in [&[(2, 8)][..], &[(3, 8)], &[(4, 8)], &[(2, 3), (3, 5), (1, 8)]] {
        assert_same_steps(in_stages(stages, &train).path(), expected.path(), 1e-4);
    }
    assert_same_run(
        in_stages(&[(3, 2), (3, 8)], &train).path(),
        in_stages(&[(3, 8)], &train).path(),
    );
}

#[test]
fn any_number_of_ranks_takes_the_same_steps_even_if_some_have_no_samples() {
    for step in [Budget::Tokens(90), Budget::Samples(5), Budget::Samples(1)] {
        assert_ranks_change_nothing(|world, settings, run| learner(world, step, settings).run(run));
    }
}

#[test]
fn and_draws_the_same_noise() {
    assert_ranks_change_nothing(|world, settings, run| {
        let loader =
            Loader::new(measured(samples(30, 0)), PackingCollator::new(), Budget::Tokens(90));
        let (model, loader) =
            (tiny_qwen(Prediction::Masked), loader.micro_batch(Budget::Tokens(30)));
        let learner = Learner::new(model, MaskedDiffusion::new(MASK), loader, settings);
        learner.validation(measured(samples(5, 1))).world(world).run(run)
    });
}

/// AdamW, which counts the values that it updates, and so keeps state for.
struct Counting<'a>(&'a AtomicUsize, bool);

impl Optimizer for Counting<'_> {
    fn name(&self) -> &str {
        "adamw"
    }

    fn update(
        &self,
        value: Tensor<2>,
        gradient: Tensor<2>,
        state: &mut ParameterState,
        context: &UpdateContext<'_>,
    ) -> Result<Tensor<2>> {
        self.0.fetch_add(value.shape().num_elements(), Relaxed);
        let value = AdamW::new().update(value, gradient, state, context)?;
        let moment = state.take("exp_avg").unwrap();
        assert_eq!(moment.dims(), value.dims());
        state.put("exp_avg", moment);
        Ok(value)
    }

    fn needs_whole_matrices(&self) -> bool {
        self.1
    }
}

#[test]
fn sharding_the_optimizer_divides_its_state_and_changes_no_bit() {
    let plain = |world, settings, run: &Path| learner(world, Budget::Tokens(90), settings).run(run);
    let stages = [(2, 3), (3, 5), (1, 6), (4, 8)];
    let expected = in_stages(&stages, plain);
    for (needs_whole_matrices, unevenness) in [(false, 0.03), (true, 0.3)] {
        let counts: [AtomicUsize; 4] = Default::default();
        let sharded = in_stages(&stages, |world, settings, run| {
            let unused = AtomicUsize::new(0);
            let count = if world.size() == 4 { &counts[world.rank()] } else { &unused };
            let learner = learner(world, Budget::Tokens(90), settings.shard_optimizer(true));
            learner.optimizer(Counting(count, needs_whole_matrices)).run(run)
        });
        assert_same_run(sharded.path(), expected.path());
        let (steps, counts) = (2.0, counts.map(|count| count.into_inner() as f64));
        assert_near(&counts, &[steps * tiny_gpt().num_params() as f64 / 4.0; 4], unevenness);
    }
}

#[test]
fn all_ranks_end_with_the_same_weights_at_the_same_step_under_a_clock() {
    let run = TempDir::new().unwrap();
    let ends = on_ranks(3, |world| {
        let settings = RunSettings::new(RunLength::Minutes(0.003));
        let Outcome { model, step, .. } =
            learner(world, Budget::Samples(4), settings).run(&run).unwrap();
        (step, logits(&model, &[vec![1, 2, 3]]))
    });
    assert!(ends.iter().all(|end| *end == ends[0]));
}

#[test]
fn a_request_on_one_rank_is_followed_on_all() {
    let run = TempDir::new().unwrap();
    let ends = on_ranks(3, |world| {
        let rank = world.rank();
        let ask = move |event: &Event<'_>| {
            let Event::Stepped { report, .. } = event else { return Ok(Control::Continue) };
            Ok(match (rank, report.step) {
                (1, 1) => Control::Save,
                (2, 2) => Control::Evaluate,
                (2, 3) => Control::Stop,
                _ => Control::Continue,
            })
        };
        learner(world, Budget::Samples(4), steps(8)).callback(ask).run(&run).unwrap().step
    });
    assert_eq!((ends, saved_steps(run.path())), (vec![3; 3], vec![1, 3]));
    assert_eq!(series(run.path(), "step"), [1.0, 2.0, 2.0, 3.0]);
}

#[test]
fn an_error_on_one_rank_ends_all_with_its_message_and_keeps_the_steps() {
    [false, true].into_iter().for_each(fail_on_rank_1);
}

fn fail_on_rank_1(is_sharded: bool) {
    let run = TempDir::new().unwrap();
    let errors = on_ranks(3, |world| {
        let rank = world.rank();
        let rows = Map::new(InMemory::from_iter(0..30), move |row| match (rank, row) {
            (1, 6..) => Err(Error::data("bad row")),
            _ => Ok(vec![1, 2, 3].into()),
        });
        let loader = Loader::new(rows, PackingCollator::new(), Budget::Samples(3))
            .sampler(emberloom::PretrainingSampler);
        let error =
            Learner::new(tiny_gpt(), CausalLm::new(), loader, steps(8).shard_optimizer(is_sharded))
                .world(world)
                .run(&run)
                .unwrap_err();
        error.to_string()
    });
    assert!(
        errors.iter().all(|it| it.contains("rank 1: dataset item") && it.ends_with("bad row")),
        "{errors:?}"
    );
    assert_eq!(saved_steps(run.path()), [2]);
}

#[test]
fn ranks_that_differ_are_refused_by_the_field() {
    type Change = fn(RunSettings, Budget) -> (RunSettings, Budget);
    let changes: [(Change, _); 3] = [
        (
            |settings, step| (settings.schedule(Schedule::new(0.5)), step),
            "learning_rate.peak was 0.01",
        ),
        (|settings, step| (settings.eval_every(3), step), "eval_every was 500"),
        (|settings, _| (settings, Budget::Samples(9)), "step_size.samples was 4"),
    ];
    for (change, phrase) in changes {
        let run = TempDir::new().unwrap();
        on_ranks(3, |world| {
            let usual = (steps(8), Budget::Samples(4));
            let (settings, step) = if world.rank() == 2 { change(usual.0, usual.1) } else { usual };
            assert_error(learner(world, step, settings).run(&run), &["to rank 2", phrase]);
        });
    }
}

#[test]
fn ranks_that_cannot_find_each_other_do_not_train_alone() {
    let workspace = Workspace::new();
    let output = finish(workspace.command("--steps 1 --out run").env("WORLD_SIZE", "2"), 1);
    assert!(output.contains("WORLD_SIZE is 2, but") && !workspace.path("run").exists(), "{output}");
}
