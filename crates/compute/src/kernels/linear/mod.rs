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
    /// `input * weight + bias + residual`: `[rows, outputs]`.
    ///
    /// `input` is `[rows, inputs]`, `weight` is `[inputs, outputs]` and may be a transposed view,
    /// `bias` is `[outputs]`, and `residual` is `[rows, outputs]`.
    pub fn linear(
        &self,
        input: Tensor<2>,
        weight: Tensor<2>,
        bias: Option<Tensor<1>>,
        residual: Option<Tensor<2>>,
    ) -> Result<Tensor<2>> {
        let mut call = Call::new(self, "linear");
        let [rows, inputs] = call.operand("input", &input, [ANY, ANY])?;
        let [_, outputs] = call.parameter("weight", &weight, [inputs, ANY])?;
        bias.iter().try_for_each(|bias| call.parameter("bias", bias, [outputs]).map(drop))?;
        call.optional("residual", residual.as_ref(), [rows, outputs])?;
        Ok(call.run(|code| match code {
            Code::Cpu(cpu) => typed!(input, cpu::linear(cpu, input, weight, bias, residual)),
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => gpu::linear(gpu, input, weight, bias, residual),
            Code::Reference => reference::linear(input, weight, bias, residual),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check_gradients, random, vector};
    use super::*;

    #[test]
    fn matches_the_reference() {
        let sizes = AWKWARD.into_iter().zip([1, 49, 5, 64, 33, 300, 70]).chain([([300, 513], 530)]);
        for ([rows, inputs], outputs) in sizes {
            let shapes = [[rows, inputs], [inputs, outputs], [1, outputs], [rows, outputs]];
            check_gradients(shapes, |kernels, [input, weight, bias, residual]| {
                let [input, residual] = [input, residual].map(|it| kernels.lowered(it));
                kernels.linear(input, weight, Some(vector(bias)), Some(residual))
            });
        }
    }

    #[test]
    fn takes_transposed_and_sliced_views() {
        for [rows, inputs] in AWKWARD {
            check_gradients([[rows + 2, inputs + 1], [37, inputs]], |kernels, [input, weight]| {
                kernels.linear(
                    kernels.lowered(input).narrow(0, 1, rows).narrow(1, 1, inputs),
                    weight.transpose(),
                    None,
                    None,
                )
            });
        }
    }

    #[test]
    fn a_wrong_shape_is_named() {
        let error =
            Kernels::new().linear(random([2, 3], 0), random([4, 5], 0), None, None).unwrap_err();
        assert_eq!(
            error.to_string(),
            "linear: the shape of the weight is [4, 5], but it must be [3, 1 or more]"
        );
    }
}
