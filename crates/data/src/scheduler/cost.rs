use emberloom_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// What a sample costs each rank that shares it, in any unit.
///
/// For `n` tokens on `k` ranks, it is `(tokens n + attention n^2 + communication n (k - 1)) / k`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CostModel {
    tokens: f64,
    attention: f64,
    communication: f64,
}

/// Attention alone. The capacity already keeps the ranks' token counts close when packs are full.
impl Default for CostModel {
    fn default() -> Self {
        Self { tokens: 0.0, attention: 1.0, communication: 0.0 }
    }
}

impl CostModel {
    /// The arithmetic of a causal transformer with an MLP of 4 times its `width`.
    ///
    /// A layer takes `12 width^2` multiplications for each token, and `width n^2` for attention.
    pub fn transformer(width: usize) -> Self {
        Self::default().tokens(12.0 * width as f64)
    }

    /// Sets the cost of a token.
    #[must_use]
    pub fn tokens(self, tokens: f64) -> Self {
        Self { tokens, ..self }
    }

    /// Sets the cost of a pair of tokens.
    #[must_use]
    pub fn attention(self, attention: f64) -> Self {
        Self { attention, ..self }
    }

    /// Sets the cost of receiving another rank's token.
    #[must_use]
    pub fn communication(self, communication: f64) -> Self {
        Self { communication, ..self }
    }

    /// The cost, to each of `ranks`, of a sample of `length` tokens.
    pub fn per_rank(&self, length: usize, ranks: usize) -> f64 {
        let (n, k) = (length as f64, ranks as f64);
        n * (self.tokens + self.attention * n + self.communication * (k - 1.0)) / k
    }

    pub(super) fn check(&self) -> Result<()> {
        let terms = [
            ("a token", self.tokens),
            ("attention", self.attention),
            ("communication", self.communication),
        ];
        match terms.into_iter().find(|(_, cost)| !(0.0..1e100).contains(cost)) {
            Some((name, cost)) => Err(Error::setting(
                &format!("the cost of {name}"),
                cost,
                "it must be finite, and 0 or more",
            )),
            None => Ok(()),
        }
    }
}
