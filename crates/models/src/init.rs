use burn::Tensor;
use burn::module::{Param, ParamId};
use burn::tensor::{Device, TensorData};
use emberloom_core::Seed;
use rayon::prelude::*;

use crate::layers::{Embedding, Linear};

/// The standard deviation of new weights.
pub(crate) const DEVIATION: f64 = 0.02;

/// That of what is added to the residual stream. It is smaller, so that the stream does not grow
/// with depth.
pub(crate) fn residual_deviation(layers: usize) -> f64 {
    DEVIATION / (2.0 * layers as f64).sqrt()
}

/// Makes parameters on the host, from streams that are keyed by their names.
///
/// So a model starts the same on every device and rank, whatever else has drawn random numbers.
#[derive(Clone, Copy)]
pub(crate) struct Init<'a> {
    seed: Option<Seed>,
    device: &'a Device,
}

impl<'a> Init<'a> {
    pub(crate) fn new(seed: Seed, device: &'a Device) -> Self {
        Self { seed: Some(seed.derive("weights")), device }
    }

    /// Draws nothing and allocates nothing yet, for a model whose weights are about to be loaded.
    pub(crate) fn blank(device: &'a Device) -> Self {
        Self { seed: None, device }
    }

    /// The maker of one part of the module.
    pub(crate) fn part(self, name: &str) -> Self {
        Self { seed: self.seed.map(|seed| seed.derive(name)), ..self }
    }

    pub(crate) fn embedding(self, entries: usize, width: usize) -> Embedding {
        Embedding { weight: self.normal([entries, width], DEVIATION) }
    }

    pub(crate) fn linear(self, shape: [usize; 2], deviation: f64, has_bias: bool) -> Linear {
        let bias = has_bias.then(|| self.constant(shape[1], 0.0));
        Linear { weight: self.normal(shape, deviation), bias }
    }

    pub(crate) fn constant(self, len: usize, value: f32) -> Param<Tensor<1>> {
        if self.seed.is_none() {
            return self.placeholder([len]);
        }
        Param::from_data(TensorData::new(vec![value; len], [len]), self.device)
    }

    fn normal(self, shape: [usize; 2], deviation: f64) -> Param<Tensor<2>> {
        let Some(seed) = self.seed else { return self.placeholder(shape) };
        let mut values = vec![0.0f32; shape[0] * shape[1]];
        values.par_chunks_mut(shape[1]).enumerate().for_each(|(row, values)| {
            let mut random = seed.at(row as u64).random();
            values.fill_with(|| (random.normal() * deviation) as f32);
        });
        Param::from_data(TensorData::new(values, shape), self.device)
    }

    fn placeholder<const D: usize>(self, shape: [usize; D]) -> Param<Tensor<D>> {
        let zeros = move |device: &Device, is_trained| {
            Tensor::zeros(shape, device).set_require_grad(is_trained)
        };
        Param::uninitialized(ParamId::new(), zeros, self.device.clone(), true, shape.into())
    }
}
