use emberloom_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// How the next token is drawn from the logits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Choice {
    pub(super) temperature: f64,
    pub(super) top_k: Option<usize>,
    pub(super) top_p: Option<f64>,
}

impl Default for Choice {
    fn default() -> Self {
        Self { temperature: 1.0, top_k: None, top_p: None }
    }
}

impl Choice {
    pub(super) fn check(&self) -> Result<()> {
        if !(0.0..f64::INFINITY).contains(&self.temperature) {
            return Err(Error::setting(
                "the temperature",
                self.temperature,
                "it must be 0 or more",
            ));
        }
        if self.top_k == Some(0) {
            return Err(Error::setting("top-k", 0, "it must be at least 1"));
        }
        match self.top_p {
            Some(p) if !(p > 0.0 && p <= 1.0) => {
                Err(Error::setting("top-p", p, "it must be above 0, and at most 1"))
            }
            _ => Ok(()),
        }
    }

    /// The token that a `uniform` number in `[0, 1)` stands for. Among equals, lower ids rank first.
    pub(super) fn draw(&self, logits: &[f32], uniform: f64) -> Result<u32> {
        let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        if !largest.is_finite() || logits.iter().any(|logit| logit.is_nan()) {
            return Err(Error::data(
                "the model's logits are not finite; its training may have diverged",
            ));
        }
        let weight = |&logit: &f32| match f64::from(logit - largest) {
            0.0 => 1.0,
            gap => (gap / self.temperature).exp(),
        };
        let mut tokens: Vec<(u32, f64)> =
            (0..).zip(logits.iter().map(weight)).filter(|token| token.1 > 0.0).collect();

        let likelier = |a: &(u32, f64), b: &(u32, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        let top_k = if self.temperature == 0.0 { Some(1) } else { self.top_k };
        if let Some(k) = top_k.filter(|&k| k < tokens.len()) {
            tokens.select_nth_unstable_by(k, likelier);
            tokens.truncate(k);
        }
        if top_k.is_some() || self.top_p.is_some() {
            tokens.sort_unstable_by(likelier);
        }
        if let Some(p) = self.top_p {
            tokens.truncate(reach(&tokens, p) + 1);
        }
        Ok(tokens[reach(&tokens, uniform)].0)
    }
}

/// The first token at which the running total of weights reaches `share` of the whole.
fn reach(tokens: &[(u32, f64)], share: f64) -> usize {
    let mut left = share * tokens.iter().map(|token| token.1).sum::<f64>();
    let reached = tokens.iter().position(|token| {
        left -= token.1;
        left <= 0.0
    });
    reached.unwrap_or(tokens.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 evenly spread draws go to each token, whose probabilities are .2, .4, 0, .1, .3.
    fn counts(temperature: f64, top_k: Option<usize>, top_p: Option<f64>) -> [u32; 5] {
        let (choice, logits) =
            (Choice { temperature, top_k, top_p }, [0.2f32, 0.4, 0.0, 0.1, 0.3].map(f32::ln));
        let mut counts = [0; 5];
        for draw in 0..1000 {
            counts[choice.draw(&logits, (f64::from(draw) + 0.5) / 1000.0).unwrap() as usize] += 1;
        }
        counts
    }

    #[test]
    fn draws_follow_the_tempered_and_truncated_distribution() {
        assert_eq!(counts(1.0, None, None), [200, 400, 0, 100, 300]);
        assert_eq!(counts(0.5, None, None), [133, 534, 0, 33, 300]);
        assert_eq!(counts(0.0, None, None), [0, 1000, 0, 0, 0]);
        assert_eq!(counts(1.0, Some(2), None), [0, 571, 0, 0, 429]);
        assert_eq!(counts(1.0, Some(9), Some(0.75)), [222, 444, 0, 0, 334]);
        assert_eq!(counts(1.0, Some(2), Some(0.5)), [0, 1000, 0, 0, 0]);
    }

    #[test]
    fn broken_logits_are_an_error() {
        for logits in [[0.0, f32::NAN], [0.0, f32::INFINITY], [f32::NEG_INFINITY; 2]] {
            assert!(Choice::default().draw(&logits, 0.5).is_err());
        }
    }
}
