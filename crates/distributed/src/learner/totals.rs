use std::collections::BTreeMap;

use burn::Tensor;
use burn::tensor::DType;
use emberloom_compute::{LossSum, read_floats};
use emberloom_core::{Error, Result};

use crate::World;
use crate::report::RESERVED;
use crate::settings::not_negative;

/// The losses of several micro-batches. They stay on the device, which is waited for only once.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) tokens: u64,
    /// Whether a loss has depended on a trained parameter.
    pub(super) has_gradient: bool,
    weight: f64,
    /// Each sum, under its metric's name. The loss has none.
    sums: Vec<(Option<String>, Tensor<1>)>,
}

/// Sums over all ranks, divided by their weight.
#[derive(Default)]
pub(super) struct Means {
    pub(super) tokens: u64,
    pub(super) has_gradient: bool,
    pub(super) weight: f64,
    pub(super) loss: f64,
    pub(super) metrics: BTreeMap<String, f64>,
}

impl Totals {
    pub(super) fn add(&mut self, loss: &LossSum) -> Result<()> {
        not_negative("a loss's weight", loss.weight())?;
        self.weight += loss.weight();
        self.sums.push((None, loss.sum().without_autodiff()));
        for (name, sum) in loss.metrics() {
            if RESERVED.contains(&name) || name.starts_with("valid_") {
                return Err(Error::setting(
                    "a metric's name",
                    format!("{name:?}"),
                    "the learner uses that name",
                ));
            }
            self.sums.push((Some(name.to_owned()), sum));
        }
        Ok(())
    }

    pub(super) fn means(self, world: &World) -> Result<Means> {
        let (names, sums): (Vec<_>, Vec<_>) =
            self.sums.into_iter().map(|(name, sum)| (name, sum.cast(DType::F32))).unzip();
        let sums = if sums.is_empty() { Vec::new() } else { read_floats(Tensor::cat(sums, 0))? };
        // As bits, since JSON has no NaN. A rank without samples has no metrics either.
        let sums = Vec::from_iter(names.into_iter().zip(sums.into_iter().map(f32::to_bits)));
        let mut means = Means::default();
        for (tokens, has_gradient, weight, sums) in
            world.exchange((self.tokens, self.has_gradient, self.weight, sums))?
        {
            (means.tokens, means.weight) = (means.tokens + tokens, means.weight + weight);
            means.has_gradient |= has_gradient;
            for (name, sum) in sums {
                *name.map_or(&mut means.loss, |name| means.metrics.entry(name).or_default()) +=
                    f64::from(f32::from_bits(sum));
            }
        }
        means.loss /= means.weight;
        means.metrics.values_mut().for_each(|sum| *sum /= means.weight);
        Ok(means)
    }
}
