//! The layout of a token store's file. All numbers are little-endian.
//!
//! ```text
//! magic     8 bytes
//! version   u32
//! tokens    `id_bytes` each, sample after sample
//! ends      u64 for each sample: the number of tokens up to its end
//! mask      if `masked`, a bit for each token, lowest first: whether it is trained
//! summary   JSON
//! length    u64: that of the summary
//! checksum  32 hex digits: the fingerprint of everything before it
//! ```
//!
//! Version 1 is the same without masks.

use emberloom_core::Fingerprint;
use serde::{Deserialize, Serialize};

use crate::Skipped;

pub(super) const MAGIC: &[u8; 8] = b"EMBERTOK";
pub(super) const VERSION: u32 = 2;
pub(super) const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>();
pub(super) const CHECKSUM_BYTES: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) id_bytes: usize,
    pub(super) samples: usize,
    pub(super) tokens: usize,
    pub(super) longest: usize,
    #[serde(default)]
    pub(super) masked: bool,
    pub(super) skipped: Skipped,
    #[serde(default)]
    pub(super) omitted: Skipped,
    /// Covers the tokenizer and the samples, and not the files that they came from.
    pub(super) fingerprint: Fingerprint,
}

impl Summary {
    /// The size of all that lies between the header and the summary.
    pub(super) fn section_bytes(&self) -> Option<usize> {
        let ids = self.tokens.checked_mul(self.id_bytes)?;
        let ends = self.samples.checked_mul(size_of::<u64>())?;
        ids.checked_add(ends)?.checked_add(if self.masked { self.tokens.div_ceil(8) } else { 0 })
    }
}

/// The fewest bytes that hold every id.
pub(super) fn id_bytes(vocab_size: usize) -> usize {
    match vocab_size {
        ..=0x100 => 1,
        0x101..=0x1_0000 => 2,
        _ => 4,
    }
}
