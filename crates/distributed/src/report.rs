use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::TimeBreakdown;

/// One step of training. It is a line of `metrics.jsonl`, where what is not finite is `null`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    /// The step's number, from 1.
    pub step: u64,
    /// The summed loss divided by its weight.
    pub loss: f64,
    /// The norm of that loss's gradient, before clipping.
    pub grad_norm: f64,
    /// The learning rate.
    pub lr: f64,
    /// The real input tokens, or 0 if neither the dataset nor the collator gives lengths.
    pub tokens: u64,
    /// The number of samples.
    pub samples: u64,
    /// The time of the whole step, the wait for data included.
    pub seconds: f64,
    /// The time spent waiting for data.
    pub data_wait_seconds: f64,
    /// The model's operations in this step, over those that the devices could have done in its time.
    /// It takes lengths, the objective's [`Footprint`](emberloom_compute::Footprint) and a known peak.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_of_peak: Option<f64>,
    /// Of several ranks, the one whose forward and backward passes took the longest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowest_rank: Option<usize>,
    /// How much longer they took there than on average.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank_wait_seconds: Option<f64>,
    /// Where this rank's time went, if [that is asked for](crate::RunSettings::time_breakdown).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_breakdown: Option<TimeBreakdown>,
    /// Why the weights were left as they were, if they were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<SkipReason>,
    /// The objective's own metrics, each divided by the loss's weight.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
}

/// Why a step made no update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkipReason {
    /// The loss or a gradient was infinite or NaN.
    NotFinite,
    /// The loss had no weight.
    NoTargets,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFinite => "the loss or a gradient is not finite",
            Self::NoTargets => "no sample has a target to learn from",
        })
    }
}

/// One pass over the validation set. In `metrics.jsonl`, each key but `step` starts with `valid_`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ValidationReport {
    /// The step after which it was made.
    pub step: u64,
    /// The loss summed over every sample once, divided by its weight.
    #[serde(rename = "valid_loss")]
    pub loss: f64,
    /// The real input tokens.
    #[serde(rename = "valid_tokens")]
    pub tokens: u64,
    /// The number of samples.
    #[serde(rename = "valid_samples")]
    pub samples: u64,
    /// The objective's own metrics, each divided by the loss's weight.
    #[serde(rename = "valid_metrics", skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
}
