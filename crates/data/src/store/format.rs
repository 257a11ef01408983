//! The layout of a token store's file. All numbers are little-endian.
//!
//! ```text
//! magic     8 bytes
//! version   u32
//! tokens    `id_bytes` each, sample after sample
//! ends      u64 for each sample: the number of tokens up to its end
//! summary   JSON
//! length    u64: that of the summary
//! checksum  32 hex digits: the fingerprint of everything before it
//! ```

use emberloom_core::Fingerprint;
use serde::{Deserialize, Serialize};

use crate::Skipped;

pub(super) const MAGIC: &[u8; 8] = b"EMBERTOK";
pub(super) const VERSION: u32 = 1;
pub(super) const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>();
pub(super) const CHECKSUM_BYTES: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) id_bytes: usize,
    pub(super) samples: usize,
    pub(super) tokens: usize,
    pub(super) longest: usize,
    pub(super) skipped: Skipped,
    /// Covers the tokenizer and the samples, and not the files that they came from.
    pub(super) fingerprint: Fingerprint,
}

/// The fewest bytes that hold every id.
pub(super) fn id_bytes(vocab_size: usize) -> usize {
    match vocab_size {
        ..=0x100 => 1,
        0x101..=0x1_0000 => 2,
        _ => 4,
    }
}
