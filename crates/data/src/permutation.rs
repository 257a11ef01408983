//! A pseudo-random permutation that stores nothing per element.

const ROUNDS: u64 = 8;
/// Narrower Feistel networks are visibly far from uniform.
const MIN_BITS: u32 = 8;
const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// A Feistel network over the next power of two, applied until the result is below `len`.
pub(crate) struct Permutation {
    key: u64,
    len: u64,
    bits: u32,
}

impl Permutation {
    /// Permutation number `variant` of `0..len` under `key`.
    pub(crate) fn new(key: u64, variant: u64, len: u64) -> Self {
        let bits = (u64::BITS - len.saturating_sub(1).leading_zeros()).max(MIN_BITS);
        Self { key: mix(key ^ mix(variant)), len, bits }
    }

    /// The image of `index`, which must be below `len`.
    pub(crate) fn apply(&self, index: u64) -> u64 {
        assert!(index < self.len);
        let mut value = self.encrypt(index);
        while value >= self.len {
            value = self.encrypt(value);
        }
        value
    }

    fn encrypt(&self, value: u64) -> u64 {
        let low_bits = self.bits / 2;
        let (low_mask, high_mask) = ((1 << low_bits) - 1, (1 << (self.bits - low_bits)) - 1);
        let (mut high, mut low) = (value >> low_bits, value & low_mask);
        let round_key = |round: u64| self.key.wrapping_add(round.wrapping_mul(GOLDEN_GAMMA));
        for round in (0..ROUNDS).step_by(2) {
            high ^= mix(low ^ round_key(round)) & high_mask;
            low ^= mix(high ^ round_key(round + 1)) & low_mask;
        }
        high << low_bits | low
    }
}

/// The finalizer of SplitMix64.
fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn every_index_appears_once() {
        for len in (1..300).chain([1023, 1024, 1025, 70_001]) {
            let permutation = Permutation::new(len, 3, len);
            let mut images: Vec<u64> = (0..len).map(|index| permutation.apply(index)).collect();
            images.sort_unstable();
            assert!(images.into_iter().eq(0..len), "{len} elements");
        }
    }

    #[test]
    fn all_orders_of_a_small_set_are_equally_likely() {
        let mut counts = HashMap::<_, f64>::new();
        for variant in 0..24_000 {
            let permutation = Permutation::new(1, variant, 4);
            *counts.entry([0, 1, 2, 3].map(|index| permutation.apply(index))).or_default() += 1.0;
        }
        let chi_squared: f64 = counts.values().map(|count| (count - 1e3).powi(2) / 1e3).sum();
        assert_eq!(counts.len(), 24);
        assert!(
            chi_squared < 49.7,
            "{chi_squared} is past the 99.9% point for 23 degrees of freedom"
        );
    }

    #[test]
    fn neighbours_land_far_apart() {
        let permutation = Permutation::new(1, 0, 1_000_000);
        let gap = |index| permutation.apply(index).abs_diff(permutation.apply(index + 1));
        let mean_gap = (0..10_000).map(gap).sum::<u64>() / 10_000;
        assert!(mean_gap.abs_diff(333_333) < 10_000, "{mean_gap}");
    }
}
