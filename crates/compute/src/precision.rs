use std::fmt;
use std::str::FromStr;

use emberloom_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// The type in which matrix products are computed. Weights and optimizer state are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Precision {
    /// The fastest that there are kernels for.
    #[default]
    Auto,
    /// 32-bit floats. On CUDA, Burn rounds the factors to TF32 for the tensor cores.
    F32,
    /// bfloat16. There are no kernels for it, so it is refused.
    Bf16,
}

impl Precision {
    /// What this choice comes to.
    pub fn resolve(self) -> Result<Self> {
        match self {
            Self::Auto | Self::F32 => Ok(Self::F32),
            Self::Bf16 => Err(Error::setting("the precision", self, "this version only has f32")),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
        })
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        emberloom_core::choose("the precision", name, [Self::Auto, Self::F32, Self::Bf16])
    }
}
