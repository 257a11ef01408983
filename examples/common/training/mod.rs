//! The flags that the training examples share.

use std::path::Path;

use clap::{Args, ValueEnum};
use emberloom::burn::tensor::Device;
use emberloom::{
    AdamW, Budget, Collator, CostModel, Dataset, Decay, DeviceChoice, Error, HtmlReport,
    LanguageModel, Loader, Muon, Optimizer, PackingCollator, PaddingCollator, Precision, Recompute,
    Result, RunLength, RunSettings, Schedule, SchedulerChoice, TokenBatch, TokenSample, World,
};
use serde::Serialize;

use crate::exit::say;

#[derive(Args, Serialize)]
#[command(next_help_heading = "Training")]
pub(crate) struct Training {
    #[command(flatten)]
    length: Length,
    /// Save and exit after this step, leaving the schedule as it is
    #[arg(long, value_name = "N")]
    stop_after: Option<u64>,
    /// Steps between checkpoints; 0 saves only the last
    #[arg(long, value_name = "N", default_value_t = 500)]
    save_every: u64,
    /// Steps between validations; 0 turns validation off
    #[arg(long, value_name = "N", default_value_t = 500)]
    eval_every: u64,
    /// Finish early once this many validations in a row have not lowered the loss
    #[arg(long, value_name = "N")]
    patience: Option<u64>,
    /// Keep the checkpoint with the lowest validation loss, and export its weights
    #[arg(long)]
    keep_best: bool,
    /// Write TensorBoard's event files to the run's folder
    #[arg(long)]
    pub(crate) tensorboard: bool,
    /// Real tokens in a step
    #[arg(long, value_name = "N")]
    tokens_per_step: Option<usize>,
    /// The most tokens on a rank at once [default: a whole step]
    #[arg(long, value_name = "N")]
    micro_batch_tokens: Option<usize>,
    /// The peak learning rate
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    lr: Option<f64>,
    /// After the warm-up: cosine, linear, constant or wsd (warm-up, stable, decay)
    #[arg(long, value_name = "NAME")]
    decay: Option<Decay>,
    /// Where the decay ends, as a share of the peak
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    lr_floor: Option<f64>,
    /// Steps of warm-up [default: 5% of the run]
    #[arg(long, value_name = "N")]
    warmup_steps: Option<u64>,
    /// The rule that updates the weights
    #[arg(long, value_enum)]
    optimizer: Option<OptimizerKind>,
    /// The weight decay of matrices
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    pub(crate) weight_decay: Option<f64>,
    /// The seed of the weights, the split, the order and the samples
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
    /// Loader threads; 0 loads inline
    #[arg(long, value_name = "N", default_value_t = 1)]
    workers: usize,
    /// Steps that are prepared ahead
    #[arg(long, value_name = "N", default_value_t = 2)]
    prefetch: usize,
    /// auto, cpu, cuda or vulkan
    #[arg(long, value_name = "NAME", default_value_t)]
    device: DeviceChoice,
    /// auto, f32 or bf16, or on a GPU f16
    #[arg(long, value_name = "NAME", default_value_t)]
    pub(crate) precision: Precision,
    /// Whether to save memory by running each block again in the backward pass: auto, always or never
    #[arg(long, value_name = "NAME", default_value_t)]
    recompute: Recompute,
    /// Divide the optimizer's state among the ranks
    #[arg(long)]
    shard_optimizer: bool,
    /// How samples lie in a batch
    #[arg(long, value_enum, default_value_t = Layout::Packed)]
    layout: Layout,
    /// How a step is divided into micro-batches: dp_balanced, or dynamic_cp, where ranks share long samples
    #[arg(long, value_name = "NAME", default_value_t)]
    scheduler: SchedulerChoice,
    /// Under dp_balanced, groups of this many ranks share each sample
    #[arg(long, value_name = "N", default_value_t = 1)]
    context_parallel: usize,
    /// Time each step's phases and kernels, and print a table at the end; it slows a GPU
    #[arg(long)]
    time_breakdown: bool,
}

#[derive(Args, Serialize)]
#[group(multiple = false)]
struct Length {
    /// Train for this many steps
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// Train for this many passes over the data
    #[arg(long, value_name = "N")]
    epochs: Option<u64>,
    /// Train for this long, over all restarts
    #[arg(long, value_name = "X")]
    minutes: Option<f64>,
}

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
enum Layout {
    /// End to end, on the fused kernels
    Packed,
    /// Padded, on the plain reference operations
    Padded,
}

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OptimizerKind {
    /// AdamW for every parameter
    Adamw,
    /// Muon for the hidden matrices, and AdamW for the rest
    Muon,
}

/// The widest new model that Muon is the default for. Its rates were tuned on such models, and its
/// share of a step grows with the width.
const WIDEST_FOR_MUON: usize = 128;

/// What an example does where no flag says otherwise.
pub(crate) struct Defaults {
    pub(crate) length: RunLength,
    pub(crate) schedule: Schedule,
    pub(crate) tokens_per_step: usize,
    pub(crate) micro_batch_tokens: Option<usize>,
    pub(crate) optimizer: OptimizerKind,
    /// Under Muon, it updates what Muon leaves.
    pub(crate) adamw: AdamW,
    pub(crate) muon: Muon,
}

impl Defaults {
    /// A user's data is trained on once. Other data is only there to show something.
    pub(crate) fn new(is_users_data: bool) -> Self {
        let length = if is_users_data { RunLength::Epochs(1) } else { RunLength::Minutes(2.0) };
        Self {
            length,
            schedule: Schedule::new(1e-3),
            tokens_per_step: 4096,
            micro_batch_tokens: None,
            optimizer: OptimizerKind::Adamw,
            adamw: AdamW::new(),
            muon: Muon::new(),
        }
    }

    /// With the optimizer and the schedule for a new model.
    #[allow(dead_code, reason = "`chat_sft` makes no model")]
    pub(crate) fn for_new_model(self, flags: &Training, width: usize) -> Self {
        let suited =
            if width <= WIDEST_FOR_MUON { OptimizerKind::Muon } else { OptimizerKind::Adamw };
        let optimizer = flags.optimizer.unwrap_or(suited);
        // The best rate falls as the width grows.
        let rate = match optimizer {
            OptimizerKind::Muon => (1.0 / width as f64).min(8e-3),
            OptimizerKind::Adamw => (0.4 / width as f64).min(3e-3),
        };
        Self { optimizer, schedule: Schedule::new(rate).decay(Decay::Linear).floor(0.0), ..self }
    }
}

type TokenCollator = Box<dyn Collator<TokenSample, Batch = TokenBatch>>;

impl Training {
    /// Refuses what the learner would meet only after the data has been read, and opens the device.
    pub(crate) fn open_device(&self) -> Result<Device> {
        let (size, ranks) = (self.context_parallel, World::join()?.size());
        let is_dynamic = self.scheduler == SchedulerChoice::DynamicCp;
        if matches!(self.layout, Layout::Padded) && (size > 1 || (is_dynamic && ranks > 1)) {
            return Err(Error::setting(
                "--layout",
                "padded",
                "context parallelism needs packed samples",
            ));
        }
        if is_dynamic && size > 1 {
            return Err(Error::setting(
                "--context-parallel",
                size,
                "dynamic_cp forms its own groups",
            ));
        }
        if !ranks.is_multiple_of(size) {
            let problem = format!("it must divide the number of ranks, which is {ranks}");
            return Err(Error::setting("--context-parallel", size, problem));
        }
        self.device.open()
    }

    pub(crate) fn settings(&self, defaults: &Defaults) -> RunSettings {
        let Length { steps, epochs, minutes } = self.length;
        let length = steps
            .map(RunLength::Steps)
            .or(epochs.map(RunLength::Epochs))
            .or(minutes.map(RunLength::Minutes));
        let schedule = self.lr.into_iter().fold(defaults.schedule, Schedule::peak);
        let schedule = self.decay.into_iter().fold(schedule, Schedule::decay);
        let schedule = self.lr_floor.into_iter().fold(schedule, Schedule::floor);
        RunSettings::new(length.unwrap_or(defaults.length))
            .schedule(self.warmup_steps.into_iter().fold(schedule, Schedule::warmup_steps))
            .precision(self.precision)
            .recompute(self.recompute)
            .shard_optimizer(self.shard_optimizer)
            .eval_every(self.eval_every)
            .save_every(self.save_every)
            .keep_best(self.keep_best)
            .patience(self.patience)
            .stop_after(self.stop_after)
            .time_breakdown(self.time_breakdown)
    }

    pub(crate) fn optimizer(&self, defaults: &Defaults) -> Box<dyn Optimizer> {
        let (mut adamw, mut muon) = (defaults.adamw.clone(), defaults.muon.clone());
        if let Some(decay) = self.weight_decay {
            (adamw, muon) = (adamw.weight_decay(decay), muon.weight_decay(decay));
        }
        match self.optimizer.unwrap_or(defaults.optimizer) {
            OptimizerKind::Adamw => Box::new(adamw),
            OptimizerKind::Muon => Box::new(muon.adamw(adamw)),
        }
    }

    pub(crate) fn loader<D: Dataset<Item = TokenSample>>(
        &self,
        dataset: D,
        model: &impl LanguageModel,
        defaults: &Defaults,
    ) -> Loader<D, TokenCollator> {
        let collator: TokenCollator = match self.layout {
            Layout::Packed => Box::new(PackingCollator),
            // Masks come from lengths, so any id will do.
            Layout::Padded => Box::new(PaddingCollator::new(0)),
        };
        let tokens_per_step = self.tokens_per_step.unwrap_or(defaults.tokens_per_step);
        let [_, width] = model.output_weight().dims();
        Loader::new(dataset, collator, Budget::Tokens(tokens_per_step))
            .micro_batch(
                self.micro_batch_tokens.or(defaults.micro_batch_tokens).map(Budget::Tokens),
            )
            .scheduler(self.scheduler.with_cost(CostModel::transformer(width)))
            .context_parallel(self.context_parallel)
            .seed(self.seed)
            .workers(self.workers)
            .prefetch(self.prefetch)
    }
}

/// Adds `samples` to the report of the run in `folder`. That is nothing to fail for.
pub(crate) fn show_in_report(folder: &Path, samples: &[String]) {
    if let Err(error) = HtmlReport::new(folder).samples(samples).write() {
        say!("warning: {error}");
    }
}
