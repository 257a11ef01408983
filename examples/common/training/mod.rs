//! The flags that the training examples share.

mod defaults;
mod job;

use std::str::FromStr;

use clap::{Args, ValueEnum};
use emberloom::burn::tensor::Device;
use emberloom::packing::SchedulerChoice;
use emberloom::{Decay, DeviceChoice, Error, Hardware, Precision, Recompute, Result, World};
use serde::Serialize;

pub(crate) use self::defaults::Defaults;
pub(crate) use self::job::Job;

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
    tensorboard: bool,
    /// Real tokens in a step
    #[arg(long, value_name = "N")]
    tokens_per_step: Option<usize>,
    /// The most tokens on a rank at once, or auto for as many as fit [default: a whole step]
    #[arg(long, value_name = "N")]
    micro_batch_tokens: Option<MicroBatch>,
    /// The GiB that a rank may plan with [default: its GPU's, or its share of the machine's]
    #[arg(long, value_name = "X", value_parser = gibibytes)]
    memory_gb: Option<f64>,
    /// Print the plan, and stop there
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Plan for other devices, such as 8xA100: A100, A100-40GB, H100, H100-PCIe, H200, L40S or RTX4090
    #[arg(long, value_name = "NAME", requires = "dry_run")]
    #[serde(skip)]
    hardware: Option<Hardware>,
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

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum MicroBatch {
    Auto,
    #[serde(untagged)]
    Tokens(usize),
}

impl FromStr for MicroBatch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            _ => text.parse().map(Self::Tokens).map_err(|_| "it must be a whole number, or auto"),
        }
    }
}

fn gibibytes(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&number| number > 0.0).ok_or("it must be a number above 0")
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

impl Training {
    /// Refuses what the learner would meet only after the data has been read, and opens the device.
    pub(crate) fn open_device(&self) -> Result<Device> {
        let other = self.hardware.as_ref().filter(|_| self.dry_run);
        let ranks = other.map_or(World::join()?.size(), Hardware::count);
        let size = self.context_parallel;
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
        // The machine that plans for other hardware need not have it.
        if other.is_some() { DeviceChoice::Cpu } else { self.device }.open()
    }
}
