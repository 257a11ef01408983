use std::f64::consts::TAU;
use std::fmt;

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

use crate::Fingerprint;

/// A key for randomness, which is split by purpose and position in place of being advanced.
///
/// What a seed gives does not depend on what was drawn before, on the thread or on the rank. The
/// streams are the same in every release.
///
/// ```
/// # use emberloom_core::Seed;
/// let noise = Seed::new(7).derive("noise");
/// assert_eq!(noise.at(3).random().uniform(), noise.at(3).random().uniform());
/// assert_ne!(noise.at(3).random().uniform(), noise.at(4).random().uniform());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed(Fingerprint);

impl Seed {
    /// The root seed of a run.
    pub fn new(seed: u64) -> Self {
        Self(Fingerprint(seed.into()))
    }

    /// An independent seed for a purpose, such as `"shuffle"` or a parameter's name.
    #[must_use]
    pub fn derive(self, purpose: &str) -> Self {
        Self(Fingerprint::builder().part(self.0).number(0).bytes(purpose).finish())
    }

    /// An independent seed for a position, such as a step or a sample.
    #[must_use]
    pub fn at(self, position: u64) -> Self {
        Self(Fingerprint::builder().part(self.0).number(1).number(position).finish())
    }

    /// The stream of random numbers that this seed names.
    pub fn random(self) -> Random {
        let mut key = [0; 32];
        key[..16].copy_from_slice(&self.0.0.to_le_bytes());
        Random(ChaCha8Rng::from_seed(key))
    }
}

/// A root seed prints as its number, and a derived one as its key.
impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match u64::try_from(self.0.0) {
            Ok(root) => root.fmt(f),
            Err(_) => self.0.fmt(f),
        }
    }
}

impl From<u64> for Seed {
    fn from(seed: u64) -> Self {
        Self::new(seed)
    }
}

/// A stream of random numbers (ChaCha8), from [`Seed::random`].
///
/// The distributions are spelled out here because `rand` may change its own between versions.
#[derive(Debug)]
pub struct Random(ChaCha8Rng);

impl Random {
    /// 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A number in `[0, 1)`.
    pub fn uniform(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// An integer below `bound`, or 0 if `bound` is 0.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// A draw from the standard normal distribution.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.uniform()).ln()).sqrt();
        radius * (TAU * self.uniform()).cos()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_zero_seed_is_the_published_chacha8_stream() {
        let keystream = [0x3e, 0x00, 0xef, 0x2f, 0x89, 0x5f, 0x40, 0xd6];
        assert_eq!(Seed::new(0).random().bits(), u64::from_le_bytes(keystream));
    }

    /// Stored runs resume only while these values hold.
    #[test]
    fn derived_streams_are_pinned() {
        let mut random = Seed::new(7).derive("noise").at(3).random();
        let draws = (random.bits(), random.uniform(), random.below(1000), random.normal() as f32);
        assert_eq!(draws, (10458568255727225934, 0.13983817428340506, 713, 0.33051488));
    }

    #[test]
    fn normal_draws_have_the_right_moments() {
        let mut random = Seed::new(1).random();
        let draws: Vec<f64> = (0..100_000).map(|_| random.normal()).collect();
        let moment = |power| draws.iter().map(|x| x.powi(power)).sum::<f64>() / 1e5;
        assert!(moment(1).abs() < 0.01);
        assert!((moment(2) - 1.0).abs() < 0.02);
        assert!((moment(4) - 3.0).abs() < 0.1);
    }
}
