use burn::Tensor;

use crate::widened;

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
