//! The models that are trained, and their mock data. The PyTorch baseline reads the same file.

use std::cell::Cell;
use std::iter::zip;
use std::rc::Rc;

use clap::ValueEnum;
use emberloom::burn::tensor::Device;
use emberloom::mock::MockDataset;
use emberloom::prelude::*;
use emberloom::{HfModel, Precision, Prediction, TokenBatch};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Size {
    /// A GPT-2 of 4 x 256 on short samples, and Qwen2.5-0.5B on samples of 4,096 tokens
    Full,
    /// Small enough for a GPU that is emulated on the CPU
    Tiny,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Workload {
    pub(crate) name: String,
    family: Family,
    vocabulary: usize,
    layers: usize,
    width: usize,
    heads: usize,
    key_value_heads: usize,
    mlp_width: usize,
    lengths: Lengths,
    /// On each rank.
    pub(crate) tokens_per_step: usize,
    pub(crate) warmup_steps: u64,
    pub(crate) steps: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Family {
    /// It predicts the next token.
    Gpt2,
    /// It is trained by masked diffusion.
    Qwen2,
}

/// A clipped lognormal distribution.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Lengths {
    min: usize,
    max: usize,
    mean: f64,
    sigma: f64,
}

impl Workload {
    pub(crate) fn all(size: Size) -> Vec<Self> {
        #[derive(Deserialize)]
        struct Sizes {
            full: Vec<Workload>,
            tiny: Vec<Workload>,
        }
        let Sizes { full, tiny } =
            serde_json::from_str(include_str!("workloads.json")).expect("the file is well formed");
        if size == Size::Full { full } else { tiny }
    }

    pub(crate) fn model(&self, device: &Device) -> Result<HfModel> {
        let Self { vocabulary, layers, width, heads, lengths, .. } = *self;
        Ok(match self.family {
            Family::Gpt2 => {
                let config = Gpt2Config::new(vocabulary, lengths.max);
                config.layers(layers).width(width).heads(heads).init(0, device)?.into()
            }
            Family::Qwen2 => {
                let config =
                    LlamaConfig::qwen2(vocabulary, lengths.max).layers(layers).width(width);
                let config = config.heads(heads).key_value_heads(self.key_value_heads);
                let config = config.mlp_width(self.mlp_width).prediction(Prediction::Masked);
                config.init(0, device)?.into()
            }
        })
    }

    pub(crate) fn loader(&self, ranks: usize) -> Result<Loader<MockDataset, PackingCollator>> {
        let Lengths { min, max, mean, sigma } = self.lengths;
        let config = json!({
            "mode": "distribution",
            "min_seq_len": min,
            "max_seq_len": max,
            "mean_seq_len": mean,
            "lognormal_sigma": sigma,
        });
        let config = serde_json::from_value(config).map_err(Error::other)?;
        let samples = MockDataset::new(&config, max, 0, 0)?.vocab_size(self.mask_id() as usize)?;
        let step = Budget::Tokens(self.tokens_per_step.saturating_mul(ranks));
        Ok(Loader::new(samples, PackingCollator::new(), step))
    }

    /// For the warm-up, the measured steps, and one in which each kernel is timed.
    pub(crate) fn settings(&self, precision: Precision) -> RunSettings {
        let length = RunLength::Steps(self.steps.saturating_add(self.warmup_steps + 1));
        RunSettings::new(length).schedule(Schedule::new(3e-4)).precision(precision).save_every(0)
    }

    pub(crate) fn objective(&self) -> Counting<'_> {
        Counting { workload: self, flops: Rc::default() }
    }

    fn mask_id(&self) -> u32 {
        self.vocabulary as u32 - 1
    }

    /// The model FLOPs of training on one sample. A multiply-add is 2, and the backward pass has
    /// two for each of the forward pass. Padding and recomputation do not count.
    fn flops(&self, length: usize, targets: usize) -> u64 {
        let (pairs, mlp_matrices) = match self.family {
            Family::Gpt2 => (length * (length + 1) / 2, 2),
            Family::Qwen2 => (length * length, 3),
        };
        let key_width = self.width / self.heads * self.key_value_heads;
        let block = self.width * (2 * self.width + 2 * key_width + mlp_matrices * self.mlp_width);
        let attention = 2 * self.width * pairs;
        let head = self.width * self.vocabulary * targets;
        6 * (self.layers * (block * length + attention) + head) as u64
    }
}

/// A workload's objective, which adds up the model FLOPs of this rank's batches.
pub(crate) struct Counting<'a> {
    workload: &'a Workload,
    pub(crate) flops: Rc<Cell<u64>>,
}

impl Objective<HfModel> for Counting<'_> {
    type Batch = TokenBatch;

    fn loss(&self, model: &HfModel, batch: &TokenBatch, step: &StepContext) -> Result<LossSum> {
        let Self { workload, flops } = self;
        for (rows, seed) in zip(batch.spans().ranges(), step.seeds("noise")) {
            let targets = match workload.family {
                Family::Gpt2 => batch.targets()[rows.clone()].iter().flatten().count(),
                Family::Qwen2 => {
                    let (_, masks) = MaskedDiffusion::noise(seed);
                    masks.take(rows.len()).filter(|&is_masked| is_masked).count()
                }
            };
            flops.set(flops.get() + workload.flops(rows.len(), targets));
        }
        match workload.family {
            Family::Gpt2 => CausalLm::new().loss(model, batch, step),
            Family::Qwen2 => MaskedDiffusion::new(workload.mask_id()).loss(model, batch, step),
        }
    }
}
