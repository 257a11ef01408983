/// A run of tokens for [`Unmasking`](crate::Unmasking) to fill in, and the fixed tokens around it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blanks {
    pub(super) prefix: Vec<u32>,
    pub(super) count: usize,
    pub(super) suffix: Vec<u32>,
}

impl Blanks {
    /// `count` blanks after a prompt, which may be empty.
    pub fn completion(prompt: &[u32], count: usize) -> Self {
        Self::infilling(prompt, count, &[])
    }

    /// `count` blanks between a prefix and a suffix.
    pub fn infilling(prefix: &[u32], count: usize, suffix: &[u32]) -> Self {
        Self { prefix: prefix.to_vec(), count, suffix: suffix.to_vec() }
    }

    /// The number of tokens that the model reads.
    pub(super) fn length(&self) -> usize {
        self.count.saturating_add(self.prefix.len() + self.suffix.len())
    }
}
