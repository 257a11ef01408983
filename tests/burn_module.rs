//! The learner on a model made of Burn's own layers.
//!
//! Dropout draws from Burn's global generator, which every learner seeds. So this is the only test
//! in its process.

use std::path::Path;

use emberloom::burn::module::{Module, Param};
use emberloom::burn::nn::conv::{Conv2d, Conv2dConfig};
use emberloom::burn::nn::{
    BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig,
};
use emberloom::burn::tensor::{Device, TensorData};
use emberloom::burn::{self, Tensor};
use emberloom::prelude::*;
use emberloom::{IdentityCollator, Seed};

type Image = [f32; 16];

#[derive(Module, Debug)]
struct Network {
    convolution: Conv2d,
    norm: BatchNorm,
    dropout: Dropout,
    output: Linear,
    unused: Vec<Param<Tensor<1>>>,
}

/// Predicts the sum of a 4 x 4 image's pixels.
struct Brightness;

impl Objective<Network> for Brightness {
    type Batch = Vec<Image>;

    fn loss(&self, model: &Network, images: &Vec<Image>, step: &StepContext) -> Result<LossSum> {
        let count = images.len();
        let pixels = Tensor::<4>::from_data(
            TensorData::new(images.concat(), [count, 1, 4, 4]),
            step.device(),
        );
        let features =
            model.dropout.forward(model.norm.forward(model.convolution.forward(pixels.clone())));
        let error = model.output.forward(features.reshape([count, 16]))
            - pixels.reshape([count, 16]).sum_dim(1);
        Ok(LossSum::new(error.square(), count as f64))
    }
}

/// Returns each validation loss, which depends on the running means.
fn train(run: &Path, stop_after: Option<u64>, unused: Vec<Param<Tensor<1>>>) -> Result<Vec<f64>> {
    let device = Device::flex();
    let model = Network {
        convolution: Conv2dConfig::new([1, 4], [3, 3]).init(&device),
        norm: BatchNormConfig::new(4).init(&device),
        dropout: DropoutConfig::new(0.1).init(),
        output: LinearConfig::new(16, 1).init(&device),
        unused,
    };
    let mut random = Seed::new(0).random();
    let images: InMemory<Image> =
        (0..64).map(|_| std::array::from_fn(|_| random.normal() as f32)).collect();
    let loader = Loader::new(images.clone(), IdentityCollator, Budget::Samples(16))
        .micro_batch(Budget::Samples(8));
    let settings =
        RunSettings::new(RunLength::Steps(60)).schedule(Schedule::new(0.05)).eval_every(10);
    Learner::new(model, Brightness, loader, settings.stop_after(stop_after))
        .validation(images)
        .run(run)?;
    let lines = std::fs::read_to_string(run.join("metrics.jsonl"))?;
    let loss =
        |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["valid_loss"].as_f64();
    Ok(lines.lines().filter_map(loss).collect())
}

#[test]
fn lazy_weights_dropout_and_running_means_resume_exactly() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let parameter = || Param::from_data([1.0], &Device::flex());
    let unbroken = train(&folder.path().join("unbroken"), None, vec![parameter()])?;
    assert!(unbroken[5] < unbroken[0] / 2.0, "{unbroken:?}");

    let run = folder.path().join("resumed");
    for stop_after in [1, 7, 30] {
        train(&run, Some(stop_after), vec![parameter()])?;
    }
    let refusal = |unused| train(&run, None, unused).unwrap_err().to_string();
    assert!(refusal(vec![]).contains("it holds unused.0, which the model lacks"));
    assert!(refusal(vec![parameter(), parameter()]).contains("has no tensor unused.1"));
    assert!(refusal(vec![parameter(); 2]).contains("unused.0 and unused.1 are clones"));
    assert_eq!(train(&run, None, vec![parameter()])?, unbroken);
    Ok(())
}
