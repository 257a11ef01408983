mod cache;
mod format;
mod writer;

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use emberloom_core::{Dataset, Error, ErrorKind, Fingerprint, Result, TokenSample};
use memmap2::Mmap;

pub use self::cache::TokenCache;
use self::format::{CHECKSUM_BYTES, HEADER_BYTES, MAGIC, Summary, VERSION};
use crate::{Skipped, TextSource, Tokenizer};

/// Tokenized samples in a memory-mapped file. Clones share the map.
///
/// [`TokenCache::store`] builds one only when it has to.
#[derive(Clone, Debug)]
pub struct TokenStore {
    path: PathBuf,
    map: Arc<Mmap>,
    summary: Summary,
}

impl TokenStore {
    /// Tokenizes `source` on all cores into the file at `path`, which is replaced when that is done.
    pub fn build(
        path: impl AsRef<Path>,
        source: &impl TextSource,
        tokenizer: &impl Tokenizer,
    ) -> Result<Self> {
        writer::write(path.as_ref(), source, tokenizer)?;
        Self::open(path)
    }

    /// Opens a store, and reads it once to verify its checksum.
    ///
    /// The file may be replaced or deleted while it is open, but not written to.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failed = |error| Error::io("read", path, error);
        let file = File::open(path).map_err(failed)?;
        // SAFETY: a store is written under another name and never changed once it has its own.
        #[allow(unsafe_code)]
        let map = unsafe { Mmap::map(&file) }.map_err(failed)?;
        let summary = verify(&map).map_err(|error| error.context(path.display()))?;
        Ok(Self { path: path.to_owned(), map: Arc::new(map), summary })
    }

    /// The store's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of tokens in all samples.
    pub fn tokens(&self) -> u64 {
        self.summary.tokens as u64
    }

    /// The number of tokens in the longest sample.
    pub fn longest(&self) -> usize {
        self.summary.longest
    }

    /// What the source passed over when the store was built.
    pub fn skipped(&self) -> &Skipped {
        &self.summary.skipped
    }

    /// The ids and the samples' ends.
    fn sections(&self) -> (&[u8], &[[u8; 8]]) {
        let (ids, rest) =
            self.map[HEADER_BYTES..].split_at(self.summary.tokens * self.summary.id_bytes);
        (ids, &rest.as_chunks().0[..self.summary.samples])
    }

    fn range(&self, index: usize) -> Option<Range<usize>> {
        let end = |index| self.sections().1.get(index).map(|&end| u64::from_le_bytes(end) as usize);
        Some(index.checked_sub(1).map_or(Some(0), end)?..end(index)?)
    }
}

impl Dataset for TokenStore {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.summary.samples
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        let range = self.range(index).ok_or_else(|| Error::index(index, self.len()))?;
        let width = self.summary.id_bytes;
        let bytes = &self.sections().0[range.start * width..range.end * width];
        Ok(TokenSample::new(match width {
            1 => bytes.iter().map(|&id| id.into()).collect(),
            2 => bytes.as_chunks().0.iter().map(|&id| u16::from_le_bytes(id).into()).collect(),
            _ => bytes.as_chunks().0.iter().map(|&id| u32::from_le_bytes(id)).collect(),
        }))
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.range(index).map(|range| range.len())
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(self.summary.fingerprint)
    }
}

fn verify(file: &[u8]) -> Result<Summary> {
    let Some((version, _)) = file.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk) else {
        return Err(Error::data("this is not a token store"));
    };
    let version = u32::from_le_bytes(*version);
    if version > VERSION {
        let message =
            format!("this token store has format {version}; upgrade emberloom to read it");
        return Err(Error::new(ErrorKind::Incompatible, message));
    }
    let summary = || {
        let (content, checksum) = file.split_last_chunk::<CHECKSUM_BYTES>()?;
        (Fingerprint::of(content).to_string().as_bytes() == checksum).then_some(())?;
        let (content, length) = content.split_last_chunk()?;
        let start = content.len().checked_sub(u64::from_le_bytes(*length) as usize)?;
        let summary: Summary = serde_json::from_slice(&content[start..]).ok()?;
        let sections = summary.tokens * summary.id_bytes + summary.samples * size_of::<u64>();
        (HEADER_BYTES + sections == start).then_some(summary)
    };
    summary().ok_or_else(|| Error::data("the token store is damaged or cut short; build it again"))
}
