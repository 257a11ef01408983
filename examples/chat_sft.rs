//! Fine-tunes a Hugging Face model on chats, and shows its answers before and after.

#[path = "common/config.rs"]
mod config;
#[path = "common/exit.rs"]
mod exit;
#[path = "common/generate.rs"]
mod generate;
#[path = "common/initial.rs"]
mod initial;
#[path = "common/sampling.rs"]
mod sampling;
#[path = "common/training/mod.rs"]
mod training;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use emberloom::Settings;
use emberloom::adapter::{Limited, Measured};
use emberloom::burn::tensor::Device;
use emberloom::chat::{Conversation, Message};
use emberloom::mock::MockDataset;
use emberloom::prelude::*;
use serde::Serialize;

use crate::exit::say;
use crate::training::{Defaults, Job};

type Chats = Limited<Box<dyn Dataset<Item = TokenSample>>>;

const WITH_GENERATE: [&str; 5] = ["data", "column", "max_length", "new_tokens", "temperature"];
const PROMPT_SHOWN: usize = 300;

/// Fine-tunes a model on chats, for one epoch. Run the same command again to resume.
///
/// Without --data it trains on chats that it makes up. A step has 2048 tokens, and the peak learning
/// rate is 1e-4.
#[derive(Parser, Serialize)]
#[command(mut_args(generate::refusing_all_but(&WITH_GENERATE)))]
struct Flags {
    /// Files of chats (OpenAI messages, ShareGPT or Alpaca), folders of them, or data sets on the Hub
    #[arg(long, value_name = "PATH", num_args = 1..)]
    data: Vec<PathBuf>,
    /// The column of chats, by name or by number from 1 [default: found from the names]
    #[arg(long, value_name = "NAME", requires = "data")]
    column: Option<String>,
    /// Train on mock tokens in place of chats, configured as in Megatron-LM
    #[arg(long, value_name = "JSON_OR_PATH", conflicts_with = "data")]
    mock: Option<String>,
    /// The run's folder
    #[arg(long, value_name = "DIR", default_value = "runs/chat_sft")]
    out: PathBuf,
    /// A GPT-2, Llama or Qwen2. Without a chat template it learns ChatML
    #[arg(
        long,
        value_name = "FOLDER_OR_HUB_ID",
        default_value = "HuggingFaceTB/SmolLM2-135M-Instruct"
    )]
    init: PathBuf,
    /// The most tokens in a chat; longer ones are truncated [default: 2048, or the model's maximum]
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,
    /// Train nothing, and print the answers of this run, export or model on the Hub
    #[arg(long, value_name = "FOLDER_OR_HUB_ID")]
    #[serde(skip)]
    generate: Option<PathBuf>,
    /// Held-out prompts to answer, before and after [default: 3, or 1 answer to --prompt]
    #[arg(long, value_name = "N")]
    samples: Option<usize>,
    /// A user's message to answer, in place of the held-out ones
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// The most tokens in an answer
    #[arg(long, value_name = "N", default_value_t = 96)]
    new_tokens: usize,
    /// 0 always takes the likeliest token
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = sampling::temperature)]
    temperature: f64,
    #[command(flatten)]
    #[serde(flatten)]
    training: training::Training,
}

fn main() -> ExitCode {
    let flags: Flags = config::parse();
    exit::run(World::join(), || {
        let device = flags.training.open_device()?;
        match &flags.generate {
            Some(_) if !exit::is_first() => Ok(()),
            Some(folder) => generate_from(&flags, &device, folder),
            None => fine_tune(&flags, &device),
        }
    })
}

fn generate_from(flags: &Flags, device: &Device, folder: &Path) -> Result<()> {
    let mut saved = Pretrained::load(sampling::export_in(folder)?, device)?;
    if saved.tokenizer.chat_template().is_none() {
        let problem = "that model has no chat template; train it on chats with --init";
        return Err(Error::setting("--generate", folder.display(), problem));
    }
    saved.model = sampling::up_to_date(saved.model, folder)?;
    let saved = saved.for_chat()?;
    let prompts = match &flags.prompt {
        Some(message) => asking(flags, &saved, message)?,
        None => held_out_prompts(flags, &split(flags, &saved)?)?,
    };
    for answer in answers(flags, &saved, &prompts)? {
        writeln!(io::stdout(), "{answer}\n")?;
    }
    Ok(())
}

fn fine_tune(flags: &Flags, device: &Device) -> Result<()> {
    let mut pretrained = initial::load(&flags.init, &flags.out, device)?.for_chat()?;
    let chats = split(flags, &pretrained)?;
    let prompts = match &flags.prompt {
        Some(message) => asking(flags, &pretrained, message)?,
        None => held_out_prompts(flags, &chats)?,
    };
    let shows = exit::is_first() && !flags.training.dry_run;
    let shown = shows.then(|| show(flags, &pretrained, &prompts, "before"));
    World::join()?.agree(shown.transpose())?;

    let Split { train, validation, .. } = chats;
    say!("{} chats to train on, and {} to validate on", train.len(), validation.len());
    let job = Job {
        fixed: Some(Settings::new().with("max_length", max_length(flags, &pretrained)?)),
        model: pretrained.model,
        objective: CausalLm::new(),
        samples: train,
        validation: (!validation.is_empty()).then_some(validation),
        defaults: Defaults {
            schedule: Schedule::new(1e-4),
            tokens_per_step: 2048,
            ..Defaults::new(true)
        },
        batch_warm_up: None,
        notes: Settings::new().with("chat_sft", flags),
    };
    let Some(outcome) = flags.training.run(job, &flags.out)?.filter(|_| exit::is_first()) else {
        return Ok(());
    };
    pretrained.model = outcome.model;
    pretrained.export(flags.out.join("model"))?;
    say!("exported the model to {}", flags.out.join("model").display());
    if outcome.finished {
        sampling::show_in_report(&flags.out, &show(flags, &pretrained, &prompts, "after")?);
    }
    Ok(())
}

fn max_length(flags: &Flags, pretrained: &Pretrained) -> Result<usize> {
    initial::max_length(flags.max_length, 2048, &pretrained.model)
}

fn split(flags: &Flags, pretrained: &Pretrained) -> Result<Split<Chats>> {
    let max_length = max_length(flags, pretrained)?;
    let chats = Limited::truncate(chats(flags, &pretrained.tokenizer, max_length)?, max_length)?;
    say!("{}", chats.summary());
    let held_out = chats.len().div_ceil(20).min(200).min(chats.len() - 1);
    Split::new(chats, held_out, flags.training.seed)
}

fn chats(
    flags: &Flags,
    tokenizer: &HfTokenizer,
    max_length: usize,
) -> Result<Box<dyn Dataset<Item = TokenSample>>> {
    if let Some(config) = &flags.mock {
        let mock = MockDataset::new(&config.parse()?, max_length, 0, flags.training.seed)?;
        return Ok(Box::new(mock.vocab_size(tokenizer.vocab_size())?));
    }
    if flags.data.is_empty() {
        say!("no --data was given, so the chats are small sums, written out in one way");
        let sums = (0..400).map(|number| {
            let (a, b) = (number / 20 + 1, number % 20 + 1);
            let answer = format!("Start at {a} and go up by {b}. You land on {}.", a + b);
            let turns =
                [Message::user(format!("What is {a} plus {b}?")), Message::assistant(answer)];
            tokenizer.encode_chat(&Conversation::new(turns))
        });
        let sums: InMemory<_> = sums.collect::<Result<_>>()?;
        return Ok(Box::new(Measured::new(sums, TokenSample::len)?));
    }
    let files = DataFiles::open(&flags.data)?.column(flags.column.as_deref());
    let chats = TokenCache::default().store_records(&files, tokenizer)?;
    say!("{} chats with {} tokens; skipped {}", chats.len(), chats.tokens(), chats.skipped());
    Ok(Box::new(chats))
}

fn asking(flags: &Flags, pretrained: &Pretrained, message: &str) -> Result<Vec<Vec<u32>>> {
    let chat = Conversation::new([Message::user(message)]);
    Ok(vec![pretrained.tokenizer.encode_chat_prompt(&chat)?; flags.samples.unwrap_or(1)])
}

/// What comes before the first answer in the first few chats.
fn held_out_prompts(flags: &Flags, split: &Split<Chats>) -> Result<Vec<Vec<u32>>> {
    let chats = if split.validation.is_empty() { &split.train } else { &split.validation };
    let prompt = |chat: TokenSample| {
        let answer = (1..chat.len()).find(|&at| chat.is_trained(at)).unwrap_or(chat.len());
        chat.tokens()[..answer].to_vec()
    };
    let count = flags.samples.unwrap_or(3).min(chats.len());
    (0..count).map(|index| chats.get(index).map(prompt)).collect()
}

/// The end of each prompt, with its answer.
fn answers(flags: &Flags, pretrained: &Pretrained, prompts: &[Vec<u32>]) -> Result<Vec<String>> {
    let generation = (pretrained.generation())
        .temperature(flags.temperature)
        .max_new_tokens(flags.new_tokens)
        .seed(flags.training.seed)
        .precision(flags.training.precision);
    let text = |(prompt, ids): (&Vec<u32>, Vec<u32>)| {
        let prompt = pretrained.tokenizer.decode(prompt)?;
        let end = &prompt[prompt.floor_char_boundary(prompt.len().saturating_sub(PROMPT_SHOWN))..];
        Ok(format!("{end}{}", pretrained.text(&ids)?))
    };
    prompts.iter().zip(generation.generate(&pretrained.model, prompts)?).map(text).collect()
}

/// Prints the [`answers`] under a heading, and returns them.
fn show(
    flags: &Flags,
    model: &Pretrained,
    prompts: &[Vec<u32>],
    when: &str,
) -> Result<Vec<String>> {
    let texts = answers(flags, model, prompts)?;
    texts.iter().try_for_each(|text| writeln!(io::stdout(), "--- {when} training\n{text}\n"))?;
    Ok(texts)
}
