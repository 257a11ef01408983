use std::collections::BTreeMap;

use burn::Tensor;
use burn::tensor::DType;
use emberloom_compute::{Communicator, LossSum, read_floats};
use emberloom_core::{Error, Result};

use crate::report::RESERVED;
use crate::settings::not_negative;

/// The losses of several micro-batches. They stay on the device, which is waited for only once.
#[derive(Default)]
pub(super) struct Totals {
    weight: f64,
    /// Each sum, under its metric's name. The loss has none.
    sums: Vec<(Option<String>, Tensor<1>)>,
}

/// Sums over all ranks, divided by their weight.
pub(super) struct Means {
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

    pub(super) fn means(self, communicator: &dyn Communicator) -> Result<Means> {
        let (names, sums): (Vec<_>, Vec<_>) =
            self.sums.into_iter().map(|(name, sum)| (name, sum.cast(DType::F32))).unzip();
        let sums = if sums.is_empty() { Vec::new() } else { read_floats(Tensor::cat(sums, 0))? };
        let (mut loss, mut metrics) = (0.0, BTreeMap::new());
        for (name, sum) in names.into_iter().zip(sums) {
            *name.map_or(&mut loss, |name| metrics.entry(name).or_default()) += f64::from(sum);
        }

        let mut all: Vec<f64> =
            [self.weight, loss].into_iter().chain(metrics.values().copied()).collect();
        communicator.sum(&mut all)?;
        let metrics = metrics.into_keys().zip(all[2..].iter().map(|sum| sum / all[0])).collect();
        Ok(Means { weight: all[0], loss: all[1] / all[0], metrics })
    }
}
