mod cpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};
use super::cpu::typed;

impl Kernels {
    /// Divides each row of `[rows, width]` by the root of its mean square, then scales it by
    /// `weight`, which is `[width]`. `epsilon` is added to the mean square.
    pub fn rms_norm(&self, input: Tensor<2>, weight: Tensor<1>, epsilon: f64) -> Result<Tensor<2>> {
        let mut call = Call::new(self, "rms_norm");
        let [_, width] = call.operand("input", &input, [ANY, ANY])?;
        call.parameter("weight", &weight, [width])?;
        Ok(call.run(|code| match code {
            Code::Cpu(cpu) => typed!(input, cpu::rms_norm(cpu, input, weight, epsilon as f32)),
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => {
                super::layer_norm::gpu::norm(gpu, input, weight, None, epsilon as f32)
            }
            Code::Reference => reference::rms_norm(input, weight, epsilon),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check_gradients, vector};

    #[test]
    fn matches_the_reference() {
        for [rows, width] in AWKWARD {
            check_gradients([[rows, width], [1, width]], |kernels, [input, weight]| {
                kernels.rms_norm(kernels.lowered(input + 0.5), vector(weight), 1e-2)
            });
        }
    }
}
