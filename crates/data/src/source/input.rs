//! Opens files as text, whatever their compression and encoding.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use emberloom_core::{Error, Fingerprint, Result};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use tempfile::NamedTempFile;

pub(crate) const COMPRESSED: [&str; 4] = [".gz", ".gzip", ".zst", ".zstd"];
/// The window of `zstd --long=31`, with which large dumps are published.
const ZSTD_LONG_WINDOW: u32 = if usize::BITS < 64 { 30 } else { 31 };
const NOT_TEXT: [(&[u8], &str); 8] = [
    (b"\xfd7zXZ", "compressed with xz; unpack it, or use gzip or zstd"),
    (b"BZh", "compressed with bzip2; unpack it, or use gzip or zstd"),
    (b"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV"),
    (b"PAR1\x15", "a Parquet file inside gzip or zstd; unpack it"),
    (b"ARROW1\0", "an Arrow file inside gzip or zstd; unpack it"),
    (b"FEA1\0", "a Feather file of version 1; save it as version 2, or as Parquet"),
    (b"\xff\xfe\0\0", "UTF-32 text; save it as UTF-8"),
    (b"version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"),
];

/// A file that can be read many times, with the same content each time.
#[derive(Debug)]
pub(crate) struct Input {
    path: PathBuf,
    /// A copy of what can be read only once, such as a pipe.
    spool: Option<NamedTempFile>,
    stamp: (u64, Option<SystemTime>),
    content: OnceLock<Fingerprint>,
}

impl Input {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let open = || {
            let mut file = File::open(path)?;
            let metadata = file.metadata()?;
            if metadata.is_file() {
                return Ok(Self::new(path, None, &metadata));
            }
            let mut copy = NamedTempFile::new()?;
            io::copy(&mut file, &mut copy)?;
            Self::spooled(path, copy)
        };
        open().map_err(|error| Error::io("read", path, error))
    }

    /// A temporary file that messages call `name`.
    pub(super) fn spooled(name: &Path, spool: NamedTempFile) -> io::Result<Self> {
        let metadata = spool.as_file().metadata()?;
        Ok(Self::new(name, Some(spool), &metadata))
    }

    fn new(path: &Path, spool: Option<NamedTempFile>, metadata: &fs::Metadata) -> Self {
        Self { path: path.to_owned(), spool, stamp: stamp(metadata), content: OnceLock::new() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The hash of the stored bytes, which are read for it once.
    pub(crate) fn content(&self) -> Result<Fingerprint> {
        if let Some(&content) = self.content.get() {
            return Ok(content);
        }
        let mut content = Fingerprint::builder();
        io::copy(&mut BufReader::with_capacity(1 << 16, self.file()?), &mut content)
            .map_err(|error| self.unreadable(error))?;
        self.check_unchanged()?;
        Ok(*self.content.get_or_init(|| content.finish()))
    }

    /// The extension in lower case, less that of a compression.
    pub(crate) fn extension(&self) -> String {
        extension(&self.path)
    }

    /// The bytes as they are stored.
    pub(super) fn file(&self) -> Result<File> {
        File::open(self.stored_at()).map_err(|error| self.unreadable(error))
    }

    /// The first bytes and all the bytes, out of any gzip or zstd.
    pub(super) fn unpacked(&self) -> Result<(Vec<u8>, Box<dyn Read>)> {
        let unpack = |file| {
            let (head, reader) = peek(file)?;
            match head[..] {
                [0x1f, 0x8b, ..] => peek(MultiGzDecoder::new(reader)),
                // The second is a frame that decoders pass over, with which `pzstd` starts.
                [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                    let mut decoder = zstd::Decoder::new(reader)?;
                    decoder.window_log_max(ZSTD_LONG_WINDOW)?;
                    peek(decoder)
                }
                _ => Ok((head, reader)),
            }
        };
        unpack(self.file()?).map_err(|error| self.error_at(1, error))
    }

    /// The text, with UTF-16 turned into UTF-8 and no byte-order mark. Other bytes pass unchanged.
    pub(crate) fn text(&self) -> Result<impl BufRead + use<>> {
        self.text_in(None)
    }

    /// As [`text`](Self::text), but a file without a byte-order mark is decoded from `encoding`.
    pub(super) fn text_in(
        &self,
        encoding: Option<&'static Encoding>,
    ) -> Result<impl BufRead + use<>> {
        let (head, reader) = self.unpacked()?;
        if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| head.starts_with(magic)) {
            return Err(Error::data(format!("{} is {what}", self.path.display())));
        }
        let encoding = match head[..] {
            [1..=255, 0, 1..=255, 0, ..] => Some(encoding_rs::UTF_16LE),
            [0, 1..=255, 0, 1..=255, ..] => Some(encoding_rs::UTF_16BE),
            _ if Encoding::for_bom(&head).is_some() => None,
            _ => encoding.filter(|&encoding| encoding != encoding_rs::UTF_8),
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).utf8_passthru(true).strip_bom(true);
        Ok(BufReader::with_capacity(1 << 16, decoder.build(reader)))
    }

    /// Fails if the file was written to since it was opened, as its fingerprint is then stale.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let now = fs::metadata(self.stored_at()).map_err(|error| self.unreadable(error))?;
        if stamp(&now) != self.stamp {
            return Err(Error::data(format!(
                "{} changed while it was being read",
                self.path.display()
            )));
        }
        Ok(())
    }

    /// Names the file and line of a failed read.
    pub(crate) fn error_at(&self, line: u64, error: io::Error) -> Error {
        let error = match error.kind() {
            _ if error.raw_os_error().is_some() => error.into(),
            io::ErrorKind::InvalidData => Error::data(error),
            _ => Error::data(format!("the file is damaged or cut short ({error})")),
        };
        self.locate(line, error)
    }

    /// Puts the file and line in front of an error.
    pub(crate) fn locate(&self, line: u64, error: Error) -> Error {
        error.context(format_args!("{}, line {line}", self.path.display()))
    }

    pub(super) fn unreadable(&self, error: io::Error) -> Error {
        Error::io("read", &self.path, error)
    }

    fn stored_at(&self) -> &Path {
        self.spool.as_ref().map_or(&self.path, NamedTempFile::path)
    }
}

fn stamp(metadata: &fs::Metadata) -> (u64, Option<SystemTime>) {
    (metadata.len(), metadata.modified().ok())
}

/// The first bytes of a stream, and the whole stream.
fn peek(mut reader: impl Read + 'static) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut head = Vec::new();
    reader.by_ref().take(32).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(reader))))
}

/// The extension in lower case, less that of a compression.
pub(crate) fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = COMPRESSED.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    name.rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}
