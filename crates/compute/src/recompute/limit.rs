use serde::{Deserialize, Serialize};

use super::Recompute;

/// The most bytes of activations that [`Recompute::Auto`] keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ActivationLimit(pub u64);

impl ActivationLimit {
    /// Whether `recompute` applies to a pass that would keep so many bytes.
    pub fn recomputes(self, recompute: Recompute, activation_bytes: usize) -> bool {
        match recompute {
            Recompute::Auto => activation_bytes as u64 > self.0,
            Recompute::Always => true,
            Recompute::Never => false,
        }
    }
}

impl Default for ActivationLimit {
    fn default() -> Self {
        Self(4 << 30)
    }
}
