use std::f64::consts::PI;
use std::fmt;
use std::str::FromStr;

use emberloom_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::settings::{not_negative, require};

/// The learning rate over a run: a linear warm-up to the peak, then a decay towards the floor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schedule {
    peak: f64,
    warmup: Warmup,
    decay: Decay,
    floor: f64,
    cooldown: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Warmup {
    Steps(u64),
    Fraction(f64),
}

/// What the learning rate does after the warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decay {
    /// Falls along half a cosine.
    #[default]
    Cosine,
    /// Falls in a straight line.
    Linear,
    /// Stays at the peak.
    Constant,
    /// Stays at the peak, then falls in a straight line over the [cooldown](Schedule::cooldown).
    #[serde(rename = "wsd")]
    WarmupStableDecay,
}

impl Default for Schedule {
    fn default() -> Self {
        Self::new(1e-3)
    }
}

impl Schedule {
    /// Warms up to `peak` over 5% of the run, then falls along a cosine to a tenth of it.
    pub fn new(peak: f64) -> Self {
        Self {
            peak,
            warmup: Warmup::Fraction(0.05),
            decay: Decay::Cosine,
            floor: 0.1,
            cooldown: 0.2,
        }
    }

    /// Sets the highest learning rate.
    #[must_use]
    pub fn peak(self, peak: f64) -> Self {
        Self { peak, ..self }
    }

    /// Warms up over this many steps.
    #[must_use]
    pub fn warmup_steps(self, steps: u64) -> Self {
        Self { warmup: Warmup::Steps(steps), ..self }
    }

    /// Warms up over this share of the run.
    #[must_use]
    pub fn warmup_fraction(self, fraction: f64) -> Self {
        Self { warmup: Warmup::Fraction(fraction), ..self }
    }

    /// Sets the shape after the warm-up.
    #[must_use]
    pub fn decay(self, decay: Decay) -> Self {
        Self { decay, ..self }
    }

    /// Sets where the decay ends, as a share of the peak.
    #[must_use]
    pub fn floor(self, fraction: f64) -> Self {
        Self { floor: fraction, ..self }
    }

    /// Sets the share of the run over which [`Decay::WarmupStableDecay`] falls. The default is 0.2.
    #[must_use]
    pub fn cooldown(self, fraction: f64) -> Self {
        Self { cooldown: fraction, ..self }
    }

    /// The learning rate of `step`, counted from 1, in a run of `steps`.
    ///
    /// The first step is above 0 and the last is above the floor, so that none is wasted.
    pub fn learning_rate(&self, step: u64, steps: u64) -> f64 {
        let (step, steps) = (step as f64, steps as f64);
        let warmup = match self.warmup {
            Warmup::Steps(steps) => steps as f64,
            Warmup::Fraction(fraction) => (fraction * steps).round(),
        };
        if step <= warmup {
            return self.peak * step / warmup.max(1.0);
        }
        let progress =
            |start: f64| ((step - 1.0 - start) / (steps - start).max(1.0)).clamp(0.0, 1.0);
        let fallen = match self.decay {
            Decay::Cosine => (1.0 - (PI * progress(warmup)).cos()) / 2.0,
            Decay::Linear => progress(warmup),
            Decay::Constant => 0.0,
            Decay::WarmupStableDecay => {
                progress(warmup.max(steps - (self.cooldown * steps).round()))
            }
        };
        self.peak * (1.0 - (1.0 - self.floor) * fallen)
    }

    pub(crate) fn check(&self) -> Result<()> {
        not_negative("the learning rate", self.peak)?;
        let share = |name, value| require(name, value, (0.0..=1.0).contains(&value), "from 0 to 1");
        if let Warmup::Fraction(fraction) = self.warmup {
            share("the warm-up's fraction", fraction)?;
        }
        share("the learning rate's floor", self.floor)?;
        share("the cooldown", self.cooldown)
    }
}

impl fmt::Display for Decay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cosine => "cosine",
            Self::Linear => "linear",
            Self::Constant => "constant",
            Self::WarmupStableDecay => "wsd",
        })
    }
}

impl FromStr for Decay {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        emberloom_core::choose(
            "the decay",
            name,
            [Self::Cosine, Self::Linear, Self::Constant, Self::WarmupStableDecay],
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(schedule: Schedule) -> Vec<f64> {
        (1..=6).map(|step| (schedule.learning_rate(step, 6) * 100.0).round() / 100.0).collect()
    }

    #[test]
    fn each_decay_has_its_shape() {
        let schedule = || Schedule::new(10.0).warmup_steps(2).floor(0.2).cooldown(0.34);
        assert_eq!(rates(schedule()), [5.0, 10.0, 10.0, 8.83, 6.0, 3.17]);
        assert_eq!(rates(schedule().decay(Decay::Linear)), [5.0, 10.0, 10.0, 8.0, 6.0, 4.0]);
        assert_eq!(rates(schedule().decay(Decay::Constant)), [5.0, 10.0, 10.0, 10.0, 10.0, 10.0]);
        assert_eq!(
            rates(schedule().decay(Decay::WarmupStableDecay)),
            [5.0, 10.0, 10.0, 10.0, 10.0, 6.0]
        );
    }

    #[test]
    fn a_warm_up_may_be_absent_or_longer_than_the_run() {
        assert_eq!(Schedule::new(2.0).learning_rate(1, 1), 2.0);
        assert_eq!(rates(Schedule::new(1.0).warmup_steps(10)), [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]);
    }
}
