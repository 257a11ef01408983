//! Opens files as text, whatever their compression and encoding.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use emberloom_core::{Error, Fingerprint, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};

use super::Skipped;

const GZIP: &[u8] = b"\x1f\x8b";
const NOT_TEXT: [(&[u8], &str); 8] = [
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"BZh", "compressed with bzip2"),
    (b"PK\x03\x04", "a zip archive or a spreadsheet"),
    (b"PAR1", "a Parquet file"),
    (b"ARROW1", "an Arrow file"),
    (b"\xff\xfe\0\0", "UTF-32 text"),
    (b"version https://git-lfs", "a Git LFS pointer, not the file that it points to"),
];

/// A file that can be read many times, with the same content each time.
#[derive(Debug)]
pub(crate) struct Input {
    path: PathBuf,
    /// A copy of a pipe, which can be read only once.
    spool: Option<NamedTempFile>,
    stamp: (u64, Option<SystemTime>),
    content: Fingerprint,
}

impl Input {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let open = || {
            let mut file = File::open(path)?;
            let mut spool = None;
            if !file.metadata()?.is_file() {
                let copy = spool.insert(NamedTempFile::new()?);
                io::copy(&mut file, copy)?;
                file = copy.reopen()?;
            }
            let stamp = stamp(&file.metadata()?);
            let mut content = Fingerprint::builder();
            io::copy(&mut BufReader::with_capacity(1 << 16, file), &mut content)?;
            Ok(Self { path: path.to_owned(), spool, stamp, content: content.finish() })
        };
        open().map_err(|error| Error::io("read", path, error))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn content(&self) -> Fingerprint {
        self.content
    }

    /// The extension in lower case, less any `.gz`.
    pub(crate) fn extension(&self) -> String {
        extension(&self.path)
    }

    /// The text, with UTF-16 turned into UTF-8 and no byte-order mark. Other bytes pass unchanged.
    pub(crate) fn text(&self) -> Result<impl BufRead + use<>> {
        let failed = |error| Error::io("read", &self.path, error);
        let (mut head, mut reader) =
            peek(File::open(self.stored_at()).map_err(failed)?).map_err(failed)?;
        if head.starts_with(GZIP) {
            (head, reader) = peek(MultiGzDecoder::new(reader)).map_err(failed)?;
        }
        if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| head.starts_with(magic)) {
            let path = self.path.display();
            return Err(Error::data(format!("{path} is {what}; give plain or gzipped text")));
        }
        let unmarked_utf16 = match head[..] {
            [1..=255, 0, 1..=255, 0, ..] => Some(encoding_rs::UTF_16LE),
            [0, 1..=255, 0, 1..=255, ..] => Some(encoding_rs::UTF_16BE),
            _ => None,
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(unmarked_utf16).utf8_passthru(true).strip_bom(true);
        Ok(BufReader::with_capacity(1 << 16, decoder.build(reader)))
    }

    /// Fails if the file was written to since it was opened, as its fingerprint is then stale.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let now =
            fs::metadata(self.stored_at()).map_err(|error| Error::io("read", &self.path, error))?;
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

fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    name.rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}

/// `path` itself, or the visible files under it that have one of `extensions`, sorted by name.
/// The folders of runs count as hidden.
pub(crate) fn list_files(
    path: &Path,
    extensions: &[&str],
    skipped: &mut Skipped,
) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    // A run's folder holds generated samples, which must not turn into training data.
    let is_run = |entry: &DirEntry| {
        ["run.json", ".lock"].iter().all(|name| entry.path().join(name).exists())
    };
    let is_hidden = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let visible = |entry: &DirEntry| entry.depth() == 0 || !(is_hidden(entry) || is_run(entry));
    for entry in walk.filter_entry(visible) {
        let entry = entry.map_err(|error| Error::io("list", path, error.into()))?;
        if entry.file_type().is_dir() {
            continue;
        }
        if extensions.contains(&extension(entry.path()).as_str()) {
            files.push(entry.into_path());
        } else {
            skipped.count("files of other types");
        }
    }
    if files.is_empty() {
        let (path, extensions) = (path.display(), extensions.join(", ."));
        return Err(Error::data(format!(
            "the folder {path} holds no file that ends in .{extensions}"
        )));
    }
    Ok(files)
}
