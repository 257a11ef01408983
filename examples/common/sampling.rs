//! What the language models' examples share when they generate.

use std::path::{Path, PathBuf};

use emberloom::burn::module::Module;
use emberloom::{Error, HtmlReport, Result, load_weights};

use crate::exit::say;

/// The export of the run in `folder`, or `folder` itself if it is not a run's.
pub(crate) fn export_in(folder: &Path) -> Result<PathBuf> {
    let export = folder.join("model");
    let problem = if folder.join("manifest.json").exists() {
        "a checkpoint has no tokenizer; give its run's folder"
    } else if !is_run(folder) {
        return Ok(folder.to_owned());
    } else if export.is_dir() {
        return Ok(export);
    } else {
        "that run has exported no model; its command with --stop-after 1 exports the last checkpoint"
    };
    Err(Error::setting("--generate", folder.display(), problem))
}

/// The exported `model` with the weights that the run in `folder` has now. It may have gone on since.
pub(crate) fn up_to_date<M: Module>(model: M, folder: &Path) -> Result<M> {
    let mut entries = folder.join("checkpoints").read_dir().into_iter().flatten().flatten();
    if !is_run(folder) || !entries.any(|it| it.file_name().to_string_lossy().starts_with("step-")) {
        return Ok(model);
    }
    load_weights(model, folder).inspect_err(|_| {
        say!("--generate {} takes the run's last export instead", folder.join("model").display());
    })
}

fn is_run(folder: &Path) -> bool {
    folder.join("run.json").exists()
}

/// Parses a temperature. It is needed only after training, which is too late to refuse it.
pub(crate) fn temperature(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it| (0.0..f64::INFINITY).contains(it)).ok_or("it must be 0 or more")
}

/// Adds `samples` to the report of the run in `folder`. That is nothing to fail for.
pub(crate) fn show_in_report(folder: &Path, samples: &[String]) {
    if let Err(error) = HtmlReport::new(folder).samples(samples).write() {
        say!("warning: {error}");
    }
}
