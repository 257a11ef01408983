//! The content of `state.json`.

use emberloom_core::{Error, Result, Settings};
use serde::{Deserialize, Serialize};

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counters {
    /// The steps taken, skipped ones included.
    pub(crate) step: u64,
    /// The first sampler position that no step has consumed.
    pub(crate) cursor: u64,
    pub(crate) tokens: u64,
    pub(crate) skipped: u64,
    pub(crate) skipped_in_a_row: u64,
    /// The time since the first step began, less the time between a stop and a restart.
    pub(crate) seconds: f64,
    /// It is followed only if a setting goes by it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) best: Option<Best>,
}

impl Counters {
    /// Refuses counts that no run can have come to, and that its arithmetic relies on.
    pub(super) fn check(&self) -> Result<()> {
        const MOST: (&str, u64) = ("the most that can be counted on from", 1 << 62);
        let (step, skipped) = (("step", self.step), ("skipped", self.skipped));
        let best = self.best.map_or([0; 2], |best| [best.step, best.validations_since]);
        let limits = [
            (step, MOST),
            (("cursor", self.cursor), MOST),
            (("tokens", self.tokens), MOST),
            (skipped, step),
            (("skipped_in_a_row", self.skipped_in_a_row), skipped),
            (("best.step", best[0]), step),
            (("best.validations_since", best[1]), step),
        ];
        match limits.into_iter().find(|((_, count), (_, limit))| count > limit) {
            Some(((name, count), (other, limit))) => {
                Err(Error::data(format!("{name} is {count}, but {other} is {limit}")))
            }
            None if self.seconds < 0.0 => Err(Error::data(format!("seconds is {}", self.seconds))),
            None => Ok(()),
        }
    }
}

/// The lowest validation loss so far.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Best {
    pub(crate) step: u64,
    /// It is finite.
    pub(crate) loss: f64,
    pub(crate) validations_since: u64,
}

/// All that a checkpoint holds besides tensors.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) counters: Counters,
    /// What makes this the same run.
    pub(crate) fixed: Settings,
    /// What changes the results, but may be changed on the way.
    pub(crate) adjustable: Settings,
}
