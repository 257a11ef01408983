use serde::{Deserialize, Serialize};

use super::Recompute;

/// For the driver, NCCL, and a chunk of logits with its gradients.
const HEADROOM: u64 = 4 << 30;

/// The most bytes of activations that [`Recompute::Auto`] keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ActivationLimit(u64);

impl ActivationLimit {
    /// The limit in so many bytes of `memory`, if they are known, for a model with so many `values`,
    /// of which some are `trained`. A CPU shares its memory, and takes no more than the default.
    pub fn new(memory: Option<u64>, is_gpu: bool, values: usize, trained: usize) -> Self {
        // A trained value also has two moments, the step's gradient and a micro-batch's.
        let state = size_of::<f32>() as u64 * (values as u64 + 4 * trained as u64);
        let limit = memory.map_or_else(Self::default, |memory| Self::beside(state, memory));
        if is_gpu { limit } else { limit.min(Self::default()) }
    }

    /// Whether `recompute` applies to a pass that would keep so many bytes.
    pub fn recomputes(self, recompute: Recompute, activation_bytes: usize) -> bool {
        match recompute {
            Recompute::Auto => activation_bytes as u64 > self.0,
            Recompute::Always => true,
            Recompute::Never => false,
        }
    }

    fn beside(state: u64, memory: u64) -> Self {
        let free = memory.saturating_sub(state + HEADROOM.min(memory / 4));
        // The allocator's pages are never quite full.
        Self(free / 20 * 19)
    }
}

impl Default for ActivationLimit {
    fn default() -> Self {
        Self(4 << 30)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_the_memory_that_the_state_leaves() {
        let gib =
            |state: u64, memory: u64| ActivationLimit::beside(state << 30, memory << 30).0 >> 30;
        assert_eq!([gib(8, 80), gib(8, 24), gib(0, 4), gib(8, 8)], [64, 11, 2, 0]);
        assert_eq!(ActivationLimit::new(None, true, 1 << 30, 1 << 30).0, 4 << 30);
        assert_eq!(ActivationLimit::new(Some(80 << 30), false, 0, 0).0, 4 << 30);
    }
}
