use emberloom_compute::{Precision, Recompute};
use emberloom_core::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize};

use crate::Schedule;

/// How long a run is. The learning rate's schedule is stretched over it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunLength {
    /// This many steps, or fewer if the sampler ends.
    Steps(u64),
    /// This many times the dataset's number of items. Only the last step is cut short.
    Epochs(u64),
    /// This much training time, over all restarts. Such a run cannot be repeated exactly.
    Minutes(f64),
}

/// How a [`Learner`](crate::Learner) runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunSettings {
    pub(crate) length: RunLength,
    pub(crate) schedule: Schedule,
    #[serde(deserialize_with = "limit")]
    pub(crate) max_grad_norm: Option<f64>,
    pub(crate) precision: Precision,
    pub(crate) recompute: Recompute,
    pub(crate) shard_optimizer: bool,
    pub(crate) auto_micro_batch: bool,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) eval_every: u64,
    pub(crate) save_every: u64,
    pub(crate) keep_checkpoints: usize,
    pub(crate) keep_best: bool,
    pub(crate) patience: Option<u64>,
    pub(crate) stop_after: Option<u64>,
    pub(crate) max_skipped_in_a_row: u64,
    pub(crate) time_breakdown: bool,
}

/// TOML has no null, so there `inf` stands for no limit.
fn limit<'de, D: Deserializer<'de>>(value: D) -> Result<Option<f64>, D::Error> {
    Ok(Option::deserialize(value)?.filter(|&limit| limit != f64::INFINITY))
}

/// One epoch.
impl Default for RunSettings {
    fn default() -> Self {
        Self::new(RunLength::Epochs(1))
    }
}

impl RunSettings {
    /// The defaults, for a run of `length`.
    pub fn new(length: RunLength) -> Self {
        Self {
            length,
            schedule: Schedule::default(),
            max_grad_norm: Some(1.0),
            precision: Precision::Auto,
            recompute: Recompute::Auto,
            shard_optimizer: false,
            auto_micro_batch: false,
            memory_limit: None,
            eval_every: 500,
            save_every: 500,
            keep_checkpoints: 2,
            keep_best: false,
            patience: None,
            stop_after: None,
            max_skipped_in_a_row: 10,
            time_breakdown: false,
        }
    }

    /// Sets the learning rate of each step. The default is [`Schedule::new`] with a peak of 1e-3.
    #[must_use]
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Scales the gradients down to this norm, taken over all of them together. The default is 1.
    ///
    /// `None` turns it off, as do `null` in JSON and `inf` in TOML.
    #[must_use]
    pub fn max_grad_norm(self, norm: impl Into<Option<f64>>) -> Self {
        Self { max_grad_norm: norm.into(), ..self }
    }

    /// Sets the type of the matrix products.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Sets when a model runs its blocks again in the backward pass, to save memory.
    #[must_use]
    pub fn recompute(self, recompute: Recompute) -> Self {
        Self { recompute, ..self }
    }

    /// Divides the optimizer's state among the ranks (ZeRO-1). The steps stay the same.
    #[must_use]
    pub fn shard_optimizer(self, shard_optimizer: bool) -> Self {
        Self { shard_optimizer, ..self }
    }

    /// Lowers the loader's micro-batch size until the run is expected to leave a fifth of
    /// the memory free, without recomputation if that can be. The steps stay the same.
    ///
    /// It needs the dataset's lengths and the objective's [`Footprint`](emberloom_compute::Footprint).
    #[must_use]
    pub fn auto_micro_batch(self, auto_micro_batch: bool) -> Self {
        Self { auto_micro_batch, ..self }
    }

    /// Sets the bytes that a rank may plan with. A run that is expected to need more is refused.
    ///
    /// The default is a GPU's memory, or the rank's share of its machine's.
    #[must_use]
    pub fn memory_limit(self, bytes: impl Into<Option<u64>>) -> Self {
        Self { memory_limit: bytes.into(), ..self }
    }

    /// Validates every so many steps and after the last, or never if 0. The default is 500.
    #[must_use]
    pub fn eval_every(self, steps: u64) -> Self {
        Self { eval_every: steps, ..self }
    }

    /// Saves every so many steps, and always when the run ends or stops. The default is 500, and 0
    /// saves only then.
    #[must_use]
    pub fn save_every(self, steps: u64) -> Self {
        Self { save_every: steps, ..self }
    }

    /// Keeps this many of the latest checkpoints. The default, and the least, is 2.
    #[must_use]
    pub fn keep_checkpoints(self, count: usize) -> Self {
        Self { keep_checkpoints: count, ..self }
    }

    /// Saves and stops after this step, and leaves the schedule as it is.
    #[must_use]
    pub fn stop_after(self, step: impl Into<Option<u64>>) -> Self {
        Self { stop_after: step.into(), ..self }
    }

    /// Saves whenever the validation loss is the lowest so far, and keeps that checkpoint beside the
    /// newest. A run that finishes then returns those weights.
    #[must_use]
    pub fn keep_best(self, keep_best: bool) -> Self {
        Self { keep_best, ..self }
    }

    /// Finishes the run early, once so many validations in a row have not lowered the loss.
    #[must_use]
    pub fn patience(self, validations: impl Into<Option<u64>>) -> Self {
        Self { patience: validations.into(), ..self }
    }

    /// The name of a setting that goes by the validation loss, if one is set.
    pub(crate) fn follower_of_validation(&self) -> Option<&'static str> {
        self.keep_best.then_some("keep_best").or(self.patience.map(|_| "patience"))
    }

    /// Fails when this many steps in a row were skipped. The default is 10.
    #[must_use]
    pub fn max_skipped_in_a_row(self, steps: u64) -> Self {
        Self { max_skipped_in_a_row: steps, ..self }
    }

    /// Adds a [`TimeBreakdown`](crate::TimeBreakdown) to each step's report. It changes no result.
    ///
    /// It slows a run on a GPU, which is then waited for around each phase and each kernel.
    #[must_use]
    pub fn time_breakdown(self, time_breakdown: bool) -> Self {
        Self { time_breakdown, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.length {
            RunLength::Steps(steps) => at_least("the number of steps", steps, 1)?,
            RunLength::Epochs(epochs) => at_least("the number of epochs", epochs, 1)?,
            RunLength::Minutes(minutes) => positive("the number of minutes", minutes)?,
        }
        self.schedule.check()?;
        self.max_grad_norm.map_or(Ok(()), |norm| positive("max_grad_norm", norm))?;
        at_least("keep_checkpoints", self.keep_checkpoints as u64, 2)?;
        if let (Some(name), 0) = (self.follower_of_validation(), self.eval_every) {
            return Err(Error::setting("eval_every", 0, format!("{name} needs validations")));
        }
        at_least("memory_limit", self.memory_limit.unwrap_or(1), 1)?;
        at_least("patience", self.patience.unwrap_or(1), 1)?;
        at_least("the step to stop after", self.stop_after.unwrap_or(1), 1)?;
        at_least("max_skipped_in_a_row", self.max_skipped_in_a_row, 1)
    }
}

fn at_least(name: &str, value: u64, least: u64) -> Result<()> {
    if value < least {
        Err(Error::setting(name, value, format!("it must be at least {least}")))
    } else {
        Ok(())
    }
}

fn positive(name: &str, value: f64) -> Result<()> {
    require(name, value, value > 0.0, "above 0")
}

pub(crate) fn not_negative(name: &str, value: f64) -> Result<()> {
    require(name, value, value >= 0.0, "0 or more")
}

pub(crate) fn below_one(name: &str, value: f64) -> Result<()> {
    require(name, value, (0.0..1.0).contains(&value), "from 0 and below 1")
}

/// Refuses a `value` that is not finite, or for which `holds` is false.
pub(crate) fn require(name: &str, value: f64, holds: bool, what: &str) -> Result<()> {
    if holds && value.is_finite() {
        return Ok(());
    }
    Err(Error::setting(name, value, format!("it must be a finite number, {what}")))
}
