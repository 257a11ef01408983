//! Trains a GPT-2 on molecules, exports it, and judges what it generates.

#[path = "common/config.rs"]
mod config;
#[path = "common/exit.rs"]
mod exit;
#[path = "common/generate.rs"]
mod generate;
#[path = "common/sampling.rs"]
mod sampling;
#[path = "common/training/mod.rs"]
mod training;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use clap::Parser;
use emberloom::adapter::Subset;
use emberloom::burn::tensor::Device;
use emberloom::mock::{MockConfig, MockDataset};
use emberloom::prelude::*;
use emberloom::smiles::{SampleQuality, SmilesFiles, SmilesTokenizer, SyntheticMolecules};
use emberloom::{Gpt2, HfModel, Outcome, Settings, TextSource, TokenStore};
use serde::Serialize;

use crate::exit::say;
use crate::training::{Defaults, Job};

/// Trains a GPT-2 on molecules. Run the same command again to resume.
///
/// With --data it trains for one epoch. Without, it trains for two minutes on molecules that it makes
/// up. A step has 2048 tokens. Up to a width of 128 the optimizer is Muon, at a peak rate of about
/// 8e-3. Above, it is AdamW at 0.4 over the width.
#[derive(Parser, Serialize)]
#[command(mut_args(generate::refusing_all_but(&["data", "column", "temperature"])))]
struct Flags {
    /// Files of SMILES (text, CSV, JSON, Parquet or Arrow), folders of them, or data sets on the Hub
    #[arg(long, value_name = "PATH", num_args = 1..)]
    data: Vec<PathBuf>,
    /// The column of molecules, by name or by number from 1 [default: found from the content]
    #[arg(long, value_name = "NAME", requires = "data", conflicts_with = "mock")]
    column: Option<String>,
    /// Train on mock tokens in place of molecules, configured as in Megatron-LM
    #[arg(long, value_name = "JSON_OR_PATH", conflicts_with = "data")]
    mock: Option<String>,
    /// The number of kinds of mock tokens
    #[arg(
        long,
        value_name = "N",
        default_value_t = 256,
        requires = "mock",
        conflicts_with = "data"
    )]
    vocab_size: usize,
    /// The run's folder
    #[arg(long, value_name = "DIR", default_value = "runs/smiles_gpt")]
    out: PathBuf,
    /// The most tokens in a molecule, with its start and end; longer ones are counted and left out
    /// [default: the longest, or 1024 with --mock]
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,
    /// The number of transformer blocks
    #[arg(long, value_name = "N", default_value_t = 6)]
    layers: usize,
    /// The size of a hidden state
    #[arg(long, value_name = "N", default_value_t = 96)]
    width: usize,
    /// The number of attention heads [default: 6, or 4 if 6 does not divide the width]
    #[arg(long, value_name = "N")]
    heads: Option<usize>,
    /// Train nothing, and print molecules from this run, export or model on the Hub. With --data,
    /// their novelty is measured against it
    #[arg(long, value_name = "FOLDER_OR_HUB_ID")]
    #[serde(skip)]
    generate: Option<PathBuf>,
    /// Molecules to generate at the end
    #[arg(long, value_name = "N", default_value_t = 1000)]
    samples: usize,
    /// What each of them starts with
    #[arg(long, value_name = "SMILES", conflicts_with = "mock")]
    prompt: Option<String>,
    /// 0 always takes the likeliest token
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = sampling::temperature)]
    temperature: f64,
    #[command(flatten)]
    #[serde(flatten)]
    training: training::Training,
}

fn main() -> ExitCode {
    let flags: Flags = config::parse();
    exit::run(World::join(), || {
        let device = flags.training.open_device()?;
        match (&flags.generate, &flags.mock) {
            (Some(_), _) if !exit::is_first() => Ok(()),
            (Some(folder), _) => generate_from(&flags, &device, folder),
            (None, Some(config)) => train_on_mock(&flags, &device, &config.parse()?),
            (None, None) => train_on_molecules(&flags, &device),
        }
    })
}

fn generate_from(flags: &Flags, device: &Device, folder: &Path) -> Result<()> {
    let export = sampling::export_in(folder)?;
    let model = match Pretrained::load(&export, device)?.model {
        HfModel::Gpt2(model) => sampling::up_to_date(model, folder)?.into(),
        other => other,
    };
    let tokenizer = SmilesTokenizer::load(&export)?;
    let known = (!flags.data.is_empty()).then(|| molecules(flags)).transpose()?;
    let samples = sample(flags, &model, &tokenizer)?;
    samples.iter().try_for_each(|sample| writeln!(io::stdout(), "{sample}"))?;
    if let Some((tokenizer, known)) = known {
        say!("{}", SampleQuality::measure(&samples, &known, &tokenizer)?);
    } else {
        let quality = SampleQuality::measure(&samples, &InMemory::new([]), &tokenizer)?;
        let (validity, uniqueness) = (quality.validity(), quality.uniqueness());
        say!("validity {validity:.3}, uniqueness {uniqueness:.3}; novelty needs --data");
    }
    Ok(())
}

fn train_on_molecules(flags: &Flags, device: &Device) -> Result<()> {
    let (tokenizer, tokens) = molecules(flags)?;
    let max_length = flags.max_length.unwrap_or(tokens.longest());
    let molecules = Subset::up_to_length(tokens, max_length)?;
    if molecules.left_out() > 0 {
        say!(
            "left out {} molecules that are longer than --max-length {max_length}",
            molecules.left_out()
        );
    }
    // After training would be too late to refuse it.
    prompt(flags, &tokenizer, max_length)?;

    let config = Gpt2Config::new(tokenizer.vocab_size(), max_length).special_ids(
        tokenizer.start_id(),
        tokenizer.end_id(),
        tokenizer.pad_id(),
    );
    let Some((outcome, trained_on)) = train(flags, device, config, molecules)? else {
        return Ok(());
    };
    tokenizer.save(flags.out.join("model"))?;
    if outcome.finished && flags.samples > 0 {
        let (samples, path) =
            (sample(flags, &outcome.model, &tokenizer)?, flags.out.join("samples.smi"));
        fs::write(&path, samples.join("\n") + "\n")
            .map_err(|error| Error::io("write", &path, error))?;
        say!("wrote {}", path.display());
        let quality = SampleQuality::measure(&samples, &trained_on, &tokenizer)?;
        writeln!(io::stdout(), "{quality}\n{}", samples[..samples.len().min(5)].join("\n"))?;
        sampling::show_in_report(&flags.out, &samples[..samples.len().min(12)]);
    }
    Ok(())
}

fn train_on_mock(flags: &Flags, device: &Device, config: &MockConfig) -> Result<()> {
    let max_length = flags.max_length.unwrap_or(1024);
    let mock = MockDataset::new(config, max_length, 0, flags.training.seed)?
        .vocab_size(flags.vocab_size)?;
    let (cut, short) = (mock.truncated(), mock.left_out());
    say!("of the mock samples, {cut} were cut to {max_length} tokens, and {short} were too short");
    // As in Megatron-LM, a sample may have that many targets, and so one token more.
    train(flags, device, Gpt2Config::new(flags.vocab_size, max_length + 1), mock).map(drop)
}

/// With the samples that were not held out.
type Trained<D> = (Outcome<Gpt2>, Subset<Arc<D>>);

/// Trains and exports the model, which only rank 0 gets.
fn train<D>(
    flags: &Flags,
    device: &Device,
    config: Gpt2Config,
    samples: D,
) -> Result<Option<Trained<D>>>
where
    D: Dataset<Item = TokenSample> + 'static,
{
    let held_out = samples.len().div_ceil(100).min(2000).min(samples.len() - 1);
    let Split { train, validation, .. } = Split::new(samples, held_out, flags.training.seed)?;
    say!("{} samples to train on, and {held_out} to validate on", train.len());

    let model = config
        .layers(flags.layers)
        .width(flags.width)
        .heads(flags.heads.unwrap_or(if flags.width.is_multiple_of(6) { 6 } else { 4 }))
        .init(flags.training.seed, device)?;
    let defaults = Defaults { tokens_per_step: 2048, ..Defaults::new(!flags.data.is_empty()) }
        .for_new_model(&flags.training, flags.width);
    let job = Job {
        model,
        objective: CausalLm::new(),
        samples: train.clone(),
        validation: (!validation.is_empty()).then_some(validation),
        defaults,
        batch_warm_up: None,
        notes: Settings::new().with("smiles_gpt", flags),
        fixed: None,
    };
    let Some(outcome) = flags.training.run(job, &flags.out)?.filter(|_| exit::is_first()) else {
        return Ok(None);
    };
    let export = flags.out.join("model");
    outcome.model.export(&export)?;
    say!("exported the model to {}", export.display());
    Ok(Some((outcome, train)))
}

fn molecules(flags: &Flags) -> Result<(SmilesTokenizer, TokenStore)> {
    if flags.data.is_empty() {
        say!(
            "no --data was given, so the molecules are generated, and are of no chemical interest"
        );
        return tokenize(&SyntheticMolecules::new(50_000, 0));
    }
    tokenize(&SmilesFiles::open(&flags.data)?.column(flags.column.as_deref()))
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

/// The ids of `--prompt`, from the start token on.
fn prompt(flags: &Flags, tokenizer: &SmilesTokenizer, max_length: usize) -> Result<Vec<u32>> {
    let text = flags.prompt.as_deref().unwrap_or_default();
    let mut ids = tokenizer.encode(text).map_err(|error| error.context("--prompt"))?;
    if ids.len() > max_length {
        let problem = format!("a molecule has at most {max_length} tokens, with its start and end");
        return Err(Error::setting("--prompt", text, problem));
    }
    ids.pop();
    Ok(ids)
}

fn sample(
    flags: &Flags,
    model: &impl LanguageModel,
    tokenizer: &SmilesTokenizer,
) -> Result<Vec<String>> {
    let (count, prompt) = (flags.samples, &prompt(flags, tokenizer, model.max_length())?[..]);
    let generation = Generation::new()
        .end_id(tokenizer.end_id())
        .temperature(flags.temperature)
        .seed(flags.training.seed)
        .precision(flags.training.precision);
    say!("generating {count} molecules");
    let start = Instant::now();
    let generated = generation.generate(model, &vec![prompt; count])?;
    say!("generated {count} molecules in {:.3} s", start.elapsed().as_secs_f64());
    generated.iter().map(|ids| tokenizer.decode(&[prompt, ids].concat())).collect()
}
