//! Tokenizes a source into a store's file, in parallel and in bounded memory.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use emberloom_core::{Error, Fingerprint, FingerprintBuilder, Result, durable};
use rayon::prelude::*;

use super::format::{MAGIC, Summary, VERSION, id_bytes};
use crate::{Skipped, TextSource, Tokenizer};

/// Records are tokenized once there are this many bytes of them, or this many records.
const CHUNK_BYTES: usize = 4 << 20;
const CHUNK_RECORDS: usize = 1 << 16;

pub(super) fn write(
    path: &Path,
    source: &impl TextSource,
    tokenizer: &dyn Tokenizer,
) -> Result<()> {
    let failed = |error| Error::io("write", path, error);
    durable::replace_with(path, |file| {
        let scratch = tempfile::tempfile_in(durable::folder_of(path)).map_err(failed)?;
        let mut writer = Writer::new(file, scratch, tokenizer).map_err(failed)?;
        let mut chunk = Chunk::default();
        let mut flush = |chunk: &mut Chunk| {
            let samples = std::mem::take(chunk).encode(tokenizer);
            let samples = samples.map_err(|error| locate(error, source, tokenizer))?;
            samples.iter().try_for_each(|ids| writer.push(ids)).map_err(failed)
        };

        // A chunk's failure is kept from the source, which would blame the record at hand for it.
        let mut failure = None;
        let skipped = source.read(&mut |record| {
            if chunk.push(record)
                && let Err(error) = flush(&mut chunk)
            {
                failure = Some(error);
                return Err(Error::data("stopped"));
            }
            Ok(())
        });
        let skipped = failure.map_or(skipped, Err)?;
        flush(&mut chunk)?;
        writer.finish(skipped).map_err(failed)
    })
}

/// Finds the address of the record that cannot be encoded, by going through the source again.
fn locate(error: Error, source: &impl TextSource, tokenizer: &dyn Tokenizer) -> Error {
    source.read(&mut |record| encode(record, tokenizer).map(drop)).err().unwrap_or(error)
}

fn encode(record: &str, tokenizer: &dyn Tokenizer) -> Result<Vec<u32>> {
    let (ids, size) = (tokenizer.encode(record)?, tokenizer.vocab_size());
    match ids.iter().find(|&&id| id as usize >= size) {
        Some(id) => {
            Err(Error::data(format!("the tokenizer gave id {id}, but its vocabulary has {size}")))
        }
        None => Ok(ids),
    }
}

#[derive(Default)]
struct Chunk {
    text: String,
    records: Vec<std::ops::Range<usize>>,
}

impl Chunk {
    /// Returns whether the chunk is now full.
    fn push(&mut self, record: &str) -> bool {
        self.records.push(self.text.len()..self.text.len() + record.len());
        self.text.push_str(record);
        self.text.len() >= CHUNK_BYTES || self.records.len() >= CHUNK_RECORDS
    }

    fn encode(self, tokenizer: &dyn Tokenizer) -> Result<Vec<Vec<u32>>> {
        self.records.into_par_iter().map(|range| encode(&self.text[range], tokenizer)).collect()
    }
}

struct Writer<'a> {
    file: Hashing<'a>,
    /// The samples' ends wait here until all tokens are written.
    ends: BufWriter<File>,
    summary: Summary,
    bytes: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn new(file: &'a mut dyn Write, scratch: File, tokenizer: &dyn Tokenizer) -> io::Result<Self> {
        let mut file = Hashing { file, hash: Fingerprint::builder() };
        file.write_all(MAGIC)?;
        file.write_all(&VERSION.to_le_bytes())?;
        let summary = Summary {
            id_bytes: id_bytes(tokenizer.vocab_size()),
            samples: 0,
            tokens: 0,
            longest: 0,
            skipped: Skipped::default(),
            fingerprint: tokenizer.fingerprint(),
        };
        Ok(Self { file, ends: BufWriter::new(scratch), summary, bytes: Vec::new() })
    }

    fn push(&mut self, ids: &[u32]) -> io::Result<()> {
        let summary = &mut self.summary;
        summary.samples += 1;
        summary.tokens += ids.len();
        summary.longest = summary.longest.max(ids.len());
        self.bytes.clear();
        match summary.id_bytes {
            1 => self.bytes.extend(ids.iter().map(|&id| id as u8)),
            2 => self.bytes.extend(ids.iter().flat_map(|&id| (id as u16).to_le_bytes())),
            _ => self.bytes.extend(ids.iter().flat_map(|&id| id.to_le_bytes())),
        }
        self.file.write_all(&self.bytes)?;
        self.ends.write_all(&(summary.tokens as u64).to_le_bytes())
    }

    fn finish(self, skipped: Skipped) -> io::Result<()> {
        let Self { mut file, ends, summary, .. } = self;
        let mut ends = ends.into_inner()?;
        ends.rewind()?;
        io::copy(&mut ends, &mut file)?;

        let fingerprint =
            Fingerprint::builder().part(summary.fingerprint).part(file.hash.finish()).finish();
        let summary = serde_json::to_vec(&Summary { skipped, fingerprint, ..summary })?;
        file.write_all(&summary)?;
        file.write_all(&(summary.len() as u64).to_le_bytes())?;
        write!(file.file, "{}", file.hash.finish())
    }
}

struct Hashing<'a> {
    file: &'a mut dyn Write,
    hash: FingerprintBuilder,
}

impl Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes)?;
        self.hash.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
