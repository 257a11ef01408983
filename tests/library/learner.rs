//! The learner's arithmetic and guards, on a model that is small enough to work out by hand.

use emberloom::burn::module::{Module, Param};
use emberloom::burn::tensor::Device;
use emberloom::burn::{self, Tensor};
use emberloom::optimizer::ParameterGroup;
use emberloom::prelude::*;
use emberloom::{
    Control, Decay, Event, FullValidationSampler, IdentityCollator, Precision, PretrainingSampler,
    Recompute,
};
use tempfile::TempDir;

use crate::support::*;
use crate::threads::on_ranks;

/// Two numbers that start at 1.
#[derive(Module, Debug)]
struct Pair {
    matrix: Param<Tensor<2>>,
    vector: Param<Tensor<1>>,
}

impl Pair {
    fn new() -> Self {
        Self {
            matrix: Param::from_data([[1.0]], &Device::flex()),
            vector: Param::from_data([1.0], &Device::flex()),
        }
    }

    fn values(&self) -> [f64; 2] {
        [self.matrix.val().into_scalar(), self.vector.val().into_scalar()]
    }
}

/// A number of targets, and the loss of each while both weights are 1.
type Row = (f64, f64);

/// Each target's loss is its row's times `0.6 matrix + 0.8 vector - 0.4`, so that is its gradient's norm too.
struct Scaled;

impl Objective<Pair> for Scaled {
    type Batch = Vec<Row>;

    fn loss(&self, model: &Pair, rows: &Vec<Row>, _: &StepContext) -> Result<LossSum> {
        let factor = model.matrix.val().sum() * 0.6 + model.vector.val() * 0.8 - 0.4;
        let sum = factor * rows.iter().map(|(targets, loss)| targets * loss).sum::<f64>();
        Ok(LossSum::new(sum.clone(), rows.iter().map(|row| row.0).sum())
            .with_metric("twice", sum * 2.0))
    }
}

type Rows = Box<dyn Dataset<Item = Row>>;

fn in_order(rows: Vec<Row>, per_step: usize) -> Loader<Rows, IdentityCollator> {
    loader(InMemory::new(rows), per_step)
}

fn loader(
    rows: impl Dataset<Item = Row> + 'static,
    per_step: usize,
) -> Loader<Rows, IdentityCollator> {
    Loader::new(Box::new(rows) as Rows, IdentityCollator, Budget::Samples(per_step))
        .sampler(PretrainingSampler)
}

fn learner<'a>(
    loader: Loader<Rows, IdentityCollator>,
    settings: RunSettings,
) -> Learner<'a, Pair, Scaled, Rows, IdentityCollator> {
    Learner::new(Pair::new(), Scaled, loader, settings)
}

fn constant(count: u64, rate: f64) -> RunSettings {
    steps(count).schedule(Schedule::new(rate).warmup_steps(0).decay(Decay::Constant))
}

/// The weights on all `ranks`, after the first step's gradient is subtracted from them.
fn descend(loader: &Loader<Rows, IdentityCollator>, ranks: usize, run: &TempDir) -> [f64; 2] {
    let values = on_ranks(ranks, |world| {
        let learner = learner(loader.clone(), constant(1, 1.0).max_grad_norm(None));
        learner.optimizer(Sgd).world(world).run(run).unwrap().model.values()
    });
    assert!(values.iter().all(|theirs| *theirs == values[0]));
    values[0]
}

#[test]
fn the_loss_is_a_mean_over_targets_and_not_a_mean_of_means() {
    for (micro_batch, ranks) in [(2, 1), (1, 1), (1, 2)] {
        let run = TempDir::new().unwrap();
        let loader =
            in_order(vec![(1.0, 4.0), (9.0, 1.0)], 2).micro_batch(Budget::Samples(micro_batch));
        assert_near(&descend(&loader, ranks, &run), &[1.0 - 0.6 * 1.3, 1.0 - 0.8 * 1.3], 1e-5);
        let logged = ["loss", "grad_norm", "metrics/twice"].map(|key| series(run.path(), key)[0]);
        assert_near(&logged, &[1.3, 1.3, 2.6], 1e-6);
    }
}

#[test]
fn uneven_ranks_make_the_update_of_one() {
    let loader = in_order([0.1, 0.2, 0.3, 0.4, 1.5].map(|loss| (1.0, loss)).to_vec(), 5);
    for ranks in [1, 4, 6] {
        assert_near(&descend(&loader, ranks, &TempDir::new().unwrap()), &[0.7, 0.6], 1e-6);
    }
}

#[test]
fn recomputation_changes_no_step_and_may_change_on_a_resume() {
    /// The square of `matrix * vector`, times the row's loss.
    struct Segmented;

    impl Objective<Pair> for Segmented {
        type Batch = Vec<Row>;

        fn loss(&self, model: &Pair, rows: &Vec<Row>, step: &StepContext) -> Result<LossSum> {
            let input = model.vector.val().unsqueeze() * rows[0].1;
            let forward = |matrix: &Param<Tensor<2>>, input: Tensor<2>| Ok(input * matrix.val());
            let product = if step.recomputes(0) {
                step.recomputed(&model.matrix, input, forward)?
            } else {
                forward(&model.matrix, input)?
            };
            Ok(LossSum::new(product.square(), 1.0))
        }
    }

    let train = |run: &TempDir, settings| {
        let loader = in_order(vec![(1.0, 0.5); 4], 1);
        let learner = Learner::new(Pair::new(), Segmented, loader, settings).optimizer(Sgd);
        learner.run(run).unwrap().model.values()
    };
    let [plain, mixed] = [(); 2].map(|()| TempDir::new().unwrap());
    train(&mixed, constant(4, 0.1).stop_after(1));
    let values = train(&mixed, constant(4, 0.1).recompute(Recompute::Always));
    assert_eq!(values, train(&plain, constant(4, 0.1)));
    let json = std::fs::read(mixed.path().join("run.json")).unwrap();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&json).unwrap()["recompute"], "always");
}

#[test]
fn gradients_are_clipped_by_their_joint_norm() {
    let run = TempDir::new().unwrap();
    let learner = learner(in_order(vec![(3.0, 10.0)], 1), constant(1, 1.0).max_grad_norm(0.5));
    assert_near(&learner.optimizer(Sgd).run(&run).unwrap().model.values(), &[0.7, 0.6], 1e-6);
    assert_near(&series(run.path(), "grad_norm"), &[10.0], 1e-6);
}

#[test]
fn matrices_decay_unless_a_group_says_otherwise() {
    let train = |optimizer: AdamW| {
        let learner = learner(in_order(vec![(1.0, 1.0)], 1), constant(1, 0.1));
        learner
            .optimizer(optimizer.weight_decay(0.5))
            .run(TempDir::new()?)
            .map(|outcome| outcome.model.values())
    };
    // Adam's first update moves each weight by the learning rate.
    assert_near(&train(AdamW::new()).unwrap(), &[0.85, 0.9], 1e-6);
    let group = ParameterGroup::containing("vec").weight_decay(1.0).learning_rate_factor(2.0);
    assert_near(&train(AdamW::new().group(group)).unwrap(), &[0.85, 0.6], 1e-6);
    assert_error(
        train(AdamW::new().group(ParameterGroup::containing("wte"))),
        &["\"wte\"", "vector"],
    );
}

#[test]
fn a_frozen_parameter_is_left_alone_and_has_no_state() {
    let run = TempDir::new().unwrap();
    let model = Pair { matrix: Pair::new().matrix.set_require_grad(false), ..Pair::new() };
    let outcome = Learner::new(model, Scaled, in_order(vec![(1.0, 1.0)], 1), constant(2, 0.1))
        .run(&run)
        .unwrap();
    assert_near(&outcome.model.values(), &[1.0, 0.8], 1e-6);
    let state = std::fs::read(checkpoints(run.path())[0].join("optimizer.safetensors")).unwrap();
    let state = String::from_utf8_lossy(&state);
    assert!(state.contains("vector/exp_avg") && !state.contains("matrix"));
}

#[test]
fn validation_counts_each_row_once() {
    let rows = [10.0, 1.0, 1.0, 1.0, 1.0].map(|loss| (1.0, loss)).to_vec();
    for ranks in [1, 2] {
        let run = TempDir::new().unwrap();
        on_ranks(ranks, |world| {
            let learner = learner(in_order(rows.clone(), 2), constant(5, 0.0).eval_every(2));
            learner.validation(InMemory::new(rows.clone())).world(world).run(&run).unwrap();
        });
        assert_near(&series(run.path(), "valid_loss"), &[2.8; 3], 1e-6);
        assert_near(&series(run.path(), "valid_metrics/twice"), &[5.6; 3], 1e-6);
        assert_eq!(series(run.path(), "valid_samples"), [5.0; 3]);
    }
}

#[test]
fn a_step_without_a_usable_gradient_is_skipped_and_counted() {
    let [run, clean] = [(); 2].map(|()| TempDir::new().unwrap());
    let rows = vec![(1.0, 1.0), (1.0, f64::NAN), (0.0, 1.0), (1.0, f64::INFINITY), (1.0, 0.5)];
    let outcome = learner(in_order(rows, 1), constant(5, 0.1)).run(&run).unwrap();
    let expected =
        learner(in_order(vec![(1.0, 1.0), (1.0, 0.5)], 1), constant(2, 0.1)).run(&clean).unwrap();
    assert_eq!((outcome.skipped, outcome.model.values()), (3, expected.model.values()));
    let skipped = &metrics(run.path())[1..4];
    assert_eq!(
        skipped.iter().map(|line| &line["skipped"]).collect::<Vec<_>>(),
        ["not_finite", "no_targets", "not_finite"]
    );
    assert!(skipped.iter().all(|line| line["loss"].is_null()));
}

#[test]
fn many_skipped_steps_in_a_row_are_an_error_that_keeps_the_good_checkpoint() {
    let run = TempDir::new().unwrap();
    let rows = [vec![(1.0, 1.0); 3], vec![(1.0, f64::NAN); 20]].concat();
    let result = learner(in_order(rows, 1), constant(20, 0.1).save_every(1)).run(&run);
    assert_error(result, &["10 steps in a row", "step 4 to 13", "not finite"]);
    assert_eq!(saved_steps(run.path()), [1, 2, 3]);
}

#[test]
fn a_stop_among_skipped_steps_prunes_nothing_and_a_run_that_ends_in_them_fails() {
    let run = TempDir::new().unwrap();
    let rows = [vec![(1.0, 1.0); 2], vec![(1.0, f64::NAN); 4]].concat();
    let start = |stop| {
        learner(in_order(rows.clone(), 1), constant(6, 0.1).save_every(1).stop_after(stop))
            .run(&run)
    };
    start(4).unwrap();
    assert_error(start(9), &["4 steps in a row"]);
    assert_eq!(saved_steps(run.path()), [1, 2, 4]);
}

#[test]
fn a_failing_item_ends_the_run_with_the_steps_so_far_saved() {
    struct Failing;

    impl Dataset for Failing {
        type Item = Row;

        fn len(&self) -> usize {
            10
        }

        fn get(&self, index: usize) -> Result<Row> {
            if index == 7 { Err(Error::other("no such row")) } else { Ok((1.0, 1.0)) }
        }
    }

    let run = TempDir::new().unwrap();
    assert_error(learner(loader(Failing, 2), steps(5)).run(&run), &["item 7", "no such row"]);
    assert_eq!(saved_steps(run.path()), [3]);
}

#[test]
fn a_failing_objective_ends_the_run_with_the_steps_so_far_saved() {
    let run = TempDir::new().unwrap();
    let result = learner(in_order(vec![(1.0, 1.0), (-1.0, 1.0)], 1), steps(5)).run(&run);
    assert_error(result, &["step 2", "weight is -1"]);
    assert_eq!(saved_steps(run.path()), [1]);
}

#[test]
fn callbacks_can_validate_save_and_stop() {
    let (run, mut log) = (TempDir::new().unwrap(), Vec::new());
    let callback = |event: &Event<'_>| {
        log.push(format!("{event:?}").split(' ').next().unwrap().to_owned());
        let Event::Stepped { report, .. } = event else { return Ok(Control::Continue) };
        Ok([Control::Evaluate, Control::Save, Control::Continue, Control::Stop]
            [report.step as usize - 1])
    };
    let learner =
        learner(in_order(vec![(1.0, 1.0)], 1), steps(9)).validation(InMemory::new([(1.0, 1.0)]));
    assert!(!learner.callback(callback).run(&run).unwrap().finished);
    // The first checkpoint is whole after the third step or the fourth.
    log.remove(if log[6] == "Saved" { 6 } else { 7 });
    assert_eq!(
        log.join(" "),
        "Planned Started Stepped Validated Stepped Stepped Stepped Saved Ended"
    );
    assert_eq!(saved_steps(run.path()), [2, 4]);
}

#[test]
fn the_announced_steps_are_run() {
    let lengths = measured([5, 3, 4, 4, 6, 2].map(|length| vec![1; length].into()).to_vec());
    let loader = Loader::new(lengths, PackingCollator::new(), Budget::Tokens(8));
    let cases = [
        (loader.clone().sampler(PretrainingSampler), RunLength::Epochs(1), 24),
        (loader.clone().seed(1), RunLength::Epochs(3), 72),
        (loader.sampler(FullValidationSampler), RunLength::Steps(100), 24),
    ];
    for (loader, length, tokens) in cases {
        let mut announced = None;
        let listen = |event: &Event<'_>| {
            if let Event::Started { steps, .. } = event {
                announced = *steps;
            }
            Ok(Control::Continue)
        };
        let learner = Learner::new(tiny_gpt(), CausalLm::new(), loader, RunSettings::new(length));
        let outcome = learner.callback(listen).run(TempDir::new().unwrap()).unwrap();
        assert_eq!((Some(outcome.step), outcome.tokens), (announced, tokens));
    }
}

#[test]
fn bad_settings_are_refused_before_the_folder_is_made() {
    let folder = TempDir::new().unwrap();
    let run = folder.path().join("run");
    let cases = [
        (steps(0), "steps is 0"),
        (RunSettings::new(RunLength::Minutes(f64::NAN)), "minutes is NaN"),
        (constant(1, -1.0), "learning rate is -1"),
        (steps(1).max_grad_norm(0.0), "max_grad_norm is 0"),
        (steps(1).keep_checkpoints(1), "keep_checkpoints is 1"),
        (steps(1).precision(Precision::F16), "precision is f16"),
    ];
    for (settings, phrase) in cases {
        assert_error(learner(in_order(vec![(1.0, 1.0)], 1), settings).run(&run), &[phrase]);
    }
    assert_error(learner(in_order(Vec::new(), 1), steps(1)).run(&run), &["the dataset is empty"]);
    assert!(!run.exists());
    assert!(serde_json::from_str::<RunSettings>(r#"{"save_evry": 1}"#).is_err());
    assert_eq!(
        serde_json::from_str::<RunSettings>(r#"{"save_every": 1}"#).unwrap(),
        RunSettings::default().save_every(1)
    );
}
