use emberloom_core::{Fingerprint, Result};

/// Turns a record into the ids of one sample.
pub trait Tokenizer: Send + Sync {
    /// The ids of `text`, start and end tokens included. No character may be dropped.
    fn encode(&self, text: &str) -> Result<Vec<u32>>;

    /// A number above every id.
    fn vocab_size(&self) -> usize;

    /// A value that changes whenever [`encode`](Self::encode) would give other ids.
    fn fingerprint(&self) -> Fingerprint;
}
