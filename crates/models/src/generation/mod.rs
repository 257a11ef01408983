mod choice;
mod distribution;

use emberloom_compute::Precision;
use emberloom_core::check::at_least_one;
use emberloom_core::{Error, Random, Result, Seed};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use self::choice::{Choice, Filter};
pub(crate) use self::distribution::Distribution;
use crate::decoder::Decoder;
use crate::pass::Caches;
use crate::{LanguageModel, Pass, Prediction};

/// The tokens that one batch's caches hold, unless a batch size is set.
const CACHED_TOKENS: usize = 1 << 14;
/// About how many tokens of the prompts are read in one pass.
const PREFILL_ROWS: usize = 256;

/// Continues prompts, in batches and with a key-value cache.
///
/// Each prompt has its own stream of random numbers, keyed by the seed and its place in the list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Generation {
    max_new_tokens: Option<usize>,
    end_ids: Vec<u32>,
    temperature: f64,
    top_k: Option<usize>,
    top_p: Option<f64>,
    vocab_size: Option<usize>,
    seed: u64,
    batch_size: Option<usize>,
    precision: Option<Precision>,
}

impl Default for Generation {
    fn default() -> Self {
        Self {
            max_new_tokens: None,
            end_ids: Vec::new(),
            temperature: 1.0,
            top_k: None,
            top_p: None,
            vocab_size: None,
            seed: 0,
            batch_size: None,
            precision: None,
        }
    }
}

impl Generation {
    /// Samples from the model's own distribution, up to its maximum length.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops after this many tokens, if the model's maximum length is not reached first.
    #[must_use]
    pub fn max_new_tokens(self, count: usize) -> Self {
        Self { max_new_tokens: Some(count), ..self }
    }

    /// Stops after this token.
    #[must_use]
    pub fn end_id(self, id: u32) -> Self {
        self.end_ids([id])
    }

    /// Stops after any of these tokens, in place of those that were set before.
    #[must_use]
    pub fn end_ids(self, ids: impl IntoIterator<Item = u32>) -> Self {
        Self { end_ids: ids.into_iter().collect(), ..self }
    }

    /// Never draws an id from `size` on. Embeddings are often padded beyond the tokenizer's ids.
    #[must_use]
    pub fn vocab_size(self, size: usize) -> Self {
        Self { vocab_size: Some(size), ..self }
    }

    /// Divides the logits by this. The default is 1, and 0 always takes the likeliest token.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature, ..self }
    }

    /// Draws only from the `k` likeliest tokens.
    #[must_use]
    pub fn top_k(self, k: usize) -> Self {
        Self { top_k: Some(k), ..self }
    }

    /// Draws only from the fewest tokens whose probabilities add up to `p`. It applies after `top_k`.
    #[must_use]
    pub fn top_p(self, p: f64) -> Self {
        Self { top_p: Some(p), ..self }
    }

    /// Sets the seed. The default is 0.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets how many prompts run at once. By default, as many as fit in a cache of 16,384 tokens.
    #[must_use]
    pub fn batch_size(self, size: usize) -> Self {
        Self { batch_size: Some(size), ..self }
    }

    /// Sets the precision of the model's blocks. The default is f32.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    fn choice(&self) -> Choice {
        let Self { temperature, top_k, top_p, vocab_size, .. } = *self;
        Choice { temperature, top_k, top_p, vocab_size }
    }

    /// The new tokens of each prompt. They end with an end token unless a limit came first.
    pub fn generate<M: LanguageModel>(
        &self,
        model: &M,
        prompts: &[impl AsRef<[u32]>],
    ) -> Result<Vec<Vec<u32>>> {
        if model.prediction() != Prediction::NextToken {
            let problem = "`Generation` needs the next token; decode this model with `Unmasking`";
            return Err(Error::setting("the model's prediction", model.prediction(), problem));
        }
        self.choice().check()?;
        let (decoder, seed) =
            (Decoder::new(model, self.precision)?, Seed::new(self.seed).derive("generation"));
        let limit = |(index, prompt): (usize, &[u32])| {
            if prompt.is_empty() || prompt.len() > model.max_length() {
                let problem = format!(
                    "it must be from 1 to the model's maximum length, {}",
                    model.max_length()
                );
                return Err(Error::setting(
                    &format!("the length of prompt {index}"),
                    prompt.len(),
                    problem,
                ));
            }
            Ok(model
                .max_length()
                .min(prompt.len().saturating_add(self.max_new_tokens.unwrap_or(usize::MAX))))
        };
        let limits =
            prompts.iter().map(AsRef::as_ref).enumerate().map(limit).collect::<Result<Vec<_>>>()?;
        let longest = limits.iter().copied().max().unwrap_or(1);
        let batch_size = self.batch_size.unwrap_or(CACHED_TOKENS.div_ceil(longest));
        at_least_one("the batch size", batch_size)?;

        let mut sequences =
            prompts.iter().zip(limits).zip(0..).map(|((prompt, limit), index)| Sequence {
                tokens: prompt.as_ref().to_vec(),
                prompt_len: prompt.as_ref().len(),
                cached: 0,
                limit,
                random: seed.at(index).random(),
            });
        let mut results = Vec::with_capacity(prompts.len());
        while results.len() < prompts.len() {
            let mut batch: Vec<_> = sequences.by_ref().take(batch_size).collect();
            let capacity = batch.iter().map(|sequence| sequence.limit).max().unwrap_or(0);
            let mut caches = Caches::new(batch.len(), capacity);
            while batch.iter().any(Sequence::is_open) {
                self.advance(&decoder, &mut batch, &mut caches)?;
            }
            results.extend(
                batch
                    .into_iter()
                    .map(|mut sequence| sequence.tokens.split_off(sequence.prompt_len)),
            );
        }
        Ok(results)
    }

    /// Shows the model some unread tokens of each open sequence, and extends those that are read through.
    fn advance(
        &self,
        decoder: &Decoder<impl LanguageModel>,
        batch: &mut [Sequence],
        caches: &mut Caches,
    ) -> Result<()> {
        let share =
            PREFILL_ROWS.div_ceil(batch.iter().filter(|sequence| sequence.is_open()).count());
        let (mut tokens, mut positions, mut owners) = (Vec::new(), Vec::new(), Vec::new());
        let (mut ready, mut last_rows) = (Vec::new(), Vec::new());
        for (index, sequence) in
            batch.iter_mut().enumerate().filter(|(_, sequence)| sequence.is_open())
        {
            let unread = sequence.cached..sequence.tokens.len().min(sequence.cached + share);
            tokens.extend_from_slice(&sequence.tokens[unread.clone()]);
            positions.extend(unread.start as u32..unread.end as u32);
            owners.resize(tokens.len(), index);
            sequence.cached = unread.end;
            if sequence.cached == sequence.tokens.len() {
                last_rows.push(tokens.len() as u32 - 1);
                ready.push(sequence);
            }
        }

        let hidden = decoder.model.hidden(&mut Pass::cached(
            &decoder.kernels,
            &tokens,
            &positions,
            &owners,
            caches,
        ))?;
        if ready.is_empty() {
            return Ok(());
        }
        let logits = decoder.logits(hidden, &last_rows)?;
        logits.par_chunks(logits.len() / ready.len()).zip(ready).try_for_each(
            |(logits, sequence)| {
                let distribution = self.choice().distribution(logits, Filter::TopK)?;
                let id = distribution.draw(sequence.random.uniform());
                sequence.tokens.push(id);
                if self.end_ids.contains(&id) {
                    sequence.limit = sequence.tokens.len();
                }
                Ok(())
            },
        )
    }
}

struct Sequence {
    tokens: Vec<u32>,
    prompt_len: usize,
    /// How many of the tokens the model has read.
    cached: usize,
    /// The number of tokens at which it ends.
    limit: usize,
    random: Random,
}

impl Sequence {
    fn is_open(&self) -> bool {
        self.tokens.len() < self.limit
    }
}
