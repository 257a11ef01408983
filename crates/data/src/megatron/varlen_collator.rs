use emberloom_core::{CollateContext, Collator, Result};

use super::{VarlenBatch, VarlenSample};

/// Lays [`VarlenSample`]s out as Megatron does, for an objective or a training loop of your own.
#[derive(Clone, Copy, Debug)]
pub struct VarlenCollator {
    stacks: bool,
}

impl VarlenCollator {
    /// Makes [packed](VarlenBatch::packed) batches.
    pub fn packed() -> Self {
        Self { stacks: false }
    }

    /// Makes [stacked](VarlenBatch::stacked) batches, of samples that are padded to one length.
    pub fn stacked() -> Self {
        Self { stacks: true }
    }
}

impl Collator<VarlenSample> for VarlenCollator {
    type Batch = VarlenBatch;

    fn collate(&self, items: Vec<VarlenSample>, _: &CollateContext) -> Result<VarlenBatch> {
        if self.stacks { VarlenBatch::stacked(&items) } else { VarlenBatch::packed(&items) }
    }

    /// Padding counts, since it takes room in a pack.
    fn length(&self, item: &VarlenSample) -> Option<usize> {
        Some(item.padded_len())
    }
}
