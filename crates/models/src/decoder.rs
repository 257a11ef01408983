use burn::Tensor;
use emberloom_compute::kernels::Kernels;
use emberloom_compute::{Precision, read_floats, widened};
use emberloom_core::Result;

use crate::LanguageModel;

/// A model with more weights than this packs the rest again for every token.
const MOST_PACKED_BYTES: usize = 4 << 30;

/// A model that is set up to be run again and again, without gradients.
pub(crate) struct Decoder<M> {
    pub(crate) model: M,
    pub(crate) kernels: Kernels,
}

impl<M: LanguageModel> Decoder<M> {
    /// The default precision is f32.
    pub(crate) fn new(model: &M, precision: Option<Precision>) -> Result<Self> {
        let (model, precision) = (model.valid(), precision.unwrap_or(Precision::F32));
        let kernels = Kernels::new().with_precision(precision, &model.output_weight().device())?;
        Ok(Self { model, kernels: kernels.keeping_weights(MOST_PACKED_BYTES) })
    }

    /// The logits of some `rows` of `hidden`: `[rows, vocabulary]`. They are computed in f32, as bf16
    /// has too few digits to rank close tokens.
    pub(crate) fn logits(&self, hidden: Tensor<2>, rows: &[u32]) -> Result<Vec<f32>> {
        let hidden = self.kernels.embedding(widened(hidden), rows, None)?;
        read_floats(self.kernels.linear(
            hidden,
            self.model.output_weight().transpose(),
            None,
            None,
        )?)
    }
}
