use emberloom_core::{CollateContext, Collator, Result, TokenBatch, TokenSample};

/// Pads each sample to the longest in its batch: the plain reference for packing.
///
/// Budgets count real tokens, so a padded batch has more rows than its budget.
#[derive(Clone, Copy, Debug)]
pub struct PaddingCollator {
    pad_id: u32,
}

impl PaddingCollator {
    /// Pads with `pad_id`. Any id of the vocabulary gives the same loss, the end token's included.
    pub fn new(pad_id: u32) -> Self {
        Self { pad_id }
    }
}

impl Collator<TokenSample> for PaddingCollator {
    type Batch = TokenBatch;

    fn collate(&self, items: Vec<TokenSample>, _: &CollateContext) -> Result<TokenBatch> {
        TokenBatch::padded(&items, self.pad_id)
    }

    fn length(&self, item: &TokenSample) -> Option<usize> {
        Some(item.len())
    }
}
