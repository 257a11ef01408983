use emberloom_core::{Error, Result, Seed};

use super::config::Drawn;

/// As many as Megatron draws.
const DRAWS: usize = 1_000_000;
const SIGMA: f64 = 1.1;

/// A lognormal distribution of lengths, clipped to a range. The mean is that before the clipping.
pub(super) struct Lognormal {
    min: usize,
    max: usize,
    mean: f64,
    sigma: f64,
}

impl Lognormal {
    /// The defaults of the mode `verification`.
    pub(super) const VERIFICATION: Self = Self { min: 100, max: 4096, mean: 2048.0, sigma: SIGMA };

    /// The defaults of the mode `distribution`.
    pub(super) fn for_seq_length(seq_length: usize) -> Self {
        let mean = (seq_length / 4 * 3).max(1) as f64;
        Self { min: seq_length / 2, max: seq_length, mean, sigma: SIGMA }
    }

    /// These defaults with the keys that are set.
    pub(super) fn with(self, keys: &Drawn) -> Result<Self> {
        let min = keys.min_seq_len.unwrap_or(self.min);
        let max = keys.max_seq_len.unwrap_or(self.max);
        let mean = keys.mean_seq_len.unwrap_or(self.mean);
        let sigma = keys.lognormal_sigma.unwrap_or(self.sigma);
        if min > max {
            return Err(Error::setting("min_seq_len", min, format!("max_seq_len is {max}")));
        }
        if !mean.is_finite() || mean <= 0.0 {
            return Err(Error::setting("mean_seq_len", mean, "it must be above 0"));
        }
        if !(0.0..=100.0).contains(&sigma) {
            return Err(Error::setting("lognormal_sigma", sigma, "it must be from 0 to 100"));
        }
        Ok(Self { min, max, mean, sigma })
    }

    pub(super) fn draw(&self, seed: Seed) -> Vec<usize> {
        let mut random = seed.derive("mock lengths").random();
        // With the mean outside `exp`, a sigma of 0 gives exactly the mean.
        let mut draw = || self.mean * (self.sigma * (random.normal() - self.sigma / 2.0)).exp();
        (0..DRAWS).map(|_| (draw() as usize).clamp(self.min, self.max)).collect()
    }
}
