//! The bytes of a micro-batch's activations. The counts follow what the kernels keep.

use super::Footprint;
use crate::Precision;
use crate::kernels::logit_rows;

/// What decides the memory of one forward and backward pass, beside the model.
#[derive(Clone, Copy, Debug)]
pub struct PassSize {
    /// The tokens on this rank, with their padding.
    pub rows: usize,
    /// The length of every sample in a padded batch, which runs the references in f32.
    pub padded_length: Option<usize>,
    /// Not [`Precision::Auto`].
    pub precision: Precision,
    /// The GPU's kernels keep more than the CPU's.
    pub is_on_gpu: bool,
}

impl PassSize {
    /// What all blocks keep for the backward pass, without recomputation.
    pub fn kept(&self, model: &Footprint) -> usize {
        self.bytes(model.layers as f64 * self.kept_by_block(model)) as usize
    }

    /// The most that the blocks hold at once.
    pub fn activations(&self, model: &Footprint, recomputes: bool) -> u64 {
        let (layers, width, block) =
            (model.layers as f64, model.width as f64, self.kept_by_block(model));
        let kept = if recomputes { layers * width + block } else { layers * block };
        // The gradients inside the block at hand, and what lies before and after the blocks.
        let passing = model.mlp_width as f64 + model.qkv() + 6.0 * width;
        // The CPU's pool rounds sizes up, and keeps some buffers that steps have outgrown.
        let is_pooled = !self.is_on_gpu && self.padded_length.is_none();
        (self.bytes(kept + passing) * if is_pooled { 1.1 } else { 1.0 }) as u64
    }

    /// What the loss holds at once: some rows of logits, and the output matrix as products take it.
    pub fn logits(&self, model: &Footprint) -> u64 {
        let (vocabulary, width) = (model.vocabulary as f64, model.width as f64);
        if self.padded_length.is_some() {
            return self.bytes(3.0 * vocabulary) as u64;
        }
        let rows = self.rows.min(logit_rows(model.vocabulary, self.is_on_gpu));
        (vocabulary * (4.0 * rows as f64 + self.value_bytes() * width)) as u64
    }

    /// The values for each row.
    fn kept_by_block(&self, model: &Footprint) -> f64 {
        let (width, inner) = (model.width as f64, model.mlp_width as f64);
        // The inputs and the outputs of two norms and of attention, and the activation's input.
        let fused = 4.0 * width + model.qkv() + model.queries() + model.wide();
        match self.padded_length {
            None if self.is_on_gpu => fused + inner,
            None => fused,
            Some(length) => {
                1.5 * fused + 4.0 * inner + 3.0 * model.heads.queries() as f64 * length as f64
            }
        }
    }

    fn bytes(&self, values_per_row: f64) -> f64 {
        self.rows as f64 * values_per_row * self.value_bytes()
    }

    fn value_bytes(&self) -> f64 {
        let lower = self.precision.lower_type().filter(|_| self.padded_length.is_none());
        lower.map_or(size_of::<f32>(), |dtype| dtype.size()) as f64
    }
}
