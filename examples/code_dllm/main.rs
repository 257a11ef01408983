//! Trains a masked diffusion model on code, from nothing or from a causal model.

#[path = "../common/config.rs"]
mod config;
#[path = "../common/exit.rs"]
mod exit;
mod flags;
#[path = "../common/generate.rs"]
mod generate;
#[path = "../common/initial.rs"]
mod initial;
#[path = "../common/reveal.rs"]
mod reveal;
#[path = "../common/sampling.rs"]
mod sampling;
#[path = "../common/training/mod.rs"]
mod training;
mod writing;

use std::path::Path;
use std::process::ExitCode;

use emberloom::adapter::{EndPadded, Limited};
use emberloom::bpe::{BpeKind, BpeTrainer};
use emberloom::burn::tensor::Device;
use emberloom::humaneval::Problem;
use emberloom::mock::MockDataset;
use emberloom::prelude::*;
use emberloom::source::find_source_code;
use emberloom::{HfModel, OpenDllm, Outcome, Prediction, Settings};

use crate::exit::say;
use crate::flags::{Flags, Shape};
use crate::training::{Defaults, Job, OptimizerKind};

type Samples = Box<dyn Dataset<Item = TokenSample>>;

fn main() -> ExitCode {
    let flags: Flags = config::parse();
    exit::run(World::join(), || {
        let device = flags.training.open_device()?;
        if let Some(folder) = &flags.writing.generate {
            return if exit::is_first() { generate_from(&flags, &device, folder) } else { Ok(()) };
        }
        let initial = flags.init.as_ref().map(|model| load(&flags, model, &device)).transpose()?;
        match &flags.mock {
            Some(config) => train_on_mock(&flags, &device, initial, config),
            None => train_on_code(&flags, &device, initial),
        }
    })
}

fn generate_from(flags: &Flags, device: &Device, folder: &Path) -> Result<()> {
    let problems = flags.writing.humaneval.as_ref().map(Problem::read_all).transpose()?;
    let mut saved = Pretrained::load(sampling::export_in(folder)?, device)?;
    if saved.model.prediction() == Prediction::NextToken {
        let problem = "that is a causal model; train it with --init to make a diffusion model";
        return Err(Error::setting("--generate", folder.display(), problem));
    }
    saved.model = sampling::up_to_date(saved.model, folder)?;
    writing::print_samples(flags, &saved)?;
    problems.map_or(Ok(()), |problems| writing::complete(flags, &saved, &problems, Path::new(".")))
}

fn train_on_code(flags: &Flags, device: &Device, initial: Option<Pretrained>) -> Result<()> {
    let problems = flags.writing.humaneval.as_ref().map(Problem::read_all).transpose()?;
    let files = if flags.data.is_empty() {
        let found = find_source_code()?;
        say!("no --data was given, so it trains on {found}");
        DataFiles::source_tree(found.files())?
    } else {
        DataFiles::open(&flags.data)?.column(flags.column.as_deref())
    };
    let cache = TokenCache::default();
    let mut pretrained = match initial {
        Some(initial) => initial,
        None => {
            let trainer = BpeTrainer::new(BpeKind::Qwen2, flags.shape.vocab_size);
            let tokenizer = trainer
                .special_tokens([OpenDllm::MASK])
                .show_progress()
                .train_cached(&files, &cache)?;
            let tokenizer = tokenizer.with_special_token("mask_token", OpenDllm::MASK)?;
            Pretrained::new(new_model(flags, device)?, tokenizer)?
        }
    };
    let is_chat = files.describe().next().transpose()?.is_some_and(|it| it.chat_schema().is_some());
    if is_chat {
        pretrained = pretrained.for_chat()?;
    } else if let Some(multiple) = flags.pad_answers {
        return Err(Error::setting("--pad-answers", multiple, "the data are not chats"));
    }
    let documents = cache.store_records(&files, &pretrained.tokenizer)?;
    say!(
        "{} documents with {} tokens; skipped {}",
        documents.len(),
        documents.tokens(),
        documents.skipped()
    );

    let Split { train: kept, validation, .. } = Split::share(documents, 0.05, flags.training.seed)?;
    let max_length = max_length(flags, &pretrained.model)?;
    let cut = |name: &str, documents| -> Result<Samples> {
        let limit = if is_chat { Limited::truncate } else { Limited::split };
        let samples = limit(documents, max_length)?;
        say!("{name}: {}", samples.summary());
        Ok(match flags.pad_answers.zip(pretrained.tokenizer.end_id()) {
            Some((multiple, end)) => Box::new(EndPadded::new(samples, end, multiple, max_length)?),
            None => Box::new(samples),
        })
    };
    let samples = cut("training", kept)?;
    let validation = (!validation.is_empty()).then(|| cut("validation", validation)).transpose()?;
    let mask_id = pretrained.mask_id()?;
    let Some(outcome) = train(flags, pretrained.model, mask_id, samples, validation)? else {
        return Ok(());
    };
    pretrained.model = outcome.model;
    pretrained.export(flags.out.join("model"))?;
    say!("exported the model to {}", flags.out.join("model").display());
    if !outcome.finished {
        return Ok(());
    }
    sampling::show_in_report(&flags.out, &writing::print_samples(flags, &pretrained)?);
    problems.map_or(Ok(()), |problems| writing::complete(flags, &pretrained, &problems, &flags.out))
}

fn train_on_mock(
    flags: &Flags,
    device: &Device,
    initial: Option<Pretrained>,
    config: &str,
) -> Result<()> {
    let (mask_id, model) = match &initial {
        Some(initial) => (initial.mask_id()?, initial.model.clone()),
        None => (flags.shape.vocab_size.saturating_sub(1) as u32, new_model(flags, device)?),
    };
    let max_length = max_length(flags, &model)?;
    let mock = MockDataset::new(&config.parse()?, max_length, 0, flags.training.seed)?;
    let mock = Limited::truncate(mock.vocab_size(mask_id as usize)?, max_length)?;
    let held_out = (mock.len() / 20).min(16);
    let Split { train: kept, validation, .. } = Split::new(mock, held_out, flags.training.seed)?;
    let validation = (held_out > 0).then(|| Box::new(validation) as Samples);
    let Some(Outcome { model, .. }) = train(flags, model, mask_id, Box::new(kept), validation)?
    else {
        return Ok(());
    };
    let Some(mut pretrained) = initial else {
        return model.export(flags.out.join("model"));
    };
    pretrained.model = model;
    pretrained.export(flags.out.join("model"))
}

fn load(flags: &Flags, model: &Path, device: &Device) -> Result<Pretrained> {
    let loaded = initial::load(model, &flags.out, device)?;
    match loaded.tokenizer.mask_id() {
        Some(_) => Ok(loaded),
        None => loaded.with_special_token("mask_token", OpenDllm::MASK),
    }
}

fn new_model(flags: &Flags, device: &Device) -> Result<HfModel> {
    let Shape { vocab_size, layers, width, heads } = flags.shape;
    let key_value_heads = (1..=heads / 2).rfind(|&half| heads.is_multiple_of(half)).unwrap_or(1);
    let max_length = flags.max_length.unwrap_or(flags.default_max_length());
    let config = LlamaConfig::qwen2(vocab_size, max_length).layers(layers).width(width);
    let config =
        config.heads(heads).key_value_heads(key_value_heads).prediction(Prediction::Masked);
    Ok(config.init(flags.training.seed, device)?.into())
}

fn max_length(flags: &Flags, model: &HfModel) -> Result<usize> {
    let default =
        if flags.writing.generate.is_some() { usize::MAX } else { flags.default_max_length() };
    initial::max_length(flags.max_length, default, model)
}

/// Only rank 0 gets the outcome.
fn train(
    flags: &Flags,
    model: HfModel,
    mask_id: u32,
    samples: Samples,
    validation: Option<Samples>,
) -> Result<Option<Outcome<HfModel>>> {
    let (defaults, objective) = match flags.recipe() {
        Some(recipe) => {
            let defaults = Defaults {
                length: RunLength::Steps(OpenDllm::STEPS),
                schedule: recipe.schedule(),
                tokens_per_step: OpenDllm::TOKENS_PER_STEP,
                micro_batch_tokens: Some(OpenDllm::MICRO_BATCH_TOKENS),
                optimizer: OptimizerKind::Adamw,
                // The recipe's decay is that of a group, which would win over the flag.
                adamw: flags.training.weight_decay.map_or(recipe.optimizer(), |_| AdamW::new()),
                muon: Muon::new().weight_decay(OpenDllm::WEIGHT_DECAY),
            };
            (defaults, recipe.objective(mask_id))
        }
        None => {
            let defaults = Defaults::new(!flags.data.is_empty());
            let defaults = match flags.init {
                Some(_) => Defaults { schedule: Schedule::new(3e-4), ..defaults },
                None => defaults.for_new_model(&flags.training, flags.shape.width),
            };
            (defaults, MaskedDiffusion::new(mask_id))
        }
    };
    let objective = flags.weighting.into_iter().fold(objective, MaskedDiffusion::weighting);
    let shift = flags.shift.unwrap_or(flags.recipe.is_some() || model.prediction().shift() > 0);
    let model =
        model.predicting(if shift { Prediction::MaskedShifted } else { Prediction::Masked });

    let fixed = Settings::new().with("max_length", max_length(flags, &model)?);
    let job = Job {
        model,
        objective,
        samples,
        validation,
        defaults,
        batch_warm_up: Some((OpenDllm::FIRST_STEP_TOKENS, flags.batch_warmup_steps)),
        notes: Settings::new().with("code_dllm", flags),
        fixed: Some(fixed.with("pad_answers", flags.pad_answers)),
    };
    Ok(flags.training.run(job, &flags.out)?.filter(|_| exit::is_first()))
}
