mod cpu;
#[cfg(feature = "gpu")]
mod gpu;
mod reference;

use burn::Tensor;
use burn::tensor::Device;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};

impl Kernels {
    /// Numbers that add up to the sum of the squares of all `tensors`, of which there must be some.
    #[doc(hidden)]
    pub fn squared_norms(&self, tensors: &[Tensor<2>]) -> Result<Tensor<1>> {
        let mut call = Call::new(self, "squared_norm");
        for tensor in tensors {
            call.parameter("input", tensor, [ANY, ANY])?;
        }
        Ok(call.run(|code| match code {
            Code::Cpu(cpu) => {
                Tensor::from_data(&cpu::squared_norms(cpu, tensors)[..], &Device::flex())
            }
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => gpu::squared_norms(gpu, tensors),
            Code::Reference => reference::squared_norms(tensors),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check, random};

    #[test]
    fn matches_the_reference() {
        let tensors = AWKWARD.map(|shape| random(shape, 0));
        for count in 1..=tensors.len() {
            check(format!("{count} tensors"), |kernels| {
                Ok(vec![kernels.squared_norms(&tensors[..count])?.sum().unsqueeze()])
            });
        }
    }
}
