//! A run's checkpoints: which one to resume from, and which to keep.
//!
//! A checkpoint is written under a hidden name and then renamed, and is renamed again before it is
//! deleted. So whenever the process dies, a folder named `step-N` is whole.

mod disk;
mod draft;
mod manifest;
mod portion;
mod read;
mod record;
mod save;
#[cfg(test)]
mod tests;
mod weights;
mod writer;

use std::path::{Path, PathBuf};
use std::{fs, io};

use emberloom_core::{Error, ErrorKind, Result};

use self::draft::{Draft, HIDDEN, hidden_name};
pub(crate) use self::manifest::Section;
pub(crate) use self::portion::{Held, Spread};
pub(crate) use self::read::{Checkpoint, StoredTensors};
pub(crate) use self::record::{Best, Counters, Record};
pub(crate) use self::save::Save;
pub use self::weights::load_weights;

/// Every rank writes files in it, but only rank 0, which has the run's lock, changes its folders.
#[derive(Clone)]
pub(crate) struct Checkpoints {
    folder: PathBuf,
}

impl Checkpoints {
    pub(crate) fn of_run(run: &Path) -> Self {
        Self { folder: run.join("checkpoints") }
    }

    /// The newest checkpoint that is whole. Newer ones are renamed, each with a word to `warn`.
    pub(crate) fn latest(&self, mut warn: impl FnMut(String)) -> Result<Option<Checkpoint>> {
        for (_, path) in self.list()?.into_iter().rev() {
            match Checkpoint::open(&path) {
                Err(damage) if damage.kind() == ErrorKind::InvalidData => {
                    let aside = aside(&path);
                    disk::rename(&path, &aside)?;
                    warn(format!(
                        "passing over a damaged checkpoint ({damage}); it is now {}",
                        aside.display()
                    ));
                }
                // A file that cannot be read now, or not by this version, is no reason to go back.
                other => return other.map(Some),
            }
        }
        Ok(None)
    }

    /// An empty folder under the hidden `name`, in place of those that earlier saves have left.
    fn draft(&self, name: &str) -> Result<Draft> {
        self.sweep()?;
        Draft::create(self.folder.join(name))
    }

    /// Removes what saves that were cut short have left.
    pub(crate) fn sweep(&self) -> Result<()> {
        for (_, stale) in self.entries(|name| name.starts_with(HIDDEN).then_some(()))? {
            // A rank that was given up on may still be writing there, and must not stop the run.
            if let Err(error) = disk::remove(&stale) {
                tracing::warn!("{error}");
            }
        }
        Ok(())
    }

    /// Where the checkpoint of `step` is, or would be.
    pub(crate) fn of_step(&self, step: u64) -> PathBuf {
        self.folder.join(format!("step-{step:08}"))
    }

    /// Deletes all but the newest `keep` and that of the step `spared`. One that another program holds
    /// open is no reason to stop.
    fn prune(&self, keep: usize, spared: Option<u64>) -> Result<()> {
        for (_, old) in
            self.list()?.into_iter().rev().skip(keep).filter(|&(step, _)| Some(step) != spared)
        {
            let hidden = self.folder.join(hidden_name());
            if let Err(error) = disk::rename(&old, &hidden).and_then(|()| disk::remove(&hidden)) {
                tracing::warn!("{} is old, but could not be deleted: {error}", old.display());
            }
        }
        Ok(())
    }

    /// Each checkpoint's step and path, oldest first.
    fn list(&self) -> Result<Vec<(u64, PathBuf)>> {
        let named = self.entries(|name| name.strip_prefix("step-")?.parse().ok())?;
        Ok(named.into_iter().filter(|(_, path)| !path.is_file()).collect())
    }

    /// The paths whose names have a `key`, in its order.
    fn entries<K: Ord>(&self, key: impl Fn(&str) -> Option<K>) -> Result<Vec<(K, PathBuf)>> {
        let entries =
            match fs::read_dir(&self.folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
                other => other.map_err(|error| Error::io("list", &self.folder, error))?,
            };
        let keyed = |entry: &fs::DirEntry| Some((key(entry.file_name().to_str()?)?, entry.path()));
        let mut found = Vec::from_iter(entries.iter().filter_map(keyed));
        found.sort();
        Ok(found)
    }
}

/// A free path beside `path`, under which to keep it once it is found damaged.
pub(crate) fn aside(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().display();
    let mut paths = (1..).map(|number| path.with_file_name(format!("damaged-{number}-{name}")));
    paths.find(|aside| !aside.exists()).expect("the numbers do not end")
}
