use std::collections::BTreeMap;

use burn::Tensor;
use emberloom_compute::{LossSum, read_all_floats};
use emberloom_core::Result;
use serde::{Deserialize, Serialize};

use crate::World;
use crate::settings::not_negative;

/// The losses of several micro-batches. They stay on the device, which is waited for only once.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) tokens: u64,
    /// Whether a loss has depended on a trained parameter.
    pub(super) has_gradient: bool,
    weight: f64,
    /// Terms that are still on the device.
    pending: Vec<(Sum, Tensor<1>)>,
    /// As bits, since JSON has no NaN. A rank without samples has no metrics either.
    sums: Vec<(Sum, u64)>,
}

#[derive(Serialize, Deserialize)]
enum Sum {
    Loss,
    Metric(String),
    /// Of the gradients, which all ranks have.
    Squares,
}

/// Sums over all ranks, divided by their weight.
#[derive(Default)]
pub(super) struct Means {
    pub(super) tokens: u64,
    pub(super) has_gradient: bool,
    pub(super) weight: f64,
    pub(super) loss: f64,
    pub(super) metrics: BTreeMap<String, f64>,
    /// Not divided.
    pub(super) squared_norm: f64,
}

impl Totals {
    pub(super) fn add(&mut self, loss: &LossSum) -> Result<()> {
        not_negative("a loss's weight", loss.weight())?;
        self.weight += loss.weight();
        self.pending.push((Sum::Loss, loss.sum().without_autodiff()));
        for (name, sum) in loss.metrics() {
            self.pending.push((Sum::Metric(name.to_owned()), sum));
        }
        Ok(())
    }

    pub(super) fn add_squares(&mut self, terms: Tensor<1>) {
        self.pending.push((Sum::Squares, terms));
    }

    /// Waits for the device.
    pub(super) fn read_back(&mut self) -> Result<()> {
        let (sums, terms): (Vec<_>, _) = self.pending.drain(..).unzip();
        for (sum, terms) in sums.into_iter().zip(read_all_floats(terms)?) {
            let value: f64 = terms.into_iter().map(f64::from).sum();
            self.sums.push((sum, value.to_bits()));
        }
        Ok(())
    }

    pub(super) fn means(mut self, world: &World) -> Result<Means> {
        self.read_back()?;
        let mut means = Means::default();
        let all = world.exchange((self.tokens, self.has_gradient, self.weight, self.sums))?;
        for (rank, (tokens, has_gradient, weight, sums)) in all.into_iter().enumerate() {
            (means.tokens, means.weight) = (means.tokens + tokens, means.weight + weight);
            means.has_gradient |= has_gradient;
            for (sum, bits) in sums {
                *match sum {
                    Sum::Loss => &mut means.loss,
                    Sum::Metric(name) => means.metrics.entry(name).or_default(),
                    // Its rounding depends on the processor, and no rank may clip or skip alone.
                    Sum::Squares if rank == 0 => &mut means.squared_norm,
                    Sum::Squares => continue,
                } += f64::from_bits(bits);
            }
        }
        means.loss /= means.weight;
        means.metrics.values_mut().for_each(|sum| *sum /= means.weight);
        Ok(means)
    }
}
