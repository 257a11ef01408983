use std::fmt;

use indicatif::{HumanBytes, HumanCount};

use crate::Skipped;

/// What a tokenizer was learnt from, and how well it compresses. It prints as a few lines.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct BpeReport {
    /// The records that were read.
    pub records: u64,
    /// The bytes of text in them.
    pub bytes: u64,
    /// What the source passed over.
    pub skipped: Skipped,
    /// The number of tokens, special ones included.
    pub vocab_size: usize,
    /// The share of the corpus's bytes that the merges were learnt from. It is 1 unless rare words
    /// were dropped to keep within the budget, or text was held out.
    pub learnt_share: f64,
    /// The bytes of text that [`bytes_per_token`](Self::bytes_per_token) was measured on.
    pub held_out_bytes: u64,
    /// The compression of held-out text, if that was asked for and there were two texts to tell apart.
    pub bytes_per_token: Option<f64>,
    /// What a user should know, such as that long words were cut.
    pub notes: Vec<String>,
}

impl fmt::Display for BpeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        if self.skipped.total() > 0 {
            writeln!(f, "skipped {}", self.skipped)?;
        }
        // Rounded down, so that 100% means all.
        let percent = (self.learnt_share * 1000.0).floor() / 10.0;
        let (bytes, records) = (HumanBytes(self.bytes), HumanCount(self.records));
        let tokens = HumanCount(self.vocab_size as u64);
        write!(f, "{tokens} tokens, learnt from {percent}% of {bytes} in {records} records")?;
        let Some(ratio) = self.bytes_per_token else { return Ok(()) };
        write!(
            f,
            "\n{ratio:.3} bytes per token on {} of held-out text",
            HumanBytes(self.held_out_bytes)
        )
    }
}
