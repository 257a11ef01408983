//! Writes samples in the store's format.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use emberloom_core::{Fingerprint, FingerprintBuilder, TokenSample};

use super::format::{MAGIC, Summary, VERSION, id_bytes};
use super::mask::MaskWriter;
use crate::{Skipped, Tokenizer};

/// Checkpoints record a store's fingerprint, so it starts from this version's header for good.
const FINGERPRINT_VERSION: u32 = 1;

pub(super) struct Writer<'a> {
    /// The inner hash is the checksum, and the outer one goes into the fingerprint.
    file: Hashing<Hashing<&'a mut dyn Write>>,
    /// The samples' ends and the mask wait until all tokens are written.
    ends: BufWriter<File>,
    mask: MaskWriter,
    summary: Summary,
    bytes: Vec<u8>,
}

impl<'a> Writer<'a> {
    /// `folder` is where the scratch files go.
    pub(super) fn new(
        file: &'a mut dyn Write,
        folder: &Path,
        tokenizer: &dyn Tokenizer,
    ) -> io::Result<Self> {
        let header = |version: u32| [&MAGIC[..], &version.to_le_bytes()].concat();
        let mut file = Hashing::new(Hashing::new(file));
        file.inner.write_all(&header(VERSION))?;
        file.hash.write_all(&header(FINGERPRINT_VERSION))?;
        let summary = Summary {
            id_bytes: id_bytes(tokenizer.vocab_size()),
            samples: 0,
            tokens: 0,
            longest: 0,
            masked: false,
            skipped: Skipped::default(),
            omitted: Skipped::default(),
            fingerprint: tokenizer.fingerprint(),
        };
        let ends = BufWriter::new(tempfile::tempfile_in(folder)?);
        let mask = MaskWriter::new(tempfile::tempfile_in(folder)?);
        Ok(Self { file, ends, mask, summary, bytes: Vec::new() })
    }

    pub(super) fn samples(&self) -> usize {
        self.summary.samples
    }

    pub(super) fn push(&mut self, sample: &TokenSample) -> io::Result<()> {
        let (summary, ids) = (&mut self.summary, sample.tokens());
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
        (0..ids.len()).try_for_each(|index| self.mask.push(sample.is_trained(index)))?;
        self.ends.write_all(&(summary.tokens as u64).to_le_bytes())
    }

    pub(super) fn finish(self, skipped: Skipped, omitted: Skipped) -> io::Result<()> {
        let Self { mut file, ends, mask, summary, .. } = self;
        let mut ends = ends.into_inner()?;
        ends.rewind()?;
        io::copy(&mut ends, &mut file)?;
        let masked = mask.finish(&mut file)?;

        let Hashing { inner: mut file, hash } = file;
        let fingerprint =
            Fingerprint::builder().part(summary.fingerprint).part(hash.finish()).finish();
        let summary = Summary { masked, skipped, omitted, fingerprint, ..summary };
        let summary = serde_json::to_vec(&summary)?;
        file.write_all(&summary)?;
        file.write_all(&(summary.len() as u64).to_le_bytes())?;
        write!(file.inner, "{}", file.hash.finish())
    }
}

struct Hashing<W> {
    inner: W,
    hash: FingerprintBuilder,
}

impl<W> Hashing<W> {
    fn new(inner: W) -> Self {
        Self { inner, hash: Fingerprint::builder() }
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write_all(bytes)?;
        self.hash.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
