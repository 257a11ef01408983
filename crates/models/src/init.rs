use burn::Tensor;
use burn::module::Param;
use burn::tensor::{Device, TensorData};
use emberloom_core::Seed;
use rayon::prelude::*;

/// Makes parameters on the host, from streams that are keyed by their names.
///
/// So a model starts the same on every device and rank, whatever else has drawn random numbers.
#[derive(Clone, Copy)]
pub(crate) struct Init<'a> {
    seed: Seed,
    device: &'a Device,
}

impl<'a> Init<'a> {
    pub(crate) fn new(seed: Seed, device: &'a Device) -> Self {
        Self { seed: seed.derive("weights"), device }
    }

    /// The maker of one part of the module.
    pub(crate) fn part(self, name: &str) -> Self {
        Self { seed: self.seed.derive(name), ..self }
    }

    pub(crate) fn normal(self, shape: [usize; 2], deviation: f64) -> Param<Tensor<2>> {
        let mut values = vec![0.0f32; shape[0] * shape[1]];
        values.par_chunks_mut(shape[1]).enumerate().for_each(|(row, values)| {
            let mut random = self.seed.at(row as u64).random();
            values.fill_with(|| (random.normal() * deviation) as f32);
        });
        Param::from_data(TensorData::new(values, shape), self.device)
    }

    pub(crate) fn constant(self, len: usize, value: f32) -> Param<Tensor<1>> {
        Param::from_data(TensorData::new(vec![value; len], [len]), self.device)
    }
}
