mod cpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call};

impl Kernels {
    /// The sum of the squares of all elements of all `tensors`. It waits for the device once.
    #[doc(hidden)]
    pub fn squared_norm(&self, tensors: &[Tensor<2>]) -> Result<f64> {
        if tensors.is_empty() {
            return Ok(0.0);
        }
        let mut call = Call::new(self, "squared_norm");
        for tensor in tensors {
            call.operand("input", tensor, [ANY, ANY])?;
        }
        let parts = match call.choose() {
            Some(cpu) => cpu::squared_norms(cpu, tensors),
            None => crate::read_floats(reference::squared_norms(tensors))?,
        };
        Ok(parts.into_iter().map(f64::from).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check, random};
    use super::*;

    #[test]
    fn matches_the_reference() {
        let tensors = AWKWARD.map(|shape| random(shape, 0));
        for count in 1..=tensors.len() {
            check(format!("{count} tensors"), |kernels| {
                let sum = kernels.squared_norm(&tensors[..count])? as f32;
                Ok(vec![Tensor::from_data([[sum]], &tensors[0].device())])
            });
        }
    }
}
