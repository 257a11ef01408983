use burn::Tensor;
use emberloom_core::{Result, Settings};

use crate::{Footprint, StepContext, widened};

/// What a model is trained to do.
pub trait Objective<Model> {
    /// What the collator makes.
    type Batch;

    /// The loss of one micro-batch, summed over its targets.
    ///
    /// The learner divides once, by the weight of the whole step. That is why the result does not
    /// depend on how the step was divided.
    fn loss(&self, model: &Model, batch: &Self::Batch, step: &StepContext) -> Result<LossSum>;

    /// The most tokens that a sample may have, if there is such a limit.
    ///
    /// A dataset that gives a longer length is refused before the first step.
    fn max_length(&self, model: &Model) -> Option<usize> {
        let _ = model;
        None
    }

    /// Whether [`loss`](Self::loss) covers only this rank's part of a batch that a
    /// [`group`](StepContext::group) shares. If not, context parallelism is refused.
    fn can_share_samples(&self) -> bool {
        false
    }

    /// What a token costs, for the run's plan and its share of the device's peak.
    fn footprint(&self, model: &Model) -> Option<Footprint> {
        let _ = model;
        None
    }

    /// Whatever shapes the loss and cannot be told from the weights, such as the number of heads.
    ///
    /// A run refuses to resume if it differs.
    fn settings(&self, model: &Model) -> Settings {
        let _ = model;
        Settings::new()
    }
}

/// A summed loss, and the weight to divide it by. It is never a mean.
#[derive(Clone, Debug)]
pub struct LossSum {
    sum: Tensor<1>,
    weight: f64,
    metrics: Vec<(String, Tensor<1>)>,
}

impl LossSum {
    /// The sum of all of `losses`, which cover `weight` targets.
    pub fn new<const D: usize>(losses: Tensor<D>, weight: f64) -> Self {
        let losses = widened(losses);
        // A GPU would launch kernels even for the sum of one value.
        let is_summed = losses.shape().num_elements() == 1;
        let sum = if is_summed { losses.reshape([1]) } else { losses.sum() };
        Self { sum, weight, metrics: Vec::new() }
    }

    /// Adds the sum of `values`, such as 1 for each right answer, as a metric.
    ///
    /// It is logged under `name` in `metrics`, divided by the same weight as the loss.
    #[must_use]
    pub fn with_metric<const D: usize>(mut self, name: &str, values: Tensor<D>) -> Self {
        self.metrics.push((name.to_owned(), widened(values.without_autodiff()).sum()));
        self
    }

    /// The summed loss: `[1]`.
    pub fn sum(&self) -> Tensor<1> {
        self.sum.clone()
    }

    /// The weight of the loss.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// Each metric's name and sum.
    pub fn metrics(&self) -> impl Iterator<Item = (&str, Tensor<1>)> {
        self.metrics.iter().map(|(name, sum)| (name.as_str(), sum.clone()))
    }
}
