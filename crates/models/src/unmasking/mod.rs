mod blanks;
mod guesser;
mod order;
mod sequence;
mod step;

use emberloom_compute::Precision;
use emberloom_core::check::at_least_one;
use emberloom_core::{Error, Result, Seed};
use serde::{Deserialize, Serialize};

pub use self::blanks::Blanks;
use self::guesser::Guesser;
pub use self::order::UnmaskingOrder;
use self::sequence::Sequence;
pub use self::step::UnmaskingStep;
use crate::generation::Choice;
use crate::{LanguageModel, Prediction};

/// About how many tokens one pass reads, unless a batch size is set.
const BATCH_TOKENS: usize = 1 << 13;

/// Fills [`Blanks`] with a masked diffusion model, in batches.
///
/// The blanks start as masks, and each step reveals some of them. The mask token is never drawn,
/// and the tokens around the blanks never change. Each sequence has its own stream of random
/// numbers, keyed by the seed and its place in the list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unmasking {
    mask_id: u32,
    #[serde(default)]
    order: UnmaskingOrder,
    steps: Option<usize>,
    #[serde(default)]
    temperature: f64,
    top_p: Option<f64>,
    top_k: Option<usize>,
    #[serde(default)]
    order_temperature: f64,
    #[serde(default = "default_epsilon")]
    epsilon: f64,
    #[serde(default)]
    seed: u64,
    batch_size: Option<usize>,
    vocab_size: Option<usize>,
    precision: Option<Precision>,
}

fn default_epsilon() -> f64 {
    1e-3
}

impl Unmasking {
    /// Takes the likeliest tokens, first where the entropy is least.
    pub fn new(mask_id: u32) -> Self {
        Self {
            mask_id,
            order: UnmaskingOrder::default(),
            steps: None,
            temperature: 0.0,
            top_p: None,
            top_k: None,
            order_temperature: 0.0,
            epsilon: default_epsilon(),
            seed: 0,
            batch_size: None,
            vocab_size: None,
            precision: None,
        }
    }

    /// Sets which masks a step reveals. The default is [`UnmaskingOrder::Entropy`].
    #[must_use]
    pub fn order(self, order: UnmaskingOrder) -> Self {
        Self { order, ..self }
    }

    /// Sets the number of steps. By default a sequence takes one for each blank, up to 512.
    #[must_use]
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// Divides the logits by this. The default, 0, always takes the likeliest token, and judges
    /// confidence by the undivided logits.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature, ..self }
    }

    /// Draws only from the fewest tokens whose probabilities add up to `p`.
    #[must_use]
    pub fn top_p(self, p: f64) -> Self {
        Self { top_p: Some(p), ..self }
    }

    /// Draws only from the `k` likeliest tokens. It applies after `top_p`.
    #[must_use]
    pub fn top_k(self, k: usize) -> Self {
        Self { top_k: Some(k), ..self }
    }

    /// Ranks the masks by their confidence divided by this, plus Gumbel noise: Open-dLLM's
    /// `alg_temp`. The default, 0, adds no noise. `Origin` and `P2` do not use it.
    #[must_use]
    pub fn order_temperature(self, order_temperature: f64) -> Self {
        Self { order_temperature, ..self }
    }

    /// Sets the time at which the schedule ends, having started at 1. The default is 0.001. `P2`
    /// does not use it.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Sets the seed. The default is 0.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets how many sequences run at once. By default, as many as make about 8,192 tokens.
    #[must_use]
    pub fn batch_size(self, size: usize) -> Self {
        Self { batch_size: Some(size), ..self }
    }

    /// Never draws an id from `size` on. Embeddings are often padded beyond the tokenizer's ids.
    #[must_use]
    pub fn vocab_size(self, size: usize) -> Self {
        Self { vocab_size: Some(size), ..self }
    }

    /// Sets the precision of the model's blocks. The default is f32.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// The new tokens of each of `blanks`: one for every blank.
    pub fn fill<M: LanguageModel>(&self, model: &M, blanks: &[Blanks]) -> Result<Vec<Vec<u32>>> {
        self.fill_watching(model, blanks, |_| Ok(()))
    }

    /// Like [`fill`](Self::fill), but shows `watch` each sequence after each of its steps. An error
    /// from `watch` ends the decoding.
    pub fn fill_watching<M: LanguageModel>(
        &self,
        model: &M,
        blanks: &[Blanks],
        mut watch: impl FnMut(&UnmaskingStep<'_>) -> Result<()>,
    ) -> Result<Vec<Vec<u32>>> {
        self.check()?;
        self.check_model(model, blanks)?;
        let longest = blanks.iter().map(Blanks::length).fold(1, usize::max);
        let batch_size = self.batch_size.unwrap_or(BATCH_TOKENS.div_ceil(longest));
        let (guesser, seed) =
            (Guesser::new(self, model)?, Seed::new(self.seed).derive("unmasking"));

        let mut sequences = blanks.iter().enumerate().map(|(index, blanks)| {
            Sequence::new(self, blanks, index, seed.at(index as u64).random())
        });
        let mut results = Vec::with_capacity(blanks.len());
        while results.len() < blanks.len() {
            let mut batch: Vec<_> = sequences.by_ref().take(batch_size).collect();
            while batch.iter().any(Sequence::is_open) {
                let mut open: Vec<_> = batch.iter_mut().filter(|one| one.is_open()).collect();
                let plans: Vec<_> = open.iter_mut().map(|sequence| sequence.plan()).collect();
                let mut guesses = guesser.guesses(&open, &plans)?.into_iter();
                for (sequence, plan) in open.into_iter().zip(&plans) {
                    watch(&sequence.advance(plan, &mut guesses))?;
                }
            }
            results.extend(batch.into_iter().map(Sequence::into_tokens));
        }
        Ok(results)
    }

    fn choice(&self) -> Choice {
        let Self { temperature, top_k, top_p, vocab_size, .. } = *self;
        Choice { temperature, top_k, top_p, vocab_size }
    }

    fn check(&self) -> Result<()> {
        self.choice().check()?;
        at_least_one("the number of unmasking steps", self.steps.unwrap_or(1))?;
        at_least_one("the batch size", self.batch_size.unwrap_or(1))?;
        if !(0.0..f64::INFINITY).contains(&self.order_temperature) {
            let problem = "it must be 0 or more";
            return Err(Error::setting("the order temperature", self.order_temperature, problem));
        }
        if !(0.0..1.0).contains(&self.epsilon) {
            return Err(Error::setting(
                "epsilon",
                self.epsilon,
                "it must be 0 or more, and below 1",
            ));
        }
        Ok(())
    }

    fn check_model(&self, model: &impl LanguageModel, blanks: &[Blanks]) -> Result<()> {
        if model.prediction() == Prediction::NextToken {
            let problem =
                "`Unmasking` needs masked tokens; decode a causal model with `Generation`";
            return Err(Error::setting("the model's prediction", model.prediction(), problem));
        }
        let [vocabulary, _] = model.output_weight().dims();
        if self.mask_id as usize >= vocabulary {
            let problem = format!("the model has only {vocabulary} tokens");
            return Err(Error::setting("the mask id", self.mask_id, problem));
        }
        if self.mask_id == 0 && (vocabulary == 1 || self.vocab_size == Some(1)) {
            return Err(Error::setting("the vocabulary size", 1, "that leaves only the mask"));
        }
        let max_length = model.max_length();
        if let Some(index) = blanks.iter().position(|blanks| blanks.length() > max_length) {
            return Err(Error::setting(
                &format!("the length of sequence {index}, with its blanks,"),
                blanks[index].length(),
                format!(
                    "the model reads at most {max_length} tokens; use less text or fewer blanks"
                ),
            ));
        }
        Ok(())
    }
}
