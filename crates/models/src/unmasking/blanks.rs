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

    /// Drops the fixed tokens that are furthest from the blanks, until there are at most
    /// `max_length` tokens in all or only the blanks are left.
    #[must_use]
    pub fn trimmed_to(mut self, max_length: usize) -> Self {
        let room = max_length.saturating_sub(self.count);
        self.suffix.truncate((room / 2).max(room.saturating_sub(self.prefix.len())));
        self.prefix.drain(..self.prefix.len().saturating_sub(room - self.suffix.len()));
        self
    }

    /// The number of tokens that the model reads.
    pub(super) fn length(&self) -> usize {
        self.count.saturating_add(self.prefix.len() + self.suffix.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_keeps_what_is_nearest_to_the_blanks() {
        let blanks = Blanks::infilling(&[1, 2, 3], 2, &[4, 5, 6, 7, 8]);
        assert_eq!(blanks.clone().trimmed_to(10), blanks);
        assert_eq!(blanks.clone().trimmed_to(9), Blanks::infilling(&[1, 2, 3], 2, &[4, 5, 6, 7]));
        assert_eq!(blanks.clone().trimmed_to(5), Blanks::infilling(&[2, 3], 2, &[4]));
        assert_eq!(blanks.trimmed_to(1), Blanks::completion(&[], 2));
        assert_eq!(Blanks::completion(&[1, 2, 3], 2).trimmed_to(4), Blanks::completion(&[2, 3], 2));
    }
}
