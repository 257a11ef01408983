//! The parts that the models share.

use burn::Tensor;
use burn::module::{Module, Param};
use emberloom_compute::kernels::{Activation, Kernels};
use emberloom_core::Result;

#[derive(Module, Debug)]
pub(crate) struct Embedding {
    /// `[entries, width]`.
    pub(crate) weight: Param<Tensor<2>>,
}

impl Embedding {
    /// Adds rows up to `entries`. Each is the mean of the old ones, so that a new token's logit is
    /// the mean logit, and the old tokens' probabilities hardly change.
    pub(crate) fn grown(self, entries: usize) -> Self {
        let grow = |table: Tensor<2>| {
            let (is_trained, table) = (table.is_require_grad(), table.detach());
            let added = table.clone().mean_dim(0).repeat_dim(0, entries - table.dims()[0]);
            Tensor::cat(vec![table, added], 0).detach().set_require_grad(is_trained)
        };
        Self { weight: self.weight.map(grow) }
    }
}

#[derive(Module, Debug)]
pub(crate) struct Linear {
    /// `[inputs, outputs]`.
    pub(crate) weight: Param<Tensor<2>>,
    pub(crate) bias: Option<Param<Tensor<1>>>,
}

impl Linear {
    pub(crate) fn forward(
        &self,
        kernels: &Kernels,
        input: Tensor<2>,
        residual: Option<Tensor<2>>,
    ) -> Result<Tensor<2>> {
        kernels.linear(input, self.weight.val(), self.bias.as_ref().map(Param::val), residual)
    }
}

/// Two layers with `activation` between them, plus `residual`.
pub(crate) fn mlp(
    kernels: &Kernels,
    layers: [&Linear; 2],
    activation: Activation,
    input: Tensor<2>,
    residual: Tensor<2>,
) -> Result<Tensor<2>> {
    let weights = layers.map(|layer| layer.weight.val());
    let biases = layers.map(|layer| layer.bias.as_ref().map(Param::val));
    kernels.mlp(input, weights, biases, activation, Some(residual))
}
