use std::fmt;

use serde::{Deserialize, Serialize};

/// The size of a step or of a micro-batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Budget {
    /// At most this many real tokens. The dataset must give lengths.
    Tokens(usize),
    /// At most this many samples.
    Samples(usize),
}

impl Budget {
    pub(super) fn limit(self) -> usize {
        match self {
            Self::Tokens(limit) | Self::Samples(limit) => limit,
        }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tokens(limit) => write!(f, "{limit} tokens"),
            Self::Samples(limit) => write!(f, "{limit} samples"),
        }
    }
}
