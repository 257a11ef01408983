mod builder;
mod cache;
mod format;
mod mask;
pub(crate) mod sealed;
mod text_records;
mod writer;

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use emberloom_core::{Dataset, Error, ErrorKind, Fingerprint, Result, TokenSample};
use memmap2::Mmap;

pub use self::cache::TokenCache;
use self::format::{CHECKSUM_BYTES, HEADER_BYTES, MAGIC, Summary, VERSION};
use self::text_records::TextRecords;
use crate::{RecordSource, Skipped, TextSource, Tokenizer};

/// Tokenized samples in a memory-mapped file. Clones share the map.
///
/// [`TokenCache::store`] and [`TokenCache::store_records`] build one only when they have to.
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
        Self::build_records(path, &TextRecords(source), tokenizer)
    }

    /// As [`build`](Self::build), for texts and chats. The samples of chats carry their masks.
    ///
    /// A record that the tokenizer [skips](crate::Encoded::skip), or in which nothing is trained,
    /// is [counted](Self::skipped). If that leaves no sample, it is an error.
    pub fn build_records(
        path: impl AsRef<Path>,
        source: &(impl RecordSource + ?Sized),
        tokenizer: &impl Tokenizer,
    ) -> Result<Self> {
        builder::build(path.as_ref(), source, tokenizer)?;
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
        let store = Self { path: path.to_owned(), map: Arc::new(map), summary };
        if store.is_consistent() { Ok(store) } else { Err(damaged().context(path.display())) }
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

    /// The records that the source or the tokenizer passed over when the store was built.
    pub fn skipped(&self) -> &Skipped {
        &self.summary.skipped
    }

    /// The parts of records that the tokenizer left out, such as tool calls that the chat template
    /// does not render.
    pub fn omitted(&self) -> &Skipped {
        &self.summary.omitted
    }

    /// Whether the samples are as the summary says. A checksum does not show that the writer was right.
    fn is_consistent(&self) -> bool {
        let mut ends = self.sections().1.iter().map(|&end| u64::from_le_bytes(end));
        let found = ends.try_fold((0, 0), |(start, longest): (u64, u64), end| {
            Some((end, longest.max(end.checked_sub(start)?)))
        });
        matches!(self.summary.id_bytes, 1 | 2 | 4)
            && found == Some((self.tokens(), self.longest() as u64))
    }

    /// The ids, the samples' ends, and what follows them, which starts with the mask.
    fn sections(&self) -> (&[u8], &[[u8; 8]], &[u8]) {
        let (ids, rest) =
            self.map[HEADER_BYTES..].split_at(self.summary.tokens * self.summary.id_bytes);
        let (ends, rest) = rest.split_at(self.summary.samples * size_of::<u64>());
        (ids, ends.as_chunks().0, rest)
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
        let (ids, _, bits) = self.sections();
        let bytes = &ids[range.start * width..range.end * width];
        let tokens = match width {
            1 => bytes.iter().map(|&id| id.into()).collect(),
            2 => bytes.as_chunks().0.iter().map(|&id| u16::from_le_bytes(id).into()).collect(),
            _ => bytes.as_chunks().0.iter().map(|&id| u32::from_le_bytes(id)).collect(),
        };
        match self.summary.masked.then(|| mask::read(bits, range)) {
            Some(trained) if trained.contains(&false) => TokenSample::with_mask(tokens, trained),
            _ => Ok(TokenSample::new(tokens)),
        }
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.range(index).map(|range| range.len())
    }

    fn any_trained(&self, index: usize, tokens: Range<usize>) -> Option<bool> {
        let start = self.range(index)?.start;
        let mut tokens = start + tokens.start..start + tokens.end;
        Some(tokens.any(|token| !self.summary.masked || mask::is_set(self.sections().2, token)))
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
        (summary.section_bytes()? == start.checked_sub(HEADER_BYTES)?).then_some(summary)
    };
    summary().ok_or_else(damaged)
}

fn damaged() -> Error {
    Error::data("the token store is damaged or cut short; build it again")
}
