//! One repository's folder, laid out as `huggingface_hub` lays it out.
//!
//! ```text
//! datasets--owner--name/
//!     blobs/<id>                       a file's content
//!     refs/<revision>                  the commit that the revision last named
//!     snapshots/<commit>/<path>        a link to the blob
//!     .emberloom/v1/<commit>.listing   the listing, so that a part is never taken for the whole
//! ```

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use emberloom_core::{Error, Result, durable};

use super::id::Kind;
use super::listing::{Listing, RemoteFile, is_hash};
use crate::store::sealed;

pub(super) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub(super) fn new(root: &Path, kind: Kind, name: &str) -> Self {
        let name = format!("{}--{}", kind.plural(), name.replace('/', "--"));
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// The commit that `revision` is, or last named.
    pub(super) fn commit(&self, revision: &str) -> Option<String> {
        if is_hash(revision) {
            return Some(revision.to_owned());
        }
        let text = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        Some(text.trim().to_owned()).filter(|commit| is_hash(commit))
    }

    pub(super) fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        if is_hash(revision) || self.commit(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        durable::replace(&self.folder.join("refs").join(revision), commit)
    }

    /// A damaged listing counts as none, so that it is fetched again.
    pub(super) fn listing(&self, commit: &str) -> Option<Listing> {
        sealed::read(&self.listing_path(commit))
    }

    pub(super) fn set_listing(&self, listing: &Listing) -> Result<()> {
        let path = self.listing_path(&listing.commit);
        if self.listing(&listing.commit).is_some() {
            return Ok(());
        }
        sealed::write(&path, listing)
    }

    fn listing_path(&self, commit: &str) -> PathBuf {
        self.folder.join(".emberloom/v1").join(format!("{commit}.listing"))
    }

    /// Whether `huggingface_hub` noted that the commit has no file `name`.
    pub(super) fn is_known_absent(&self, commit: &str, name: &str) -> bool {
        self.folder.join(".no_exist").join(commit).join(name).exists()
    }

    /// The path of `file` in the commit's snapshot. If its content is missing, `fill` writes it.
    pub(super) fn file(
        &self,
        commit: &str,
        file: &RemoteFile,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<PathBuf> {
        file.check()?;
        let is_whole = |path: &Path| fs::metadata(path).is_ok_and(|found| found.len() == file.size);
        let path = self.snapshot(commit).join(&file.path);
        if is_whole(&path) {
            return Ok(path);
        }
        // Ranks that start together wait here for the one that downloads.
        let _lock = self.lock(file.blob())?;
        let blob = self.folder.join("blobs").join(file.blob());
        if !is_whole(&blob) {
            durable::replace_with(&blob, fill)?;
        }
        if !is_whole(&path) {
            durable::create_folder(durable::folder_of(&path))?;
            link(file, &blob, &path).map_err(|error| Error::io("create", &path, error))?;
        }
        Ok(path)
    }

    fn lock(&self, blob: &str) -> Result<File> {
        durable::create_folder(&self.locks)?;
        let path = self.locks.join(format!("{blob}.lock"));
        let failed = |error| Error::io("lock", &path, error);
        let file = File::options().create(true).append(true).open(&path).map_err(failed)?;
        match file.lock() {
            Err(error) if error.kind() != io::ErrorKind::Unsupported => Err(failed(error)),
            _ => Ok(file),
        }
    }
}

/// Makes `path` give the content of `blob`, in place of whatever is there.
fn link(file: &RemoteFile, blob: &Path, path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    // Relative, so that the cache can be moved.
    let target =
        format!("{}blobs/{}", "../".repeat(2 + file.path.matches('/').count()), file.blob());
    #[cfg(unix)]
    let linked = std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    let linked = std::os::windows::fs::symlink_file(target.replace('/', "\\"), path);
    // Where there are no links, the snapshot holds the content itself.
    linked.or_else(|_| fs::rename(blob, path))
}
