use std::fmt;

use emberloom_compute::kernels::Visibility;
use serde::{Deserialize, Serialize};

/// Which token the output at a position stands for.
///
/// It is a part of the model, and of its export, so that training and decoding cannot disagree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Prediction {
    /// The next token, from those before it. Attention is causal.
    #[default]
    NextToken,
    /// The token that a mask hides at this position, from the whole sample.
    Masked,
    /// The token that a mask hides at the next position, from the whole sample. This is Open-dLLM's
    /// shift by one, which keeps what a causal model has learnt.
    MaskedShifted,
}

impl Prediction {
    /// Which tokens of its sample a token attends to.
    pub fn visibility(self) -> Visibility {
        if self == Self::NextToken { Visibility::Causal } else { Visibility::Bidirectional }
    }

    /// How many positions after an output the token lies that it stands for.
    pub fn shift(self) -> usize {
        usize::from(self != Self::Masked)
    }
}

impl fmt::Display for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NextToken => "the next token",
            Self::Masked => "masked tokens",
            Self::MaskedShifted => "masked tokens, shifted by one",
        })
    }
}
