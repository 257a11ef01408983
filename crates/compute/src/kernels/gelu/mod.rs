pub(super) mod cpu;
#[cfg(feature = "gpu")]
mod gpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};
use super::cpu::typed;

impl Kernels {
    /// GELU in its tanh approximation, which is GPT-2's.
    pub fn gelu(&self, input: Tensor<2>) -> Result<Tensor<2>> {
        let mut call = Call::new(self, "gelu");
        call.operand("input", &input, [ANY, ANY])?;
        Ok(call.run(|code| match code {
            Code::Cpu(cpu) => typed!(input, cpu::gelu(cpu, input)),
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => gpu::gelu(gpu, input),
            Code::Reference => reference::gelu(input),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check_gradients};

    #[test]
    fn matches_the_reference_near_zero_and_far_out() {
        for (shape, scale) in AWKWARD.into_iter().flat_map(|shape| [(shape, 1.0), (shape, 30.0)]) {
            check_gradients([shape], |kernels, [input]| {
                kernels.gelu(kernels.lowered(input * scale))
            });
        }
    }
}
