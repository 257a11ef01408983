mod memory;

pub use self::memory::PassSize;
use crate::kernels::{Activation, Heads, Visibility};

/// What decides the arithmetic and the memory that training a model takes, beside its weights.
///
/// With it, a run's plan has the activations' memory and a time, and the run knows its share of the
/// device's peak. It changes no result. A model that is only roughly so built may still give one.
#[derive(Clone, Debug)]
pub struct Footprint {
    layers: usize,
    width: usize,
    vocabulary: usize,
    heads: Heads,
    head_width: usize,
    visibility: Visibility,
    mlp_width: usize,
    activation: Activation,
    scored: f64,
}

impl Footprint {
    /// A transformer on the [fused kernels](crate::kernels::Kernels). By default its blocks are like
    /// GPT-2's: causal heads of 64 columns, and GELU in an MLP of four times the width.
    pub fn transformer(layers: usize, width: usize, vocabulary: usize) -> Self {
        let heads = (width / 64).max(1);
        Self {
            layers,
            width,
            vocabulary,
            heads: heads.into(),
            head_width: width / heads,
            visibility: Visibility::Causal,
            mlp_width: width.saturating_mul(4),
            activation: Activation::Gelu,
            scored: 1.0,
        }
    }

    /// Sets each block's heads, the columns of one, and what they see.
    #[must_use]
    pub fn attention(
        self,
        heads: impl Into<Heads>,
        head_width: usize,
        visibility: Visibility,
    ) -> Self {
        Self { heads: heads.into(), head_width, visibility, ..self }
    }

    /// Sets the width of each MLP's activation, and its kind.
    #[must_use]
    pub fn mlp(self, mlp_width: usize, activation: Activation) -> Self {
        Self { mlp_width, activation, ..self }
    }

    /// Sets the share of a loss's [weight](crate::LossSum::weight) that logits are computed for. The
    /// default is 1.
    #[must_use]
    pub fn scored(self, share: f64) -> Self {
        Self { scored: share, ..self }
    }

    /// The floating-point operations in the products of training on one sample, which has `length`
    /// tokens and adds `targets` to the loss's weight.
    ///
    /// A multiply-add is two, and the backward pass has two for each of the forward pass. Padding and
    /// recomputation do not count.
    pub fn flops(&self, length: usize, targets: f64) -> f64 {
        let (length, width) = (length as f64, self.width as f64);
        let pairs = match self.visibility {
            Visibility::Causal => length * (length + 1.0) / 2.0,
            Visibility::Bidirectional => length * length,
        };
        let weights = width * (self.qkv() + self.queries() + self.wide() + self.mlp_width as f64);
        let block = weights * length + 2.0 * self.queries() * pairs;
        let head = width * self.vocabulary as f64 * self.scored * targets;
        6.0 * (self.layers as f64 * block + head)
    }

    fn queries(&self) -> f64 {
        self.heads.queries() as f64 * self.head_width as f64
    }

    fn qkv(&self) -> f64 {
        self.queries() + 2.0 * self.heads.key_values() as f64 * self.head_width as f64
    }

    /// The outputs of the MLP's first layer.
    fn wide(&self) -> f64 {
        self.mlp_width as f64 * if self.activation == Activation::SwiGlu { 2.0 } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Narayanan et al. (2021) count `72 s l h² (1 + s / 6h) + 6 s h V` without recomputation.
    #[test]
    fn the_flops_are_those_of_megatrons_formula() {
        let (s, l, h, v) = (1024.0, 12.0, 768.0, 50_257.0);
        let expected = 72.0 * s * l * h * h * (1.0 + s / (6.0 * h)) + 6.0 * s * h * v;
        let gpt2 = Footprint::transformer(12, 768, 50_257);
        let both_ways = gpt2.clone().attention(12, 64, Visibility::Bidirectional);
        assert!((both_ways.flops(1024, 1024.0) / expected - 1.0).abs() < 1e-12);
        assert_eq!(both_ways.flops(1024, 0.0) - gpt2.flops(1024, 0.0), 6.0 * l * h * s * (s - 1.0));
    }
}
