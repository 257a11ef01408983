//! Lists a tree of source files as Git sees it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use emberloom_core::{Error, Result};
use ignore::WalkBuilder;

use super::{Listed, is_hidden, is_note};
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

    /// Whether source files outnumber data files. Ignored data counts, as most data is ignored.
    pub(super) fn is_mostly_source(&self) -> bool {
        let extensions = |paths: &[PathBuf]| -> Vec<String> {
            paths.iter().filter(|path| !is_note(path)).map(|path| extension(path)).collect()
        };
        let (kept, ignored) = (extensions(&self.kept), extensions(&self.ignored));
        let data = kept.iter().chain(&ignored).filter(|e| DATA_EXTENSIONS.contains(&e.as_str()));
        kept.iter().filter(|extension| is_source_extension(extension)).count() > data.count()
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
