//! Trains a classifier with its own items, collator and loss, and loads its weights again.

use std::env;
use std::path::{Path, PathBuf};

use emberloom::burn::module::Module;
use emberloom::burn::nn::{Linear, LinearConfig};
use emberloom::burn::tensor::activation::{log_softmax, relu};
use emberloom::burn::tensor::{Device, Int, Tensor, TensorData};
use emberloom::prelude::*;
use emberloom::{Seed, load_weights};

/// A point in the plane, whose class tells whether its coordinates have the same sign.
#[derive(Clone)]
struct Point {
    place: [f32; 2],
    class: i32,
}

fn points(count: usize, seed: u64) -> Vec<Point> {
    let mut random = Seed::new(seed).random();
    let point = |_| {
        let place = [random.normal() as f32, random.normal() as f32];
        Point { place, class: i32::from(place[0] * place[1] > 0.0) }
    };
    (0..count).map(point).collect()
}

struct PointBatch {
    /// `[points, 2]`
    places: TensorData,
    /// `[points, 1]`
    classes: TensorData,
}

impl PointBatch {
    fn new(points: &[Point]) -> Self {
        let places = points.iter().flat_map(|point| point.place).collect();
        let classes = points.iter().map(|point| point.class).collect();
        Self {
            places: TensorData::new(places, [points.len(), 2]),
            classes: TensorData::new(classes, [points.len(), 1]),
        }
    }
}

struct PointCollator;

impl Collator<Point> for PointCollator {
    type Batch = PointBatch;

    fn collate(&self, points: Vec<Point>, _: &CollateContext) -> Result<PointBatch> {
        Ok(PointBatch::new(&points))
    }
}

#[derive(Module, Debug)]
struct Classifier {
    hidden: Linear,
    output: Linear,
}

impl Classifier {
    fn new(device: &Device) -> Self {
        Self {
            hidden: LinearConfig::new(2, 32).init(device),
            output: LinearConfig::new(32, 2).init(device),
        }
    }

    /// Each point's loss, and whether it is classified rightly: both `[points, 1]`.
    fn score(&self, batch: &PointBatch, device: &Device) -> (Tensor<2>, Tensor<2>) {
        let places = Tensor::<2>::from_data(batch.places.clone(), device);
        let classes = Tensor::<2, Int>::from_data(batch.classes.clone(), device);
        let logits = self.output.forward(relu(self.hidden.forward(places)));
        let right = logits.clone().argmax(1).equal(classes.clone()).float();
        (-log_softmax(logits, 1).gather(1, classes), right)
    }
}

struct Classification;

impl Objective<Classifier> for Classification {
    type Batch = PointBatch;

    fn loss(&self, model: &Classifier, batch: &PointBatch, step: &StepContext) -> Result<LossSum> {
        let (losses, right) = model.score(batch, step.device());
        let count = losses.dims()[0] as f64;
        Ok(LossSum::new(losses, count).with_metric("accuracy", right))
    }
}

/// Returns the accuracy on `held_out`.
fn train(run: &Path, held_out: &[Point]) -> Result<f64> {
    let model = Classifier::new(&DeviceChoice::Cpu.open()?);
    let loader = Loader::new(InMemory::new(points(512, 0)), PointCollator, Budget::Samples(64));
    let settings = RunSettings::new(RunLength::Epochs(15)).schedule(Schedule::new(3e-2));
    let outcome = Learner::new(model, Classification, loader, settings)
        .validation(InMemory::new(held_out))
        .run(run)?;
    Ok(outcome.validation.expect("it has validated").metrics["accuracy"])
}

/// What a later program does, which has the run's folder but not its training data.
fn evaluate(run: &Path, points: &[Point]) -> Result<f64> {
    let device = DeviceChoice::Cpu.open()?;
    let model = load_weights(Classifier::new(&device), run)?;
    let (_, right) = model.score(&PointBatch::new(points), &device);
    Ok(right.mean().into_scalar::<f32>().into())
}

fn main() -> Result<()> {
    let run = PathBuf::from(env::args_os().nth(1).expect("give a new folder"));
    let held_out = points(128, 1);
    let accuracy = train(&run, &held_out)?;
    assert!(accuracy > 0.9, "the accuracy is {accuracy}");
    assert_eq!(evaluate(&run, &held_out)?, accuracy);
    println!("the accuracy is {accuracy:.3}, also with the weights loaded again");
    Ok(())
}
