//! Trains a GPT-2 on molecules, exports it, and judges what it generates.

mod common;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use emberloom::prelude::*;
use emberloom::smiles::{SampleQuality, SmilesFiles, SmilesTokenizer, SyntheticMolecules};
use emberloom::{Gpt2, Settings, Subset, TextSource, TokenSample, TokenStore};
use serde::Serialize;

use crate::common::say;

/// Trains a GPT-2 on molecules. Run the same command again to resume.
///
/// With --data it trains for one epoch. Without, it trains for two minutes on molecules that it makes up.
#[derive(Parser, Serialize)]
struct Flags {
    /// SMILES files (.smi, .txt, .csv or .tsv, gzipped or not), or folders of them
    #[arg(long, value_name = "PATH", num_args = 1..)]
    data: Vec<PathBuf>,
    /// The column of molecules, by name or by number from 1 [default: found from the content]
    #[arg(long, value_name = "NAME", requires = "data")]
    column: Option<String>,
    /// The run's folder
    #[arg(long, value_name = "DIR", default_value = "runs/smiles_gpt")]
    out: PathBuf,
    /// The most tokens in a molecule, with its start and end; longer ones are counted and left out
    /// [default: the longest]
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,
    /// The number of transformer blocks
    #[arg(long, value_name = "N", default_value_t = 4)]
    layers: usize,
    /// The size of a hidden state
    #[arg(long, value_name = "N", default_value_t = 256)]
    width: usize,
    /// The number of attention heads
    #[arg(long, value_name = "N", default_value_t = 4)]
    heads: usize,
    /// Molecules to generate at the end
    #[arg(long, value_name = "N", default_value_t = 1000)]
    samples: usize,
    #[command(flatten)]
    #[serde(flatten)]
    training: common::Training,
}

fn main() -> ExitCode {
    common::run(|| train(&Flags::parse()))
}

fn train(flags: &Flags) -> Result<()> {
    let seed = flags.training.seed;
    let device = flags.training.device.open()?;
    let ((tokenizer, tokens), default_length) = if flags.data.is_empty() {
        say!(
            "no --data was given, so the molecules are generated, and are of no chemical interest"
        );
        (tokenize(&SyntheticMolecules::new(50_000, 0))?, RunLength::Minutes(2.0))
    } else {
        (
            tokenize(&SmilesFiles::open(&flags.data)?.column(flags.column.as_deref()))?,
            RunLength::Epochs(1),
        )
    };

    let max_length = flags.max_length.unwrap_or(tokens.longest());
    let molecules = Subset::up_to_length(tokens, max_length)?;
    if molecules.left_out() > 0 {
        say!(
            "left out {} molecules that are longer than --max-length {max_length}",
            molecules.left_out()
        );
    }
    let held_out = molecules.len().div_ceil(100).min(2000).min(molecules.len() - 1);
    let Split { train, validation, .. } = Split::new(molecules, held_out, seed)?;
    say!("{} molecules to train on, and {held_out} to validate on", train.len());

    let model = Gpt2Config::new(tokenizer.vocab_size(), max_length)
        .layers(flags.layers)
        .width(flags.width)
        .heads(flags.heads)
        .special_ids(tokenizer.start_id(), tokenizer.end_id(), tokenizer.pad_id())
        .init(seed, &device)?;
    let loader = flags.training.loader(train.clone(), tokenizer.pad_id());
    let mut learner =
        Learner::new(model, CausalLm, loader, flags.training.settings(default_length))
            .notes(Settings::new().with("smiles_gpt", flags))
            .callback(Progress::new())
            .callback(StopOnSignal::install()?);
    if !validation.is_empty() {
        learner = learner.validation(validation);
    }
    let outcome = learner.run(&flags.out)?;

    let export = flags.out.join("model");
    outcome.model.export(&export)?;
    tokenizer.save(&export)?;
    say!("exported the model to {}", export.display());
    if outcome.finished && flags.samples > 0 {
        sample(
            &outcome.model,
            &tokenizer,
            &train,
            flags.samples,
            seed,
            &flags.out.join("samples.smi"),
        )?;
    }
    Ok(())
}

fn tokenize(source: &impl TextSource) -> Result<(SmilesTokenizer, TokenStore)> {
    let cache = TokenCache::default();
    let tokenizer = SmilesTokenizer::fit_cached(source, &cache)?;
    let tokens = cache.store(source, &tokenizer)?;
    say!(
        "{} molecules, {} tokens of {} kinds",
        tokens.len(),
        tokens.tokens(),
        tokenizer.vocab_size()
    );
    if tokens.skipped().total() > 0 {
        say!("skipped {}", tokens.skipped());
    }
    if let foreign @ [_, ..] = &tokenizer.foreign_tokens()[..] {
        let some = &foreign[..foreign.len().min(20)];
        say!("warning: rows that are not SMILES are trained on too; they hold {some:?}");
    }
    Ok((tokenizer, tokens))
}

fn sample(
    model: &Gpt2,
    tokenizer: &SmilesTokenizer,
    train: &impl Dataset<Item = TokenSample>,
    count: usize,
    seed: u64,
    path: &Path,
) -> Result<()> {
    say!("generating {count} molecules into {}", path.display());
    let generation = Generation::new().end_id(tokenizer.end_id()).seed(seed);
    let generated = generation.generate(model, &vec![[tokenizer.start_id()]; count])?;
    let samples = generated.iter().map(|ids| tokenizer.decode(ids)).collect::<Result<Vec<_>>>()?;
    fs::write(path, samples.join("\n") + "\n").map_err(|error| Error::io("write", path, error))?;

    let quality = SampleQuality::measure(&samples, train, tokenizer)?;
    Ok(writeln!(io::stdout(), "{quality}\n{}", samples[..count.min(5)].join("\n"))?)
}
