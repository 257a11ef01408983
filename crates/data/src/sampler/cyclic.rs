use emberloom_core::{Sampler, Seed};

use crate::permutation::Permutation;

/// Reads every item once per epoch, in a new random order each time, without end.
///
/// The order is a keyed permutation, computed one position at a time, so it needs no memory and no
/// start-up time however large the dataset is.
#[derive(Clone, Copy, Debug)]
pub struct CyclicSampler {
    key: u64,
}

impl CyclicSampler {
    /// The orders that belong to `seed`.
    pub fn new(seed: impl Into<Seed>) -> Self {
        Self { key: seed.into().derive("shuffle").random().bits() }
    }
}

impl Sampler for CyclicSampler {
    fn index(&self, position: u64, len: usize) -> Option<usize> {
        let len = len as u64;
        let epoch = position.checked_div(len)?;
        Some(Permutation::new(self.key, epoch, len).apply(position % len) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn epoch(seed: u64, epoch: u64, len: usize) -> Vec<usize> {
        let sampler = CyclicSampler::new(seed);
        (0..len as u64).map(|at| sampler.index(epoch * len as u64 + at, len).unwrap()).collect()
    }

    #[test]
    fn each_epoch_and_each_seed_has_its_own_order() {
        assert_ne!(epoch(0, 0, 100), epoch(0, 1, 100));
        assert_ne!(epoch(0, 0, 100), epoch(1, 0, 100));
        assert_ne!(epoch(0, 1, 100), epoch(1, 0, 100));
    }

    /// Stored runs resume only while this order holds.
    #[test]
    fn the_order_is_pinned() {
        assert_eq!(epoch(7, 1, 10), [1, 3, 4, 6, 5, 2, 8, 0, 7, 9]);
        assert_eq!(CyclicSampler::new(7).index(1 << 40, 1_000_000_007), Some(596_409_887));
    }
}
