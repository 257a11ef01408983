use emberloom_core::{CollateContext, Collator, Result, TokenBatch, TokenSample};

use super::PadTo;

/// Pads the samples of a batch to one length: the plain reference for packing.
///
/// Budgets count real tokens, so a padded batch has more rows than its budget. For samples with
/// other fields, write a collator with [`PaddedSequences`](super::PaddedSequences) and
/// [`PaddedImages`](super::PaddedImages).
#[derive(Clone, Copy, Debug)]
pub struct PaddingCollator {
    pad_id: u32,
    pad_to: PadTo,
}

impl PaddingCollator {
    /// Pads with `pad_id`. Any id of the vocabulary gives the same loss, the end token's included.
    pub fn new(pad_id: u32) -> Self {
        Self { pad_id, pad_to: PadTo::Longest }
    }

    /// Sets the padded length, which does not change the loss. The default is the longest sample's.
    #[must_use]
    pub fn pad_to(self, pad_to: PadTo) -> Self {
        Self { pad_to, ..self }
    }
}

impl Collator<TokenSample> for PaddingCollator {
    type Batch = TokenBatch;

    fn collate(&self, items: Vec<TokenSample>, _: &CollateContext) -> Result<TokenBatch> {
        let length = self.pad_to.size("length", items.iter().map(TokenSample::len))?;
        TokenBatch::padded_to(&items, self.pad_id, length)
    }

    fn length(&self, item: &TokenSample) -> Option<usize> {
        Some(item.len())
    }

    fn padded_length(&self, longest: usize) -> Option<usize> {
        Some(self.pad_to.size("length", [longest].into_iter()).unwrap_or(longest))
    }

    fn can_share_samples(&self) -> bool {
        false
    }
}
