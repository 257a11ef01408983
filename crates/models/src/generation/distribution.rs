use std::cmp::Ordering;

use emberloom_core::{Error, Result};

/// The tokens that may be drawn at one position. Among equals, lower ids rank first.
pub(crate) struct Distribution {
    /// Never empty.
    tokens: Vec<Token>,
    /// The sum of their weights.
    total: f64,
    is_greedy: bool,
}

/// A token, weighed against the likeliest, whose weight is 1.
#[derive(Clone, Copy)]
pub(crate) struct Token {
    pub(crate) id: u32,
    /// Kept so that the entropy takes no logarithm for each token.
    log_weight: f32,
    weight: f64,
}

impl Distribution {
    /// At temperature 0 it has the model's own probabilities, but always gives the likeliest token.
    pub(super) fn new(logits: &[f32], temperature: f64) -> Result<Self> {
        let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        if !largest.is_finite() || logits.iter().any(|logit| logit.is_nan()) {
            return Err(Error::data(
                "the model's logits are not finite; its training may have diverged",
            ));
        }
        let is_greedy = temperature == 0.0;
        let temperature = if is_greedy { 1.0 } else { temperature };
        let weigh = |(&logit, id): (&f32, u32)| {
            let log_weight = f64::from(logit - largest) / temperature;
            Token { id, log_weight: log_weight as f32, weight: log_weight.exp() }
        };
        let mut tokens: Vec<_> = logits.iter().zip(0..u32::MAX).map(weigh).collect();
        tokens.retain(|token| token.weight > 0.0);
        Ok(Self { total: sum(&tokens), tokens, is_greedy })
    }

    pub(super) fn total(&self) -> f64 {
        self.total
    }

    pub(super) fn keep_likeliest(&mut self, count: usize) {
        let count = sort_likeliest(&mut self.tokens, count).len();
        self.truncate(count);
    }

    /// Keeps the fewest tokens whose weights add up to `weight`.
    pub(super) fn keep_weight(&mut self, mut weight: f64) {
        // A few tokens usually hold most of the weight, so the rest are sorted only when needed.
        let mut sorted = 0;
        while sorted < self.tokens.len() {
            let next = sort_likeliest(&mut self.tokens[sorted..], 64 + 8 * sorted);
            if let Some(last) = reach(next, &mut weight) {
                return self.truncate(sorted + last + 1);
            }
            sorted += next.len();
        }
    }

    fn truncate(&mut self, count: usize) {
        self.tokens.truncate(count);
        self.total = sum(&self.tokens);
    }

    /// The token that a `uniform` number in `[0, 1)` stands for.
    pub(crate) fn draw(&self, uniform: f64) -> Token {
        let drawn = if self.is_greedy {
            self.tokens.iter().copied().min_by(likelier)
        } else {
            reach(&self.tokens, &mut (uniform * self.total)).map(|at| self.tokens[at])
        };
        drawn.unwrap_or(self.tokens[self.tokens.len() - 1])
    }

    pub(crate) fn probability(&self, token: Token) -> f64 {
        token.weight / self.total
    }

    /// The highest probability, less the second highest.
    pub(crate) fn margin(&self) -> f64 {
        let (first, second) = self.tokens.iter().fold((0.0, 0.0), |(first, second), token| {
            (token.weight.max(first), token.weight.min(first).max(second))
        });
        (first - second) / self.total
    }

    /// In nats.
    pub(crate) fn entropy(&self) -> f64 {
        let terms = self.tokens.iter().map(|token| token.weight * f64::from(token.log_weight));
        self.total.ln() - terms.sum::<f64>() / self.total
    }
}

fn sum(tokens: &[Token]) -> f64 {
    tokens.iter().map(|token| token.weight).sum()
}

fn likelier(a: &Token, b: &Token) -> Ordering {
    b.weight.total_cmp(&a.weight).then(a.id.cmp(&b.id))
}

/// Moves up to `count` of the likeliest tokens to the front, in order, and gives them.
fn sort_likeliest(tokens: &mut [Token], count: usize) -> &[Token] {
    let front = if count < tokens.len() {
        tokens.select_nth_unstable_by(count, likelier).0
    } else {
        tokens
    };
    front.sort_unstable_by(likelier);
    front
}

/// Takes weights from `left` up to the token that uses it up.
fn reach(tokens: &[Token], left: &mut f64) -> Option<usize> {
    tokens.iter().position(|token| {
        *left -= token.weight;
        *left <= 0.0
    })
}
