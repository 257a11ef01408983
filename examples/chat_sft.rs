//! Fine-tunes a Hugging Face model on chats, and shows its answers before and after.

#[path = "common/exit.rs"]
mod exit;
#[path = "common/initial.rs"]
mod initial;
#[path = "common/training.rs"]
mod training;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use emberloom::chat::{Conversation, Message};
use emberloom::mock::MockDataset;
use emberloom::prelude::*;
use emberloom::{Limited, Measured, Settings, TokenSample};
use serde::Serialize;

use crate::exit::say;
use crate::training::Defaults;

const NEW_TOKENS: usize = 96;
const PROMPT_SHOWN: usize = 300;

/// Fine-tunes a model on chats, for one epoch. Run the same command again to resume.
///
/// Without --data it trains on chats that it makes up. A step has 2048 tokens, and the peak learning
/// rate is 1e-4.
#[derive(Parser, Serialize)]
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
    /// Held-out prompts to answer, before and after
    #[arg(long, value_name = "N", default_value_t = 3)]
    samples: usize,
    #[command(flatten)]
    #[serde(flatten)]
    training: training::Training,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    exit::run(World::join(), || fine_tune(&flags))
}

fn fine_tune(flags: &Flags) -> Result<()> {
    let device = flags.training.open_device()?;
    let mut pretrained = initial::load(&flags.init, &flags.out, &device)?.for_chat()?;
    let max_length = initial::max_length(flags.max_length, 2048, &pretrained.model)?;
    let chats = Limited::truncate(chats(flags, &pretrained.tokenizer, max_length)?, max_length)?;
    say!("{}", chats.summary());
    let held_out = chats.len().div_ceil(20).min(200).min(chats.len() - 1);
    let Split { train, validation, .. } = Split::new(chats, held_out, flags.training.seed)?;
    say!("{} chats to train on, and {held_out} to validate on", train.len());

    let prompts =
        if validation.is_empty() { prompts(flags, &train)? } else { prompts(flags, &validation)? };
    let answered = exit::is_first().then(|| answer(&pretrained, &prompts, "before"));
    World::join()?.agree(answered.transpose())?;

    let defaults =
        Defaults { schedule: Schedule::new(1e-4), tokens_per_step: 2048, ..Defaults::new(true) };
    let (loader, settings) = (
        flags.training.loader(train, &pretrained.model, &defaults),
        flags.training.settings(&defaults),
    );
    let mut learner = Learner::new(pretrained.model, CausalLm, loader, settings)
        .optimizer(flags.training.optimizer(&defaults))
        .notes(Settings::new().with("chat_sft", flags))
        .fixed(Settings::new().with("max_length", max_length))
        .callback(Progress::new())
        .callback(flags.training.tensorboard.then(|| TensorBoard::new(&flags.out)))
        .callback(StopOnSignal::install()?);
    if !validation.is_empty() {
        learner = learner.validation(validation);
    }
    let outcome = learner.run(&flags.out)?;
    if !exit::is_first() {
        return Ok(());
    }
    pretrained.model = outcome.model;
    pretrained.export(flags.out.join("model"))?;
    say!("exported the model to {}", flags.out.join("model").display());
    if outcome.finished {
        training::show_in_report(&flags.out, &answer(&pretrained, &prompts, "after")?);
    }
    Ok(())
}

fn chats(
    flags: &Flags,
    tokenizer: &HfTokenizer,
    max_length: usize,
) -> Result<Box<dyn Dataset<Item = TokenSample>>> {
    if let Some(config) = &flags.mock {
        let mock = MockDataset::new(&config.parse()?, max_length, 0, flags.training.seed)?;
        return Ok(Box::new(mock.vocabulary(tokenizer.vocab_size())?));
    }
    if flags.data.is_empty() {
        say!("no --data was given, so it learns to write small sums out in one way");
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

/// What comes before the first answer in the first few chats.
fn prompts(flags: &Flags, chats: &impl Dataset<Item = TokenSample>) -> Result<Vec<Vec<u32>>> {
    let prompt = |chat: TokenSample| {
        let answer = (1..chat.len()).find(|&at| chat.is_trained(at)).unwrap_or(chat.len());
        chat.tokens()[..answer].to_vec()
    };
    (0..flags.samples.min(chats.len())).map(|index| chats.get(index).map(prompt)).collect()
}

/// Prints the end of each prompt with its answer, and returns those texts.
fn answer(pretrained: &Pretrained, prompts: &[Vec<u32>], when: &str) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    let greedy = pretrained.generation().temperature(0.0).max_new_tokens(NEW_TOKENS);
    for (prompt, ids) in prompts.iter().zip(greedy.generate(&pretrained.model, prompts)?) {
        let prompt = pretrained.tokenizer.decode(prompt)?;
        let end = &prompt[prompt.floor_char_boundary(prompt.len().saturating_sub(PROMPT_SHOWN))..];
        let text = texts.push_mut(format!("{end}{}", pretrained.text(&ids)?));
        writeln!(io::stdout(), "--- {when} training\n{text}\n")?;
    }
    Ok(texts)
}
