//! Lists a tree of source files as Git sees it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use emberloom_core::{Error, Result};
use ignore::WalkBuilder;

use super::notes::is_note;
use super::{Listed, is_hidden};
use crate::source::corpus;
use crate::source::format::{DATA_EXTENSIONS, is_source_extension};
use crate::source::input::extension;
use crate::{FileFormat, Skipped};

pub(super) struct Tree {
    root: PathBuf,
    /// All but the folders, sorted by name.
    kept: Vec<PathBuf>,
    /// What `.gitignore` names. An ignored folder is one entry.
    ignored: Vec<PathBuf>,
}

impl Tree {
    pub(super) fn walk(root: &Path) -> Result<Self> {
        let failed = |error| Error::io("list", root, error);
        // The rules of the folders above count only within a repository. Those of the user and of
        // one clone never do, so that the same tree gives the same records everywhere.
        let absolute = root.canonicalize().map_err(failed)?;
        let in_repository = absolute.ancestors().any(|folder| folder.join(".git").exists());
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(false).git_ignore(true);
        walk.parents(in_repository).require_git(in_repository);
        walk.filter_entry(|entry| !is_hidden(entry.path())).sort_by_file_name(Ord::cmp);

        let (mut folders, mut kept) = (Vec::new(), Vec::new());
        for entry in walk.build() {
            let entry = entry.map_err(|error| failed(io::Error::other(error)))?;
            let is_folder = entry.depth() == 0 || entry.file_type().is_some_and(|t| t.is_dir());
            if is_folder { &mut folders } else { &mut kept }.push(entry.into_path());
        }

        // The walk does not say what it left out.
        let walked: HashSet<&PathBuf> = folders.iter().chain(&kept).collect();
        let mut ignored = Vec::new();
        for folder in &folders {
            for entry in fs::read_dir(folder).map_err(failed)? {
                let path = entry.map_err(failed)?.path();
                if !walked.contains(&path) && !is_hidden(&path) {
                    ignored.push(path);
                }
            }
        }
        Ok(Self { root: root.to_owned(), kept, ignored })
    }

    /// Whether source files have more bytes than data files, with a warning if there are both.
    /// Ignored data counts, as most data is ignored.
    pub(super) fn is_mostly_source(&self) -> bool {
        let source = bytes(self.kept.iter(), |path| is_source_extension(&extension(path)));
        let data = bytes(self.kept.iter().chain(&self.ignored), |path| {
            DATA_EXTENSIONS.contains(&extension(path).as_str()) || corpus::index_of(path).is_some()
        });
        let (Some(source), Some(data)) = (source, data) else { return source.is_some() };
        let choice = if source > data {
            "each file is read as one record; give the data files or a pattern to read the data"
        } else {
            "only the data is read; open it as a source tree to read the code"
        };
        let root = self.root.display();
        tracing::warn!("{root} holds {source} bytes of code and {data} of data, so {choice}");
        source > data
    }

    pub(super) fn into_documents(self, skipped: &mut Skipped) -> Result<Vec<Listed>> {
        let (files, others): (Vec<_>, Vec<_>) = self.kept.into_iter().partition(|p| p.is_file());
        others.iter().for_each(|_| skipped.count("links to no file, and special files"));
        self.ignored.iter().for_each(|_| skipped.count("files and folders in .gitignore"));
        if files.is_empty() {
            let root = self.root.display();
            return Err(Error::data(format!(
                "the folder {root} holds no file that Git would keep"
            )));
        }
        Ok(files.into_iter().map(|file| (file, Some(FileFormat::Document))).collect())
    }
}

/// The size of the files that pass `test`, notes aside. `None` if there are none.
fn bytes<'a>(paths: impl Iterator<Item = &'a PathBuf>, test: fn(&Path) -> bool) -> Option<u64> {
    let files = paths.filter(|path| test(path) && !is_note(path));
    files.map(|file| fs::metadata(file).map_or(0, |found| found.len())).reduce(u64::saturating_add)
}
