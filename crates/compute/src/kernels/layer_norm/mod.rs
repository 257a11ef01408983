mod cpu;
#[cfg(feature = "gpu")]
pub(super) mod gpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};
use super::cpu::typed;

impl Kernels {
    /// Brings each row of `[rows, width]` to mean 0 and variance 1, then scales and shifts it by
    /// `weight` and `bias`, both `[width]`. `epsilon` is added to the variance.
    pub fn layer_norm(
        &self,
        input: Tensor<2>,
        weight: Tensor<1>,
        bias: Tensor<1>,
        epsilon: f64,
    ) -> Result<Tensor<2>> {
        let mut call = Call::new(self, "layer_norm");
        let [_, width] = call.operand("input", &input, [ANY, ANY])?;
        call.parameter("weight", &weight, [width])?;
        call.parameter("bias", &bias, [width])?;
        Ok(call.run(|code| match code {
            Code::Cpu(cpu) => {
                typed!(input, cpu::layer_norm(cpu, input, weight, bias, epsilon as f32))
            }
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => gpu::norm(gpu, input, weight, Some(bias), epsilon as f32),
            Code::Reference => reference::layer_norm(input, weight, bias, epsilon),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check_gradients, vector};

    #[test]
    fn matches_the_reference() {
        for [rows, width] in AWKWARD {
            check_gradients(
                [[rows, width], [1, width], [1, width]],
                |kernels, [input, weight, bias]| {
                    kernels.layer_norm(
                        kernels.lowered(input + 3.0),
                        vector(weight),
                        vector(bias),
                        1e-2,
                    )
                },
            );
        }
    }
}
