use emberloom_core::check::at_least_one;
use emberloom_core::{Error, Result};

use super::Distribution;

/// The filter that applies first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    TopK,
    TopP,
}

/// How a token is drawn from the logits.
pub(crate) struct Choice {
    pub(crate) temperature: f64,
    pub(crate) top_k: Option<usize>,
    pub(crate) top_p: Option<f64>,
    pub(crate) vocab_size: Option<usize>,
}

impl Choice {
    pub(crate) fn check(&self) -> Result<()> {
        if !(0.0..f64::INFINITY).contains(&self.temperature) {
            return Err(Error::setting(
                "the temperature",
                self.temperature,
                "it must be 0 or more",
            ));
        }
        at_least_one("top-k", self.top_k.unwrap_or(1))?;
        at_least_one("the vocabulary size", self.vocab_size.unwrap_or(1))?;
        match self.top_p {
            Some(p) if !(p > 0.0 && p <= 1.0) => {
                Err(Error::setting("top-p", p, "it must be above 0, and at most 1"))
            }
            _ => Ok(()),
        }
    }

    /// What the temperature and the filters leave of the logits.
    pub(crate) fn distribution(&self, logits: &[f32], first: Filter) -> Result<Distribution> {
        let logits = &logits[..logits.len().min(self.vocab_size.unwrap_or(usize::MAX))];
        let mut distribution = Distribution::new(logits, self.temperature)?;
        let whole = distribution.total();
        if let Some(k) = self.top_k {
            distribution.keep_likeliest(k);
        }
        // Both filters keep a run of the likeliest tokens, so their order decides only what `p` is a
        // share of.
        if let Some(p) = self.top_p.filter(|&p| p < 1.0) {
            let total = if first == Filter::TopP { whole } else { distribution.total() };
            distribution.keep_weight(p * total);
        }
        Ok(distribution)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 evenly spread draws go to each token, whose probabilities are .2, .4, 0, .1, .3.
    fn counts(temperature: f64, top_k: Option<usize>, top_p: Option<f64>) -> [u32; 5] {
        let (choice, logits) = (
            Choice { temperature, top_k, top_p, vocab_size: None },
            [0.2f32, 0.4, 0.0, 0.1, 0.3].map(f32::ln),
        );
        let distribution = choice.distribution(&logits, Filter::TopK).unwrap();
        let mut counts = [0; 5];
        for draw in 0..1000 {
            counts[distribution.draw((f64::from(draw) + 0.5) / 1000.0) as usize] += 1;
        }
        counts
    }

    #[test]
    fn draws_follow_the_tempered_and_truncated_distribution() {
        assert_eq!(counts(1.0, None, None), [200, 400, 0, 100, 300]);
        assert_eq!(counts(0.5, None, None), [133, 534, 0, 33, 300]);
        assert_eq!(counts(0.0, None, None), [0, 1000, 0, 0, 0]);
        assert_eq!(counts(1.0, Some(2), None), [0, 571, 0, 0, 429]);
        assert_eq!(counts(1e9, Some(2), None), [0, 500, 0, 0, 500]);
        assert_eq!(counts(1.0, Some(9), Some(0.75)), [222, 445, 0, 0, 333]);
        assert_eq!(counts(1.0, Some(2), Some(0.5)), [0, 1000, 0, 0, 0]);
    }

    #[test]
    fn broken_logits_are_an_error() {
        for logits in [[0.0, f32::NAN], [0.0, f32::INFINITY], [f32::NEG_INFINITY; 2]] {
            let choice = Choice { temperature: 1.0, top_k: None, top_p: None, vocab_size: None };
            assert!(choice.distribution(&logits, Filter::TopK).is_err());
        }
    }
}
