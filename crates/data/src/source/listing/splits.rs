//! Keeps the test and validation files of a folder out of its training data.

use std::path::{Path, PathBuf};

use emberloom_core::{Error, Result};

use super::words;
use crate::Skipped;
use crate::source::format::is_source_extension;
use crate::source::input::extension;

/// Each split, and the words that name it.
const SPLITS: [(&str, &[&str]); 3] = [
    ("train", &["train", "training"]),
    ("validation", &["validation", "valid", "dev", "val"]),
    ("test", &["test", "testing", "eval", "evaluation", "heldout", "holdout"]),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Split {
    Train,
    HeldOut,
    Unnamed,
}

/// The train files, if `files` also has test or validation files. Otherwise all of them.
pub(super) fn keep_train(
    folder: &Path,
    mut files: Vec<PathBuf>,
    skipped: &mut Skipped,
) -> Result<Vec<PathBuf>> {
    let split = |file: &Path| split_of(file.strip_prefix(folder).unwrap_or(file));
    let of = |wanted| files.iter().filter(|file| split(file) == wanted).collect::<Vec<_>>();
    let [train, held_out, unnamed] = [Split::Train, Split::HeldOut, Split::Unnamed].map(of);
    let Some(example) = held_out.first().map(|file| file.display()) else { return Ok(files) };
    let shown = folder.display();
    if train.is_empty() {
        tracing::warn!(
            "{example} is named like test data, and is read as no file in {shown} is named train; \
             give a pattern to leave it out"
        );
        return Ok(files);
    }
    if unnamed.len() > train.len() + held_out.len() {
        return Err(Error::data(format!(
            "{} and {example} are named like splits, but most files in {shown} are not; give the \
             files to read, or a pattern",
            train[0].display()
        )));
    }
    held_out.iter().for_each(|_| skipped.count("files of splits other than train"));
    unnamed.iter().for_each(|_| skipped.count("files of no split"));
    if let Some(file) = unnamed.first().map(|file| file.display()) {
        tracing::warn!(
            "only the train split of {shown} is read; give a pattern to read files such as {file}"
        );
    }
    files.retain(|file| split(file) == Split::Train);
    Ok(files)
}

/// A held-out name anywhere in the path decides. A name such as `train_test_split` says nothing.
fn split_of(path: &Path) -> Split {
    let mut split = Split::Unnamed;
    for name in path {
        let named = splits_named(&name.to_string_lossy());
        match (named.contains(&"train"), named.iter().any(|&split| split != "train")) {
            (false, true) => return Split::HeldOut,
            (true, false) => split = Split::Train,
            _ => {}
        }
    }
    split
}

/// The splits that the words of `name` stand for, in their order.
pub(crate) fn splits_named(name: &str) -> Vec<&'static str> {
    let split = |word| SPLITS.iter().find(|(_, words)| words.contains(&word));
    words(&name.to_lowercase()).filter_map(split).map(|&(split, _)| split).collect()
}

/// Warns if a pattern matches both train data and test or validation data.
pub(super) fn report_mixed(pattern: &Path, matches: &[PathBuf]) {
    let Some(first) = matches.first() else { return };
    // The folders that all the matches are in tell none from another.
    let is_shared = |folder: &&Path| matches.iter().all(|path| path.starts_with(folder));
    let shared = first.ancestors().find(is_shared).unwrap_or(Path::new(""));
    let example = |wanted| {
        let mut data = matches.iter().filter(|path| !is_source_extension(&extension(path)));
        data.find(|path| split_of(path.strip_prefix(shared).unwrap_or(path)) == wanted)
    };
    if let (Some(train), Some(held_out)) = (example(Split::Train), example(Split::HeldOut)) {
        tracing::warn!(
            "{} matches {} as well as {}, and both are read; narrow it to leave out test data",
            pattern.display(),
            held_out.display(),
            train.display()
        );
    }
}
