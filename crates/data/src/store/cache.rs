use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io, thread};

use emberloom_core::{Error, Fingerprint, Result, durable};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::format::VERSION;
use super::sealed;
use super::text_records::TextRecords;
use crate::{RecordSource, TextSource, TokenStore, Tokenizer};

const NAP: Duration = Duration::from_millis(20);
/// Half a minute.
const NAPS_BEFORE_WARNING: u64 = 1500;

/// A folder of token stores, named by the data and the tokenizer that made them.
///
/// Runs can share it. Nothing is ever evicted, and all of it can be deleted at any time.
#[derive(Clone, Debug)]
pub struct TokenCache {
    folder: PathBuf,
}

impl TokenCache {
    /// A cache in `folder`, which is created when needed.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// The cache's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The tokens of `source`: from the cache, or built now if they are missing or damaged there.
    pub fn store(
        &self,
        source: &impl TextSource,
        tokenizer: &impl Tokenizer,
    ) -> Result<TokenStore> {
        self.store_records(&TextRecords(source), tokenizer)
    }

    /// As [`store`](Self::store), for texts and chats: see [`TokenStore::build_records`].
    pub fn store_records(
        &self,
        source: &(impl RecordSource + ?Sized),
        tokenizer: &impl Tokenizer,
    ) -> Result<TokenStore> {
        let mut key = Fingerprint::builder();
        key.number(VERSION.into()).part(source.records_id()?).part(tokenizer.fingerprint());
        let path = self.folder.join(format!("{}.tokens", key.finish()));
        let _turn = match TokenStore::open(&path) {
            Ok(store) => return Ok(store),
            Err(_) => self.wait_for_turn(&path)?,
        };
        TokenStore::open(&path).or_else(|error| {
            if path.exists() {
                tracing::warn!("tokenizing again: {error}");
            }
            TokenStore::build_records(&path, source, tokenizer)
        })
    }

    /// The small value stored under `key`, or else what `make` gives, which is then stored.
    pub(crate) fn remember<T>(
        &self,
        key: Fingerprint,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let path = self.folder.join(format!("{key}.value"));
        if let Some(value) = sealed::read(&path) {
            return Ok(value);
        }
        let _turn = self.wait_for_turn(&path)?;
        if let Some(value) = sealed::read(&path) {
            return Ok(value);
        }
        let value = make()?;
        sealed::write(&path, &value)?;
        Ok(value)
    }

    /// Of the processes that lack `path`, such as the ranks of a job, one makes it while the others
    /// wait here. The turn ends when the file is dropped, or its process killed.
    fn wait_for_turn(&self, path: &Path) -> Result<File> {
        let (folder, name) = (self.folder.join("locks"), path.file_name().unwrap_or_default());
        durable::create_folder(&folder)?;
        let lock = || {
            let file = File::options().append(true).create(true).open(folder.join(name))?;
            for naps in 0.. {
                match file.try_lock() {
                    Err(TryLockError::WouldBlock) => thread::sleep(NAP),
                    Err(TryLockError::Error(error))
                        if error.kind() != io::ErrorKind::Unsupported =>
                    {
                        return Err(error);
                    }
                    _ => break,
                }
                if naps == NAPS_BEFORE_WARNING {
                    tracing::warn!(
                        "waiting for another process, which is making {}",
                        path.display()
                    );
                }
            }
            Ok(file)
        };
        lock().map_err(|error| Error::io("lock", &folder.join(name), error))
    }
}

/// The user's cache: `$EMBERLOOM_CACHE`, or else `emberloom/tokens` in `$XDG_CACHE_HOME` or
/// `~/.cache`. For a user with no home, it is `.emberloom-cache` in the current folder.
impl Default for TokenCache {
    fn default() -> Self {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = variable("EMBERLOOM_CACHE").or_else(|| Some(caches?.join("emberloom/tokens")));
        Self::at(folder.unwrap_or_else(|| ".emberloom-cache".into()))
    }
}
