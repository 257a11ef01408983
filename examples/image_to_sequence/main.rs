//! Trains an encoder-decoder to read music from images, with a dataset, a collator, a model and an
//! objective that are all its own.

mod batch;
#[path = "../common/config.rs"]
mod config;
#[path = "../common/exit.rs"]
mod exit;
#[path = "../common/generate.rs"]
mod generate;
mod model;
mod objective;
mod reading;
mod scores;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::{Outcome, Seed, load_weights};

use crate::batch::ScoreCollator;
use crate::exit::say;
use crate::model::Reader;
use crate::objective::Transcription;
use crate::scores::Scores;

/// Trains a small model to read generated images of music. Run the same command again to resume.
#[derive(Parser)]
#[command(mut_args(generate::refusing_all_but(&[])))]
struct Flags {
    /// The run's folder
    #[arg(long, value_name = "DIR", default_value = "runs/image_to_sequence")]
    out: PathBuf,
    /// Train for this many steps
    #[arg(long, value_name = "N", group = "length")]
    steps: Option<u64>,
    /// Train for this many passes over the data [default: 1]
    #[arg(long, value_name = "N", group = "length")]
    epochs: Option<u64>,
    /// Train for this long, over all restarts
    #[arg(long, value_name = "X", group = "length")]
    minutes: Option<f64>,
    /// Save and exit after this step, leaving the schedule as it is
    #[arg(long, value_name = "N")]
    stop_after: Option<u64>,
    /// Steps between checkpoints; 0 saves only the last
    #[arg(long, value_name = "N", default_value_t = 500)]
    save_every: u64,
    /// auto, cpu, cuda or vulkan
    #[arg(long, value_name = "NAME", default_value_t)]
    device: DeviceChoice,
    /// The seed of the weights, the images and their order
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Train nothing, and read images with this run's newest weights, or with this checkpoint's
    #[arg(long, value_name = "FOLDER")]
    generate: Option<PathBuf>,
    /// New images to read at the end
    #[arg(long, value_name = "N", default_value_t = 2)]
    samples: usize,
}

fn main() -> ExitCode {
    let flags: Flags = config::parse();
    exit::run(World::join(), || {
        let device = flags.device.open()?;
        let model = match &flags.generate {
            Some(_) if !exit::is_first() => return Ok(()),
            Some(folder) => load_weights(Reader::new(&device), folder)?,
            None => match train(&flags, &device)? {
                Outcome { model, finished: true, .. } if exit::is_first() => model,
                _ => return Ok(()),
            },
        };
        let unseen = Scores::new(flags.samples, Seed::new(flags.seed).derive("samples"));
        reading::print(&model, &unseen, &device)
    })
}

fn train(flags: &Flags, device: &Device) -> Result<Outcome<Reader>> {
    let length = (flags.steps.map(RunLength::Steps))
        .or(flags.minutes.map(RunLength::Minutes))
        .unwrap_or(RunLength::Epochs(flags.epochs.unwrap_or(1)));
    let settings = RunSettings::new(length)
        .schedule(Schedule::new(3e-3))
        .eval_every(250)
        .save_every(flags.save_every)
        .stop_after(flags.stop_after);

    let seed = Seed::new(flags.seed);
    let scores = Scores::new(6000, seed.derive("training"));
    say!("{} generated images to train on: half single staves, half full pages", scores.len());
    let loader = Loader::new(scores, ScoreCollator, Budget::Samples(4)).seed(seed);
    Learner::new(Reader::new(device), Transcription, loader, settings)
        .validation(Scores::new(64, seed.derive("validation")))
        .callback(Progress::new())
        .callback(StopOnSignal::install()?)
        .run(&flags.out)
}
