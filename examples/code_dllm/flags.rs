use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, ValueEnum};
use emberloom::{OpenDllm, UnmaskingOrder, Weighting};
use serde::Serialize;

use crate::training::Training;
use crate::{generate, sampling};

const WITH_GENERATE: [&str; 7] =
    ["max_length", "suffix", "humaneval", "completions", "new_tokens", "algorithm", "temperature"];

/// Trains a masked diffusion model on code. Run the same command again to resume.
///
/// With --data it trains for one epoch. Without, it trains for two minutes on code that it finds on
/// this machine. A step has 4096 tokens. Up to a width of 128 the optimizer is Muon, at a peak rate of
/// about 8e-3. Above, it is AdamW at 0.4 over the width. With --init, it is AdamW at 3e-4.
/// A --recipe has its own defaults.
#[derive(Parser, Serialize)]
#[command(mut_args(generate::refusing_all_but(&WITH_GENERATE)))]
pub(crate) struct Flags {
    /// Source files, folders of them, tables of text or chats, or data sets on the Hub
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub(crate) data: Vec<PathBuf>,
    /// The column of text, by name or by number from 1 [default: found from the names]
    #[arg(long, value_name = "NAME", requires = "data", conflicts_with = "mock")]
    pub(crate) column: Option<String>,
    /// Train on mock tokens in place of code, configured as in Megatron-LM
    #[arg(long, value_name = "JSON_OR_PATH", conflicts_with_all = ["data", "humaneval"])]
    pub(crate) mock: Option<String>,
    /// The run's folder
    #[arg(long, value_name = "DIR", default_value = "runs/code_dllm")]
    pub(crate) out: PathBuf,
    /// Start from this GPT-2, Llama or Qwen2, with its tokenizer
    #[arg(long, value_name = "FOLDER_OR_HUB_ID", conflicts_with = "Shape")]
    pub(crate) init: Option<PathBuf>,
    /// The most tokens in a sample; longer documents are split [default: 1024, or the model's maximum]
    #[arg(long, value_name = "N")]
    pub(crate) max_length: Option<usize>,
    /// Pad chats with trained end tokens to a multiple of this
    #[arg(long, value_name = "N", requires = "data", conflicts_with = "mock")]
    pub(crate) pad_answers: Option<usize>,
    /// Take the optimizer and the defaults of the loss, the shift, the schedule and the sizes from this
    #[arg(long, value_enum)]
    pub(crate) recipe: Option<Recipe>,
    /// The loss: elbo, open_dllm or open_dllm_first [default: elbo]
    #[arg(long, value_name = "NAME")]
    pub(crate) weighting: Option<Weighting>,
    /// Whether each output stands for the next position [default: as the --init model's do, or false]
    #[arg(long, value_name = "BOOL", action = ArgAction::Set)]
    pub(crate) shift: Option<bool>,
    /// Grow the steps from 200 tokens to their full size over this many
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) batch_warmup_steps: u64,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) shape: Shape,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) writing: Writing,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) training: Training,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "A new Qwen2")]
pub(crate) struct Shape {
    /// The size of the tokenizer that is trained for it
    #[arg(long, value_name = "N", default_value_t = 8192)]
    pub(crate) vocab_size: usize,
    /// The number of transformer blocks
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub(crate) layers: usize,
    /// The size of a hidden state
    #[arg(long, value_name = "N", default_value_t = 128)]
    pub(crate) width: usize,
    /// The number of attention heads; there are half as many key-value heads
    #[arg(long, value_name = "N", default_value_t = 4)]
    pub(crate) heads: usize,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Writing code")]
pub(crate) struct Writing {
    /// Train nothing, and write with this run, export or model on the Hub
    #[arg(long, value_name = "FOLDER_OR_HUB_ID")]
    #[serde(skip)]
    pub(crate) generate: Option<PathBuf>,
    /// How many prompts to complete and print
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub(crate) samples: usize,
    /// The text before the blanks, in place of the built-in prompts
    #[arg(long, value_name = "TEXT", conflicts_with = "mock")]
    pub(crate) prompt: Option<String>,
    /// The text after the blanks
    #[arg(long, value_name = "TEXT", requires = "prompt", conflicts_with = "mock")]
    pub(crate) suffix: Option<String>,
    /// Complete these problems, for the official harness to score
    #[arg(long, value_name = "FILE")]
    pub(crate) humaneval: Option<PathBuf>,
    /// Where their completions go [default: completions.jsonl in the run's folder, or with --generate
    /// in the current one]
    #[arg(long, value_name = "FILE", requires = "humaneval", conflicts_with = "mock")]
    pub(crate) completions: Option<PathBuf>,
    /// The blanks to fill, and at most half of the maximum length
    #[arg(long, value_name = "N", default_value_t = 128)]
    pub(crate) new_tokens: usize,
    /// The order of filling: origin, maskgit_plus, topk_margin, entropy or p2
    #[arg(long, value_name = "NAME", default_value = "p2")]
    pub(crate) algorithm: UnmaskingOrder,
    /// 0 always takes the likeliest token
    #[arg(long, value_name = "X", default_value_t = 0.8, value_parser = sampling::temperature)]
    pub(crate) temperature: f64,
}

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub(crate) enum Recipe {
    /// Open-dLLM's
    OpenDllm,
    /// That of Open-dLLM's first release
    OpenDllmFirst,
}

impl Flags {
    pub(crate) fn recipe(&self) -> Option<OpenDllm> {
        self.recipe.map(|recipe| match recipe {
            Recipe::OpenDllm => OpenDllm::new(),
            Recipe::OpenDllmFirst => OpenDllm::first_release(),
        })
    }

    pub(crate) fn default_max_length(&self) -> usize {
        if self.recipe.is_some() { OpenDllm::MAX_LENGTH } else { 1024 }
    }
}
