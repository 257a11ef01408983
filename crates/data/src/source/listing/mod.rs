//! Turns files, folders and patterns into lists of files.

mod folder;
pub(crate) mod notes;
mod pattern;
mod saved;
pub(crate) mod splits;
mod tree;

use std::path::{Path, PathBuf};

use emberloom_core::Result;

use self::tree::Tree;
use super::format::DATA_EXTENSIONS;
use super::{FileFormat, Skipped, corpus};

/// A file, with its format if its place settles that.
pub(super) type Listed = (PathBuf, Option<FileFormat>);

/// The files that `path` stands for. Those in folders must have one of `extensions`.
pub(crate) fn list_files(
    path: &Path,
    extensions: &[&str],
    skipped: &mut Skipped,
) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in pattern::expand(path)? {
        if path.is_dir() {
            files.extend(folder::list(&path, extensions, false, skipped)?);
        } else {
            files.push(path);
        }
    }
    Ok(files)
}

/// The files that `path` stands for, where a folder may be one of data or a tree of sources.
pub(super) fn find(path: &Path, skipped: &mut Skipped) -> Result<Vec<Listed>> {
    let mut files = Vec::new();
    for path in pattern::expand(path)? {
        if !path.is_dir() {
            files.push(listed(path));
            continue;
        }
        let tree = Tree::walk(&path)?;
        if tree.is_mostly_source() {
            files.extend(tree.into_documents(skipped)?);
        } else {
            let data = folder::list(&path, &DATA_EXTENSIONS, true, skipped)?;
            files.extend(data.into_iter().map(listed));
        }
    }
    let example = |format| files.iter().find(|file| file.1 == format).map(|file| file.0.display());
    if let (Some(corpus), Some(other)) = (example(Some(FileFormat::Megatron)), example(None)) {
        tracing::warn!(
            "both {corpus} and {other} are read; if the corpus was made from the other files, give \
             only one of them"
        );
    }
    Ok(files)
}

/// A corpus is listed by its index, however it was named.
fn listed(path: PathBuf) -> Listed {
    corpus::index_of(&path).map_or((path, None), |index| (index, Some(FileFormat::Megatron)))
}

/// The files that `path` stands for, each as one record.
pub(super) fn find_documents(path: &Path, skipped: &mut Skipped) -> Result<Vec<Listed>> {
    let mut files = Vec::new();
    for path in pattern::expand(path)? {
        if path.is_dir() {
            files.extend(Tree::walk(&path)?.into_documents(skipped)?);
        } else {
            files.push((path, Some(FileFormat::Document)));
        }
    }
    Ok(files)
}

/// Hidden files, and the folders of runs, whose generated samples must not become training data.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        || ["run.json", ".lock"].iter().all(|name| path.join(name).exists())
}

/// The runs of letters in a name.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphabetic())
}
