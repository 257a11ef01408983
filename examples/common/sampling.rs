//! What the language models' examples share when they generate.

use std::path::{Path, PathBuf};

use emberloom::{Error, HtmlReport, Result};

use crate::exit::say;

/// The export of the run in `folder`, or `folder` itself if it is not a run's.
pub(crate) fn export_in(folder: &Path) -> Result<PathBuf> {
    let export = folder.join("model");
    if !folder.join("run.json").exists() {
        Ok(folder.to_owned())
    } else if export.is_dir() {
        Ok(export)
    } else {
        let problem = "that run has exported no model; it does when it finishes or is stopped";
        Err(Error::setting("--generate", folder.display(), problem))
    }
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
