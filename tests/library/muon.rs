//! Muon in the learner: what it takes, its state, and its settings.

use std::collections::BTreeSet;
use std::path::Path;

use emberloom::burn::module::{Module, Param};
use emberloom::burn::tensor::{Device, TensorData};
use emberloom::burn::{self, Tensor};
use emberloom::optimizer::ParameterGroup;
use emberloom::prelude::*;
use emberloom::{HfModel, IdentityCollator, PretrainingSampler, Seed};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::example::{Workspace, finish};
use crate::ranks::{assert_same_steps, in_stages};
use crate::support::*;

fn loader() -> Loader<Samples, PackingCollator> {
    Loader::new(measured(samples(30, 0)), PackingCollator::new(), Budget::Tokens(90))
}

fn learner<'a>(muon: Muon, settings: RunSettings) -> GptLearner<'a> {
    let learner = Learner::new(tiny_gpt(), CausalLm::new(), loader(), settings);
    learner.validation(measured(samples(5, 1))).optimizer(muon)
}

fn train(world: World, settings: RunSettings, run: &Path) -> Result<()> {
    learner(Muon::new(), settings).world(world).run(run).map(drop)
}

/// The parameters that have state of this `kind` in the last checkpoint.
fn with_state(run: impl AsRef<Path>, kind: &str) -> BTreeSet<String> {
    let (names, suffix) = (latest_tensors(run.as_ref()).into_keys(), format!("/{kind}"));
    names.filter_map(|name| name.strip_suffix(&suffix).map(str::to_owned)).collect()
}

#[test]
fn it_takes_the_four_matrices_of_each_block_of_our_models() -> Result<()> {
    let llama = tiny_qwen_config().tied(false).init(0, &Device::flex())?;
    for model in [HfModel::from(tiny_gpt()), llama.into()] {
        let run = TempDir::new()?;
        Learner::new(model, CausalLm::new(), loader(), steps(1))
            .optimizer(Muon::new())
            .run(&run)?;
        let taken = with_state(&run, "momentum_buffer");
        assert_eq!(taken.len(), 2 * 4, "{taken:?}");
        assert!(taken.iter().all(|it| it.contains("attn.") || it.contains("mlp.")), "{taken:?}");
        assert!(taken.is_disjoint(&with_state(&run, "exp_avg")));
    }
    Ok(())
}

#[test]
fn with_every_matrix_excluded_it_is_its_adamw() -> Result<()> {
    let (run, expected, adamw) = (TempDir::new()?, TempDir::new()?, AdamW::new().betas(0.5, 0.6));
    learner(Muon::new().exclude("").adamw(adamw.clone()), steps(3)).run(&run)?;
    learner(Muon::new(), steps(3)).optimizer(adamw).run(&expected)?;
    assert_same_run(run.path(), expected.path());
    Ok(())
}

#[test]
fn a_resume_changes_no_bit() {
    let unbroken = in_stages(&[(1, 8)], train);
    assert_same_run(in_stages(&[(1, 1), (1, 5), (1, 8)], train).path(), unbroken.path());
}

#[test]
fn sharding_changes_no_bit_even_if_the_number_of_ranks_changes() {
    let alone = in_stages(&[(1, 8)], train);
    for stages in [&[(2, 8)][..], &[(2, 3), (3, 5), (1, 6), (4, 8)]] {
        let sharded = in_stages(stages, |world, settings, run| {
            train(world, settings.shard_optimizer(true), run)
        });
        assert_same_run(sharded.path(), in_stages(stages, train).path());
        assert_same_steps(sharded.path(), alone.path(), 1e-4);
    }
}

#[test]
fn a_resume_refuses_another_optimizer_and_follows_other_overrides() -> Result<()> {
    let run = TempDir::new()?;
    learner(Muon::new(), steps(1)).run(&run)?;
    assert_error(
        learner(Muon::new(), steps(2)).optimizer(AdamW::new()).run(&run),
        &[r#"optimizer was "muon" and is now "adamw""#],
    );
    learner(Muon::new().include("wpe").exclude("h."), steps(2)).run(&run)?;
    assert_eq!(Vec::from_iter(with_state(&run, "momentum_buffer")), ["wpe.weight"]);
    assert!(!with_state(&run, "exp_avg").contains("wpe.weight"));
    Ok(())
}

#[test]
fn bad_settings_are_refused_by_name() {
    let hidden_group = AdamW::new().group(ParameterGroup::containing("c_fc.weight"));
    let cases = [
        (Muon::new().momentum(1.0), "Muon's momentum is 1"),
        (Muon::new().weight_decay(-0.1), "Muon's weight decay is -0.1"),
        (Muon::new().learning_rate_factor(f64::NAN), "Muon's learning-rate factor is NaN"),
        (Muon::new().include("ln_f"), r#""ln_f", but no trained matrix falls to it"#),
        (Muon::new().adamw(hidden_group), "what Muon leaves to AdamW: a group's text"),
    ];
    for (muon, phrase) in cases {
        assert_error(learner(muon, steps(1)).run(TempDir::new().unwrap()), &[phrase]);
    }
}

#[test]
fn an_example_learns_with_it_and_records_its_flags() -> Result<()> {
    let workspace = Workspace::new();
    let flags = "--layers 1 --width 32 --tokens-per-step 256 --samples 0 --steps 40 --lr 0.01";
    let command = |more| workspace.command(&format!("{flags} --out run {more}"));
    finish(&mut command("--optimizer muon --weight-decay 0.25"), 0);
    let run = workspace.path("run");
    assert!(series(&run, "valid_loss")[0] < 0.7 * series(&run, "loss")[0]);
    let recorded = std::fs::read_to_string(run.join("run.json"))?;
    // Under Muon, under its AdamW, and among the flags.
    assert_eq!(recorded.matches(r#""weight_decay": 0.25"#).count(), 3, "{recorded}");
    assert!(finish(&mut command("--optimizer adamw"), 1).contains(r#"optimizer was "muon""#));
    Ok(())
}

/// Square, wide and tall, both a little and much.
const SHAPES: [[usize; 2]; 5] = [[32, 32], [32, 40], [40, 32], [24, 96], [96, 24]];
const LARGEST: usize = 24 * 96;

#[derive(Module, Debug)]
struct Matrices {
    all: Vec<Param<Tensor<2>>>,
}

fn normal(count: usize, seed: u64) -> Vec<f32> {
    let mut random = Seed::new(seed).random();
    (0..count).map(|_| random.normal() as f32).collect()
}

/// A matrix of the first `values`.
fn matrix(values: &[f32], shape: [usize; 2]) -> TensorData {
    TensorData::new(values[..shape[0] * shape[1]].to_vec(), shape)
}

impl Matrices {
    fn new() -> Self {
        let values = normal(LARGEST, 0);
        let param = |shape| Param::from_data(matrix(&values, shape), &Device::flex());
        Self { all: SHAPES.map(param).into() }
    }

    fn values(&self, index: usize) -> Vec<f32> {
        self.all[index].val().try_into_vec_as().unwrap()
    }

    /// Takes a step towards each of the `targets`.
    fn trained(self, muon: Muon, targets: &[Vec<f32>], run: &Path) -> Result<Self> {
        let loader =
            Loader::new(InMemory::new(targets.to_vec()), IdentityCollator, Budget::Samples(1));
        let settings = steps(targets.len() as u64).max_grad_norm(None);
        let learner = Learner::new(self, Pull, loader.sampler(PretrainingSampler), settings);
        Ok(learner.optimizer(muon).run(run)?.model)
    }
}

/// Each matrix's gradient is the matrix less the batch's target.
struct Pull;

impl Objective<Matrices> for Pull {
    type Batch = Vec<Vec<f32>>;

    fn loss(&self, model: &Matrices, batch: &Self::Batch, _: &StepContext) -> Result<LossSum> {
        let distances = model.all.iter().map(Param::val).map(|value| {
            let target = Tensor::from_data(matrix(&batch[0], value.dims()), &value.device());
            (value - target).square().sum()
        });
        Ok(LossSum::new(Tensor::cat(distances.collect(), 0), 2.0))
    }
}

#[test]
fn a_frozen_matrix_is_left_alone_and_has_no_state() -> Result<()> {
    let (run, mut model) = (TempDir::new()?, Matrices::new());
    model.all[0] = model.all[0].clone().set_require_grad(false);
    let model = model.trained(Muon::new(), &[normal(LARGEST, 1)], run.path())?;
    assert_eq!([0, 1].map(|at| model.values(at) == Matrices::new().values(at)), [true, false]);
    let taken = Vec::from_iter(with_state(&run, "momentum_buffer"));
    assert_eq!(taken, ["all.1", "all.2", "all.3", "all.4"]);
    assert!(with_state(&run, "exp_avg").is_empty());
    Ok(())
}

/// Takes five steps, and returns the job in which `tests/python/muon.py` repeats them with its
/// `settings`, at `factor` times the schedule's rates.
pub(crate) fn pytorch_job(muon: Muon, settings: Value, factor: f64) -> Result<Value> {
    let (run, initial) = (TempDir::new()?, Matrices::new());
    let targets = Vec::from_iter((1..=5).map(|seed| normal(LARGEST, seed)));
    let trained = Matrices::new().trained(muon, &targets, run.path())?;
    let matrices = Vec::from_iter(SHAPES.iter().enumerate().map(|(at, shape)| {
        json!({"shape": shape, "initial": initial.values(at), "trained": trained.values(at)})
    }));
    let rates = Vec::from_iter(series(run.path(), "lr").iter().map(|rate| rate * factor));
    Ok(json!({"settings": settings, "rates": rates, "targets": targets, "matrices": matrices}))
}
