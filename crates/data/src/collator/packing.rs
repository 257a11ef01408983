use emberloom_core::{CollateContext, Collator, Result, TokenBatch, TokenSample};

/// Lays samples end to end, so that no padding is computed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PackingCollator;

impl PackingCollator {
    /// The collator. It has no settings.
    pub fn new() -> Self {
        Self
    }
}

impl Collator<TokenSample> for PackingCollator {
    type Batch = TokenBatch;

    fn collate(&self, items: Vec<TokenSample>, _: &CollateContext) -> Result<TokenBatch> {
        TokenBatch::packed(&items)
    }

    fn length(&self, item: &TokenSample) -> Option<usize> {
        Some(item.len())
    }
}
