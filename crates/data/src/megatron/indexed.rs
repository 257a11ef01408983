use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use emberloom_core::{Dataset, Error, Fingerprint, Result, TokenSample};
use memmap2::Mmap;

use super::IdType;
use super::index::Index;

/// The fingerprint reads at most this many blocks of the `.bin` file, which may hold terabytes.
const HASHED_BLOCKS: usize = 256;
const BLOCK_BYTES: usize = 1 << 16;

/// A Megatron-LM corpus, read in place from its `.bin` and `.idx` files. Clones share the maps.
///
/// The items are its sequences. Most corpora have one for each document.
#[derive(Clone, Debug)]
pub struct IndexedDataset {
    bin_path: PathBuf,
    bin: Arc<Mmap>,
    index: Arc<Index>,
    tokens: u64,
}

impl IndexedDataset {
    /// Opens the corpus with this prefix, or with this `.bin` or `.idx` file, and checks its index.
    ///
    /// The files may be replaced or deleted while they are open, but not written to.
    pub fn open(prefix: impl AsRef<Path>) -> Result<Self> {
        let [bin_path, idx_path] = paths(prefix.as_ref());
        let damaged = |error: Error| error.context(idx_path.display());
        let index = Index::parse(map(&idx_path)?).map_err(damaged)?;
        let bin = map(&bin_path)?;
        let tokens = index.check_against(bin.len()).map_err(damaged)?;
        Ok(Self { bin_path, bin: Arc::new(bin), index: Arc::new(index), tokens })
    }

    /// How the ids are stored.
    pub fn id_type(&self) -> IdType {
        self.index.id_type
    }

    /// The number of tokens in all sequences.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// The number of documents.
    pub fn documents(&self) -> usize {
        self.index.documents
    }

    /// The sequences that make up a document.
    pub fn document(&self, document: usize) -> Option<Range<usize>> {
        self.index.document(document)
    }

    /// A sequence's mode, if the corpus is multimodal.
    pub fn mode(&self, index: usize) -> Option<i8> {
        self.index.mode(index)
    }

    /// The first tokens of a sequence, `limit` at most.
    pub(crate) fn head(&self, index: usize, limit: usize) -> Result<Vec<u32>> {
        let bytes = self.index.bytes(index).and_then(|range| self.bin.get(range));
        let bytes = bytes.ok_or_else(|| Error::index(index, self.len()))?;
        let end = bytes.len().min(limit.saturating_mul(self.id_type().bytes()));
        self.id_type().decode(&bytes[..end]).map_err(|error| {
            error.context(format_args!("{}, sequence {index}", self.bin_path.display()))
        })
    }
}

impl Dataset for IndexedDataset {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.index.sequences
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        self.head(index, usize::MAX).map(TokenSample::new)
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.index.length(index)
    }

    fn any_trained(&self, _: usize, tokens: Range<usize>) -> Option<bool> {
        Some(!tokens.is_empty())
    }

    /// That of the whole index, and of 16 MiB of the tokens at most, spread evenly over the file.
    fn fingerprint(&self) -> Option<Fingerprint> {
        let mut builder = Fingerprint::builder();
        builder.bytes(&self.index.file[..]);
        let blocks = self.bin.chunks(BLOCK_BYTES);
        let stride = blocks.len().div_ceil(HASHED_BLOCKS).max(1);
        Some(blocks.step_by(stride).fold(&mut builder, |hash, block| hash.bytes(block)).finish())
    }
}

/// The `.bin` and the `.idx` file of a prefix, which may hold dots of its own.
pub(super) fn paths(prefix: &Path) -> [PathBuf; 2] {
    let names_a_file = prefix.extension().is_some_and(|end| end == "bin" || end == "idx")
        && !prefix.with_added_extension("idx").exists();
    let with = if names_a_file { Path::with_extension } else { Path::with_added_extension };
    ["bin", "idx"].map(|extension| with(prefix, extension))
}

fn map(path: &Path) -> Result<Mmap> {
    let failed = |error| Error::io("read", path, error);
    let file = File::open(path).map_err(failed)?;
    // SAFETY: the map is only read, and `open` requires that nobody writes to the file meanwhile.
    // Our own writer never does: it renames a new file into place.
    #[allow(unsafe_code)]
    let map = unsafe { Mmap::map(&file) };
    map.map_err(failed)
}
