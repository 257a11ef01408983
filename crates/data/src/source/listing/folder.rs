//! Lists the data files in a folder.

use std::path::{Path, PathBuf};

use emberloom_core::{Error, Result};
use walkdir::WalkDir;

use super::notes::is_note;
use super::{is_hidden, saved, splits};
use crate::Skipped;
use crate::source::corpus;
use crate::source::input::extension;

/// The visible files under `folder` that have one of `extensions`, sorted by name, and the indices
/// of corpora if it `takes_corpora`. Notes are left out, and so are the other splits if one is `train`.
pub(super) fn list(
    folder: &Path,
    extensions: &[&str],
    takes_corpora: bool,
    skipped: &mut Skipped,
) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut walk = walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()));
    while let Some(entry) = walk.next() {
        let entry = entry.map_err(|error| Error::io("list", folder, error.into()))?;
        let path = entry.path();
        if entry.file_type().is_dir() {
            if let Some(shards) = saved::shards(path, skipped)? {
                files.extend(shards);
                walk.skip_current_dir();
            }
        } else if takes_corpora && let Some(index) = corpus::index_of(path) {
            files.extend(Some(index).filter(|index| index == path));
        } else if is_note(path) {
            skipped.count("READMEs, licences and metadata");
        } else if extensions.contains(&extension(path).as_str()) {
            files.push(entry.into_path());
        } else {
            skipped.count("files of other types");
        }
    }
    if files.is_empty() {
        let (folder, extensions) = (folder.display(), extensions.join(", ."));
        return Err(Error::data(format!(
            "the folder {folder} holds no file that ends in .{extensions}, other than READMEs, \
             licences and metadata"
        )));
    }
    splits::keep_train(folder, files, skipped)
}
