//! The content of `state.json`.

use emberloom_core::Settings;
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
