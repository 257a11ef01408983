use emberloom_core::{Dataset, TokenSample};
use emberloom_data::{Budget, Loader, PackingCollator};
use emberloom_distributed::{AdamW, ParameterGroup, RunLength, RunSettings, Schedule};
use emberloom_models::{MaskedDiffusion, Prediction, Weighting};

/// [Open-dLLM](https://github.com/pengzhangzhi/Open-dLLM)'s recipe for turning a causal model of
/// code into a diffusion model. Each part is the library's own type, so it can be changed further.
///
/// ```no_run
/// # use emberloom::prelude::*;
/// # use emberloom::adapter::Limited;
/// # use emberloom::OpenDllm;
/// let (recipe, device) = (OpenDllm::new(), DeviceChoice::Auto.open()?);
/// let qwen = Pretrained::load("Qwen/Qwen2.5-Coder-0.5B", &device)?;
/// let qwen = qwen.with_special_token("mask_token", OpenDllm::MASK)?;
/// let code = TokenCache::default().store(&DataFiles::open(["code"])?, &qwen.tokenizer)?;
///
/// let loader = recipe.loader(Limited::split(code, OpenDllm::MAX_LENGTH)?);
/// let objective = recipe.objective(qwen.mask_id()?);
/// let model = qwen.model.predicting(OpenDllm::PREDICTION);
/// Learner::new(model, objective, loader, recipe.settings()).optimizer(recipe.optimizer()).run("run")?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct OpenDllm {
    weighting: Weighting,
    warmup_fraction: f64,
    batch_warmup_steps: u64,
}

impl OpenDllm {
    /// The mask token.
    pub const MASK: &str = "<M>";
    /// The outputs are shifted by one.
    pub const PREDICTION: Prediction = Prediction::MaskedShifted;
    /// The length of the chunks that documents are split into.
    pub const MAX_LENGTH: usize = 4096;
    /// 512 chunks.
    pub const TOKENS_PER_STEP: usize = 512 * Self::MAX_LENGTH;
    /// 8 chunks.
    pub const MICRO_BATCH_TOKENS: usize = 8 * Self::MAX_LENGTH;
    /// The tokens in the first step of a batch-size warm-up.
    pub const FIRST_STEP_TOKENS: usize = 200;
    /// The steps of 10<sup>12</sup> tokens.
    pub const STEPS: u64 = 1_000_000_000_000_u64.div_ceil(Self::TOKENS_PER_STEP as u64);
    /// The peak learning rate.
    pub const LEARNING_RATE: f64 = 3e-4;
    /// The weight decay of every parameter.
    pub const WEIGHT_DECAY: f64 = 0.01;

    /// The current recipe.
    pub fn new() -> Self {
        Self { weighting: Weighting::OpenDllm, warmup_fraction: 0.001, batch_warmup_steps: 0 }
    }

    /// That of its first release, with another loss and a longer warm-up.
    pub fn first_release() -> Self {
        Self { weighting: Weighting::OpenDllmFirst, warmup_fraction: 0.01, ..Self::new() }
    }

    /// Grows the steps to their full size over so many steps. As in Open-dLLM, the default is 0.
    #[must_use]
    pub fn batch_warmup_steps(self, steps: u64) -> Self {
        Self { batch_warmup_steps: steps, ..self }
    }

    /// Its loss.
    pub fn objective(&self, mask_id: u32) -> MaskedDiffusion {
        MaskedDiffusion::new(mask_id).weighting(self.weighting)
    }

    /// AdamW with a weight decay of 0.01 on every parameter.
    pub fn optimizer(&self) -> AdamW {
        AdamW::new().group(ParameterGroup::containing("").weight_decay(Self::WEIGHT_DECAY))
    }

    /// A short warm-up, and a cosine down to a hundredth of the peak.
    pub fn schedule(&self) -> Schedule {
        Schedule::new(Self::LEARNING_RATE).warmup_fraction(self.warmup_fraction).floor(0.01)
    }

    /// Its length and schedule, with gradients clipped to a norm of 1.
    pub fn settings(&self) -> RunSettings {
        RunSettings::new(RunLength::Steps(Self::STEPS)).schedule(self.schedule()).max_grad_norm(1.0)
    }

    /// Its steps and micro-batches of `chunks`.
    pub fn loader<D: Dataset<Item = TokenSample>>(&self, chunks: D) -> Loader<D, PackingCollator> {
        Loader::new(chunks, PackingCollator::new(), Budget::Tokens(Self::TOKENS_PER_STEP))
            .micro_batch(Budget::Tokens(Self::MICRO_BATCH_TOKENS))
            .warmup(Self::FIRST_STEP_TOKENS, self.batch_warmup_steps)
    }
}

impl Default for OpenDllm {
    fn default() -> Self {
        Self::new()
    }
}
