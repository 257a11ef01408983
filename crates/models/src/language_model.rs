use burn::Tensor;
use burn::module::Module;
use emberloom_compute::kernels::Kernels;
use emberloom_compute::{Footprint, widened};
use emberloom_core::{Result, Settings, TokenBatch};

use crate::{Pass, Prediction};

/// A transformer over token ids.
///
/// Implement it for a model of your own to train it with [`CausalLm`](crate::CausalLm::new()) and sample
/// from it with [`Generation`](crate::Generation).
pub trait LanguageModel: Module {
    /// The last hidden state of each of the pass's tokens: `[rows, width]`.
    ///
    /// It may be in the [lowered](Kernels::lowered) type.
    ///
    /// Tokens may meet only in [`Pass::attention`], or packed samples would see each other.
    fn hidden(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>>;

    /// The matrix that turns hidden states into logits: `[vocabulary, width]`.
    fn output_weight(&self) -> Tensor<2>;

    /// The most tokens in one sample.
    fn max_length(&self) -> usize;

    /// What its outputs stand for, which also decides how its tokens attend.
    fn prediction(&self) -> Prediction {
        Prediction::NextToken
    }

    /// What shapes the model. A run refuses to resume if it differs.
    fn settings(&self) -> Settings {
        Settings::new()
    }

    /// What a token costs. It also tells [`Pass::blocks`] when to recompute.
    fn footprint(&self) -> Option<Footprint> {
        None
    }

    /// Whether its last block leaves out the rows that an objective has said it will not read.
    #[doc(hidden)]
    fn drops_unread_rows(&self) -> bool {
        false
    }

    /// The logits at each row of `batch`: `[rows, vocabulary]`, in f32 under any precision.
    fn logits(&self, kernels: &Kernels, batch: &TokenBatch) -> Result<Tensor<2>> {
        let mut pass = Pass::new(self, kernels, batch)?;
        let hidden = self.hidden(&mut pass)?;
        pass.kernels().linear(hidden, self.output_weight().transpose(), None, None).map(widened)
    }
}
