//! Trains a BPE tokenizer within a memory budget.

#[path = "common/config.rs"]
mod config;
#[path = "common/exit.rs"]
mod exit;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use emberloom::bpe::{BpeKind, BpeTrainer};
use emberloom::profile::peak_memory;
use emberloom::smiles::SmilesFiles;
use emberloom::{DataFiles, Error, Result, World};

use crate::exit::say;

/// Trains a BPE tokenizer on a corpus of any size, within a memory budget.
#[derive(Parser)]
struct Flags {
    /// Files (text, CSV, JSON, Parquet or Arrow), folders of them or of code, or data sets on the Hub
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    data: Vec<PathBuf>,
    /// The column of text, by name or by number from 1 [default: found from the names]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// The number of tokens, special ones included
    #[arg(long, value_name = "N")]
    vocab_size: usize,
    /// byte_level, qwen2, sentencepiece or smiles
    #[arg(long, value_name = "NAME", default_value_t)]
    kind: BpeKind,
    /// Learn a new vocabulary for this tokenizer: its file, its folder, or a model on the Hub
    #[arg(long, value_name = "TOKENIZER_JSON", conflicts_with = "kind")]
    like: Option<PathBuf>,
    /// Special tokens that get the first ids
    #[arg(long, value_name = "TOKEN", num_args = 1..)]
    special_tokens: Vec<String>,
    /// The least count of a pair that is merged
    #[arg(long, value_name = "N", default_value_t = 1)]
    min_frequency: u64,
    /// The most characters or atoms in the alphabet [default: half the vocabulary with byte fallback]
    #[arg(long, value_name = "N")]
    alphabet_limit: Option<usize>,
    /// The most bytes, characters or atoms in a token
    #[arg(long, value_name = "N")]
    longest_token: Option<usize>,
    /// The memory for the whole job
    #[arg(long, value_name = "N", default_value_t = BpeTrainer::DEFAULT_MEMORY_MB)]
    memory_mb: usize,
    /// They do not change the result [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// The file to write. Named tokenizer.json, or given as a folder, it gets Transformers' files beside it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

fn main() -> ExitCode {
    let flags: Flags = config::parse();
    exit::run(Ok(World::single()), || train(&flags))
}

fn train(flags: &Flags) -> Result<()> {
    let started = Instant::now();
    let trainer = match &flags.like {
        Some(tokenizer) => BpeTrainer::like(tokenizer, flags.vocab_size)?,
        None => BpeTrainer::new(flags.kind, flags.vocab_size),
    };
    let trainer = trainer
        .special_tokens(&flags.special_tokens)
        .min_frequency(flags.min_frequency)
        .alphabet_limit(flags.alphabet_limit)
        .longest_token(flags.longest_token)
        .memory_mb(flags.memory_mb)
        .threads(flags.threads)
        .hold_out(true)
        .show_progress();
    trainer.check()?;
    let out = prepare(&flags.out)?;

    let column = flags.column.as_deref();
    let trained = match flags.kind {
        BpeKind::Smiles => trainer.train(&SmilesFiles::open(&flags.data)?.column(column))?,
        _ => trainer.train(&DataFiles::open(&flags.data)?.column(column))?,
    };
    trained.tokenizer.save_file(&out)?;
    say!("wrote {}", out.display());

    let memory = peak_memory().map_or("unknown".into(), |bytes| format!("{} MB", bytes >> 20));
    let seconds = started.elapsed().as_secs_f64();
    Ok(writeln!(io::stdout(), "{}\npeak memory {memory}, time {seconds:.1} s", trained.report)?)
}

/// The file to write. It is tried now, so that a wrong path does not fail only at the end.
fn prepare(out: &Path) -> Result<PathBuf> {
    let is_folder = out.is_dir() || out.to_string_lossy().ends_with(std::path::is_separator);
    let file = if is_folder { out.join("tokenizer.json") } else { out.to_owned() };
    let folder = file.parent().unwrap_or(out);
    fs::create_dir_all(folder).map_err(|error| Error::io("create the folder", folder, error))?;
    match fs::File::create_new(&file) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(file),
        made => made
            .and_then(|_| fs::remove_file(&file))
            .map(|()| file)
            .map_err(|error| Error::io("write", out, error)),
    }
}
