//! Holds AdamW, the gradients' norm and clipping to the CPU's, through the learner.

use std::fs;
use std::path::Path;

use emberloom::burn::module::{Module, Param};
use emberloom::burn::tensor::{Device, TensorData};
use emberloom::burn::{self, Tensor};
use emberloom::optimizer::ParameterGroup;
use emberloom::prelude::*;
use emberloom::{Control, Event, IdentityCollator, Seed};
use serde_json::Value;
use tempfile::TempDir;

use crate::checks::{Checks, Series};

pub(crate) const NAME: &str = "adamw and squared_norm on 40 tensors in f32";

/// Below, at and above a vector and a block of work. Each is used twice, and so there are more
/// tensors than the 32 of one launch.
const LENGTHS: [usize; 10] = [1, 2, 3, 4, 255, 256, 1025, 8191, 8192, 8193];
const SHAPES: [[usize; 2]; 10] =
    [[1, 1], [1, 5], [5, 1], [3, 3], [7, 18], [16, 16], [33, 31], [128, 64], [91, 91], [130, 257]];

#[derive(Module, Debug)]
struct Tensors {
    vectors: Vec<Param<Tensor<1>>>,
    matrices: Vec<Param<Tensor<2>>>,
}

impl Tensors {
    fn new(device: &Device) -> Self {
        let mut random = Seed::new(0).random();
        let mut draw = |count| Vec::from_iter((0..count).map(|_| random.normal() as f32));
        let vector =
            |&length: &usize| Param::from_data(TensorData::new(draw(length), [length]), device);
        let vectors = LENGTHS.repeat(2).iter().map(vector).collect();
        let matrix = |&[rows, columns]: &[usize; 2]| {
            Param::from_data(TensorData::new(draw(rows * columns), [rows, columns]), device)
        };
        Self { vectors, matrices: SHAPES.repeat(2).iter().map(matrix).collect() }
    }

    fn flat(&self) -> impl Iterator<Item = Tensor<1>> {
        let matrices = self.matrices.iter().map(|matrix| matrix.val().flatten::<1>(0, 1));
        self.vectors.iter().map(Param::val).chain(matrices)
    }
}

/// Pulls every value towards the batch's one number.
struct Pull;

impl Objective<Tensors> for Pull {
    type Batch = Vec<f32>;

    fn loss(&self, model: &Tensors, batch: &Vec<f32>, _: &StepContext) -> Result<LossSum> {
        let values = Tensor::cat(model.flat().collect(), 0);
        Ok(LossSum::new((values - batch[0]).square(), 2.0))
    }
}

pub(crate) fn check(device: &Device, checks: &mut Checks) {
    checks.compare(NAME, 1e-4, || {
        let folder = TempDir::new()?;
        let found = train(device, folder.path())?;
        require_gpu_kernels(folder.path())?;
        Ok([found, train(&Device::flex(), TempDir::new()?.path())?])
    });
}

/// Each step's gradient norm, and then each tensor after the last.
fn train(device: &Device, folder: &Path) -> Result<Series> {
    // With an epsilon as large as the clipped gradients, their scale shows in the update.
    let optimizer = AdamW::new()
        .epsilon(1e-2)
        .group(ParameterGroup::containing("vectors").weight_decay(0.3))
        .group(ParameterGroup::containing("matrices.1").learning_rate_factor(2.0));
    let settings =
        RunSettings::new(RunLength::Steps(3)).schedule(Schedule::new(0.1)).max_grad_norm(1.0);
    let loader =
        Loader::new(InMemory::new([0.5_f32, -2.0, 1.0]), IdentityCollator, Budget::Samples(1));
    let mut norms = Vec::new();
    let outcome = Learner::new(Tensors::new(device), Pull, loader, settings)
        .optimizer(optimizer)
        .world(World::single())
        .callback(|event: &Event<'_>| -> Result<Control> {
            if let Event::Stepped { report, .. } = event {
                norms.push(report.grad_norm as f32);
            }
            Ok(Control::Continue)
        })
        .run(folder)?;
    let values = outcome.model.flat().map(|it| it.try_into_vec_as().map_err(Error::other));
    [Ok(norms)].into_iter().chain(values).collect()
}

fn require_gpu_kernels(folder: &Path) -> Result<()> {
    let run: Value =
        serde_json::from_slice(&fs::read(folder.join("run.json"))?).map_err(Error::other)?;
    let used = &run["kernels"];
    if used["adamw"] == "gpu" && used["squared_norm"] == "gpu" {
        return Ok(());
    }
    Err(Error::data(format!("it did not run on the GPU's kernels: {used}")))
}
