use std::fmt;
use std::str::FromStr;

use emberloom_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// Which masks a step of [`Unmasking`](crate::Unmasking) reveals. The names are Open-dLLM's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UnmaskingOrder {
    /// Each mask by chance, whatever the model thinks of it.
    Origin,
    /// Those whose drawn token is likeliest.
    MaskgitPlus,
    /// Those whose likeliest token is furthest ahead of the second.
    TopkMargin,
    /// Those whose distribution has the least entropy.
    #[default]
    Entropy,
    /// Draws at every blank, and masks those whose draw is least likely, even if they were revealed.
    P2,
}

impl fmt::Display for UnmaskingOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Origin => "origin",
            Self::MaskgitPlus => "maskgit_plus",
            Self::TopkMargin => "topk_margin",
            Self::Entropy => "entropy",
            Self::P2 => "p2",
        })
    }
}

impl FromStr for UnmaskingOrder {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let orders = [Self::Origin, Self::MaskgitPlus, Self::TopkMargin, Self::Entropy, Self::P2];
        emberloom_core::choose("the unmasking order", name, orders)
    }
}
