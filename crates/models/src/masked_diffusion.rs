use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use burn::Tensor;
use emberloom_compute::kernels::TargetWeight;
use emberloom_compute::{Footprint, LossSum, Objective, StepContext};
use emberloom_core::{Error, Result, Seed, Settings, TokenBatch, choose};
use serde::{Deserialize, Serialize};

use crate::{LanguageModel, Pass, Prediction};

/// A token's weight is up to one over the noise level, so the level keeps away from 0.
const LEVELS: RangeInclusive<f64> = 0.002..=0.998;

/// Masked diffusion: each sample draws a noise level `t`, each of its trained tokens is masked with
/// that probability, and the model learns what the masks hide.
///
/// Tokens that are not trained, such as a prompt, are never masked. The noise depends only on the
/// loader's seed and the sample's position, so validation meets the same noise every time. The model
/// must [predict](Prediction) masked tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MaskedDiffusion {
    mask_id: u32,
    #[serde(default)]
    weighting: Weighting,
}

/// How much a masked token with the cross-entropy `l` counts, and what the sum is divided by.
///
/// `p` is the probability `exp(-l)`, which is held constant in the gradient.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Weighting {
    /// `l / t`, over all tokens that could be masked. This is the negative evidence lower bound, so
    /// it bounds the model's nats per token from above.
    #[default]
    Elbo,
    /// `l + l p / t`, over the masked tokens, as in Open-dLLM.
    OpenDllm,
    /// `l (1 + p) / t`, over the masked tokens, as in Open-dLLM's first release.
    OpenDllmFirst,
}

impl MaskedDiffusion {
    /// The ELBO, with `mask_id` in place of each masked token.
    pub fn new(mask_id: u32) -> Self {
        Self { mask_id, weighting: Weighting::default() }
    }

    /// Sets the loss.
    #[must_use]
    pub fn weighting(self, weighting: Weighting) -> Self {
        Self { weighting, ..self }
    }

    /// The noise that the loss draws from one of `seeds("noise")` of a step: the level `t`, and
    /// without end whether each token is masked if it is trained.
    #[doc(hidden)]
    pub fn noise(seed: Seed) -> (f64, impl Iterator<Item = bool>) {
        let mut random = seed.random();
        let level = random.uniform().clamp(*LEVELS.start(), *LEVELS.end());
        (level, std::iter::repeat_with(move || random.uniform() < level))
    }

    fn corrupt(
        &self,
        batch: &TokenBatch,
        seeds: impl Iterator<Item = Seed>,
        shift: usize,
    ) -> Noisy {
        let (mut tokens, rows) = (batch.tokens().to_vec(), batch.spans().rows());
        let (mut targets, mut weights) = (vec![None; rows], vec![TargetWeight::new(0.0); rows]);
        let mut counted = vec![false; rows];
        for (sample, seed) in batch.spans().ranges().iter().zip(seeds) {
            let (level, masks) = Self::noise(seed);
            for (row, is_masked) in
                sample.clone().zip(masks).filter(|&(row, _)| batch.trained()[row])
            {
                // Under the shift, no output stands for a sample's first token.
                let output = row.checked_sub(shift).filter(|output| sample.contains(output));
                counted[row] = output.is_some() && (is_masked || self.weighting == Weighting::Elbo);
                if is_masked {
                    tokens[row] = self.mask_id;
                }
                if let Some(output) = output.filter(|_| is_masked) {
                    targets[output] = Some(batch.tokens()[row]);
                    weights[output] = self.weighting.at(level);
                }
            }
        }
        Noisy { tokens, targets, weights, counted }
    }
}

/// Each row's input, target and weight, and whether it counts in what the loss is divided by.
struct Noisy {
    tokens: Vec<u32>,
    targets: Vec<Option<u32>>,
    weights: Vec<TargetWeight>,
    counted: Vec<bool>,
}

impl<M: LanguageModel> Objective<M> for MaskedDiffusion {
    type Batch = TokenBatch;

    fn loss(&self, model: &M, batch: &TokenBatch, step: &StepContext) -> Result<LossSum> {
        if model.prediction() == Prediction::NextToken {
            let problem =
                "diffusion needs attention both ways; set `Prediction::Masked` on the model";
            return Err(Error::setting("what the model predicts", model.prediction(), problem));
        }
        let (seeds, samples) = (step.seeds("noise"), batch.spans().ranges().len());
        if seeds.len() != samples {
            let items = seeds.len();
            let message =
                format!("{items} items became {samples} samples, but noise is drawn by item");
            return Err(Error::data(message));
        }
        let batch = batch.rounded_up(step.row_multiple());
        let Noisy { tokens, targets, weights, counted } =
            self.corrupt(&batch, seeds, model.prediction().shift());
        if !counted.contains(&true) {
            return Ok(LossSum::new(Tensor::<1>::zeros([1], step.device()), 0.0));
        }
        let batch = batch.into_owned().with_inputs(tokens)?;
        let pass = Pass::of_step(model, step, &batch)?;
        let count = pass.own(&counted)?.iter().filter(|&&counts| counts).count();
        let mut pass = pass.reading(model, &targets);
        let (hidden, output) = (model.hidden(&mut pass)?, model.output_weight());
        let (targets, weights) = (pass.own(&targets)?, pass.own(&weights)?);
        let loss = pass.kernels().weighted_cross_entropy(hidden, output, &targets, &weights)?;
        Ok(LossSum::new(loss, count as f64))
    }

    fn max_length(&self, model: &M) -> Option<usize> {
        Some(model.max_length())
    }

    fn can_share_samples(&self) -> bool {
        true
    }

    fn footprint(&self, model: &M) -> Option<Footprint> {
        // The ELBO also counts the tokens that stay unmasked, which are half of all on average.
        let scored = if self.weighting == Weighting::Elbo { 0.5 } else { 1.0 };
        Some(model.footprint()?.scored(scored))
    }

    fn settings(&self, model: &M) -> Settings {
        model.settings().with("objective", "masked_diffusion").with("diffusion", self)
    }
}

impl Weighting {
    fn at(self, level: f64) -> TargetWeight {
        let inverse = level.recip() as f32;
        match self {
            Self::Elbo => TargetWeight::new(inverse),
            Self::OpenDllm => TargetWeight::new(1.0).path(inverse),
            Self::OpenDllmFirst => TargetWeight::new(inverse).path(inverse),
        }
    }
}

impl FromStr for Weighting {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("the weighting", name, [Self::Elbo, Self::OpenDllm, Self::OpenDllmFirst])
    }
}

impl fmt::Display for Weighting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Elbo => "elbo",
            Self::OpenDllm => "open_dllm",
            Self::OpenDllmFirst => "open_dllm_first",
        })
    }
}
