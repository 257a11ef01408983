mod cpu;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};
use super::cpu::typed;

/// What lies between the two layers of [`Kernels::mlp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// [`Kernels::gelu`].
    Gelu,
    /// [`Kernels::swiglu`], for which the first layer has twice the outputs.
    SwiGlu,
}

impl Kernels {
    /// Two [`linear`](Self::linear) layers with `activation` between them, plus `residual`.
    ///
    /// On the CPU the activation is a part of the products, and its result is not kept for the
    /// backward pass. Elsewhere this is the three operations in turn.
    pub fn mlp(
        &self,
        input: Tensor<2>,
        weights: [Tensor<2>; 2],
        biases: [Option<Tensor<1>>; 2],
        activation: Activation,
        residual: Option<Tensor<2>>,
    ) -> Result<Tensor<2>> {
        let mut call = Call::new(self, "mlp");
        let [rows, width] = call.operand("input", &input, [ANY, ANY])?;
        let [inner, outputs] = call.parameter("second weight", &weights[1], [ANY, ANY])?;
        let wide = if activation == Activation::SwiGlu { 2 * inner } else { inner };
        call.parameter("first weight", &weights[0], [width, wide])?;
        for (name, bias, size) in
            [("first bias", &biases[0], wide), ("second bias", &biases[1], outputs)]
        {
            bias.iter().try_for_each(|bias| call.parameter(name, bias, [size]).map(drop))?;
        }
        call.optional("residual", residual.as_ref(), [rows, outputs])?;
        call.run(|code| {
            if let Code::Cpu(cpu) = code {
                return Ok(typed!(
                    input,
                    cpu::mlp(cpu, input, weights, biases, activation, residual)
                ));
            }
            let ([first, second], [first_bias, second_bias]) = (weights, biases);
            let wide = self.linear(input, first, first_bias, None)?;
            let inner = match activation {
                Activation::Gelu => self.gelu(wide),
                Activation::SwiGlu => self.swiglu(wide),
            };
            self.linear(inner?, second, second_bias, residual)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check_gradients, random, vector};
    use super::*;

    #[test]
    fn matches_the_reference() {
        let sizes = AWKWARD.into_iter().zip([1, 49, 5, 64, 33, 300, 70]).chain([([300, 40], 330)]);
        for ([rows, width], inner) in sizes {
            for (activation, wide) in [(Activation::Gelu, inner), (Activation::SwiGlu, 2 * inner)] {
                let shapes =
                    [[rows, width], [width, wide], [inner, 9], [1, wide], [1, 9], [rows, 9]];
                check_gradients(
                    shapes,
                    |kernels, [input, first, second, biases @ .., residual]| {
                        let (input, residual) =
                            (kernels.lowered(input), Some(kernels.lowered(residual)));
                        let weights = [first / (width as f32).sqrt(), second];
                        kernels.mlp(
                            input,
                            weights,
                            biases.map(|it| Some(vector(it))),
                            activation,
                            residual,
                        )
                    },
                );
            }
        }
    }

    #[test]
    fn a_frozen_layer_and_transposed_weights_change_no_other_gradient() {
        for frozen in 0..2 {
            check_gradients([[7, 20], [20, 20]], |kernels, [input, trained]| {
                let mut weights = [trained.transpose(), random([20, 20], 5).autodiff()];
                weights.rotate_left(frozen);
                let weights = weights.map(|weight| weight * 0.2);
                kernels.mlp(kernels.lowered(input), weights, [None, None], Activation::Gelu, None)
            });
        }
    }

    #[test]
    fn a_first_layer_of_the_wrong_width_is_named() {
        let weights = [random([3, 4], 0), random([4, 3], 0)];
        let error =
            Kernels::new().mlp(random([2, 3], 0), weights, [None, None], Activation::SwiGlu, None);
        assert_eq!(
            error.unwrap_err().to_string(),
            "mlp: the shape of the first weight is [3, 4], but it must be [3, 8]"
        );
    }
}
