use std::io::{self, Write};
use std::path::Path;
use std::{fmt, fs};

use emberloom_core::{Dataset, Error, Result, TokenSample, durable};

use super::{IdType, IndexedDataset, index, indexed};
use crate::adapter::wrapped;

/// Takes the sequences of a new corpus, inside [`IndexedDataset::write`].
pub struct IndexedWriter<'a> {
    bin: &'a mut dyn Write,
    bin_path: &'a Path,
    id_type: IdType,
    lengths: Vec<i32>,
    boundaries: Vec<u64>,
    encoded: Vec<u8>,
}

impl IndexedWriter<'_> {
    /// Adds a sequence to the current document.
    pub fn push(&mut self, ids: &[u32]) -> Result<()> {
        let sequence = self.lengths.len();
        let refused = |error: Error| error.context(format_args!("sequence {sequence}"));
        let length = i32::try_from(ids.len()).map_err(|_| {
            refused(Error::data(format!("it has {} tokens; the limit is {}", ids.len(), i32::MAX)))
        })?;
        self.encoded.clear();
        self.id_type.encode(ids, &mut self.encoded).map_err(refused)?;
        self.bin.write_all(&self.encoded).map_err(|e| Error::io("write", self.bin_path, e))?;
        self.lengths.push(length);
        Ok(())
    }

    /// Ends the current document. The last one ends by itself.
    pub fn end_document(&mut self) {
        self.boundaries.push(self.lengths.len() as u64);
    }
}

impl fmt::Debug for IndexedWriter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IndexedWriter").field("bin_path", &self.bin_path).finish_non_exhaustive()
    }
}

impl IndexedDataset {
    /// Writes what `fill` adds, byte for byte as Megatron would, and opens the new corpus.
    ///
    /// If `fill` fails, an older corpus with this prefix is left as it was.
    pub fn write(
        prefix: impl AsRef<Path>,
        id_type: IdType,
        fill: impl FnOnce(&mut IndexedWriter<'_>) -> Result<()>,
    ) -> Result<Self> {
        let [bin_path, idx_path] = &indexed::paths(prefix.as_ref());
        // Nested, so that the index's lock keeps out other writers until both files are in place.
        durable::replace_with(idx_path, |idx| {
            durable::replace_with(bin_path, |bin| {
                let (lengths, boundaries, encoded) = (Vec::new(), vec![0], Vec::new());
                let mut writer =
                    IndexedWriter { bin, bin_path, id_type, lengths, boundaries, encoded };
                fill(&mut writer)?;
                if writer.boundaries.last() != Some(&(writer.lengths.len() as u64)) {
                    writer.end_document();
                }
                writer.bin.flush().map_err(|error| Error::io("write", bin_path, error))?;
                index::write(idx, id_type, &writer.lengths, &writer.boundaries)
                    .and_then(|()| idx.flush())
                    // A crash between the two renames must not pair the old index with new tokens.
                    .and_then(|()| remove_if_present(idx_path))
                    .map_err(|error| Error::io("write", idx_path, error))
            })
        })?;
        Self::open(prefix)
    }

    /// Writes each item of `dataset` as a document, and opens the new corpus.
    ///
    /// The format has no place for masks, so a sample with an untrained token is an error.
    pub fn write_dataset(
        prefix: impl AsRef<Path>,
        id_type: IdType,
        dataset: &impl Dataset<Item = TokenSample>,
    ) -> Result<Self> {
        Self::write(prefix, id_type, |writer| {
            for index in 0..dataset.len() {
                let sample = wrapped::load(dataset, index)?;
                if !(1..sample.len()).all(|at| sample.is_trained(at)) {
                    let problem = "it has a mask, which a Megatron corpus cannot hold";
                    return Err(wrapped::at_item(Error::data(problem), index));
                }
                writer.push(sample.tokens())?;
                writer.end_document();
            }
            Ok(())
        })
    }
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
