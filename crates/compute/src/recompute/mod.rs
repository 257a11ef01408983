//! Trades time for memory, by running parts of a model again in the backward pass.

mod limit;
mod tape;

use std::fmt;
use std::str::FromStr;

use emberloom_core::{Error, Result};
use serde::{Deserialize, Serialize};

pub use self::limit::ActivationLimit;
pub(crate) use self::tape::Tape;

/// Whether a model keeps only its blocks' inputs, and runs each block again in the backward pass.
///
/// That costs one more forward pass, about a third of the blocks' time, and changes no result beyond
/// rounding. It applies to models that ask [`StepContext::recomputes`](crate::StepContext::recomputes).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Recompute {
    /// In each micro-batch whose activations might not fit in nine tenths of the device's memory, beside
    /// all else. On the CPU, and outside the learner, that is from 4 GiB at the latest.
    #[default]
    Auto,
    /// In every micro-batch.
    Always,
    /// In none.
    Never,
}

impl fmt::Display for Recompute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Always => "always",
            Self::Never => "never",
        })
    }
}

impl FromStr for Recompute {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        emberloom_core::choose("recompute", name, [Self::Auto, Self::Always, Self::Never])
    }
}
