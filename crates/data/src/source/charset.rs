//! Tells UTF-8 from the Windows-1252 that spreadsheets save, and both from damage.

use std::borrow::Cow;
use std::path::Path;
use std::{io, mem};

use encoding_rs::WINDOWS_1252;

use super::lines::LARGE_BYTES;

/// What the records of one file have shown of its encoding so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Found {
    Ascii,
    Utf8,
    Windows1252,
}

/// Decodes the records of one file.
#[derive(Debug)]
pub(super) struct Charset {
    found: Found,
    /// What the warning about Windows-1252 calls the file. `None` if there is to be no warning.
    name: Option<String>,
}

impl Charset {
    pub(super) fn of(path: &Path) -> Self {
        Self { found: Found::Ascii, name: Some(path.display().to_string()) }
    }

    /// For a look at a file that will be read again.
    pub(super) fn quiet() -> Self {
        Self { found: Found::Ascii, name: None }
    }

    /// Decodes the file's next line. `is_at_end` says that the file stops with no line end.
    pub(super) fn decode_line<'a>(
        &mut self,
        line: &'a [u8],
        is_at_end: bool,
    ) -> io::Result<Cow<'a, str>> {
        if line.contains(&0) {
            return Err(invalid("the line holds a zero byte, so the file is damaged or not text"));
        }
        let is_cut = || str::from_utf8(line).is_err_and(|error| error.error_len().is_none());
        if is_at_end && self.found != Found::Windows1252 && is_cut() {
            return Err(invalid(
                "the file ends inside a UTF-8 character, so it is cut short; if it is whole, name \
                 its encoding, such as windows-1252",
            ));
        }
        self.decode(line)
    }

    /// Decodes the file's next record. The first that is not ASCII settles the encoding.
    pub(super) fn decode<'a>(&mut self, bytes: &'a [u8]) -> io::Result<Cow<'a, str>> {
        match (str::from_utf8(bytes), self.found) {
            (Ok(text), _) if text.is_ascii() => Ok(text.into()),
            (Ok(text), Found::Ascii | Found::Utf8) => {
                self.found = Found::Utf8;
                Ok(text.into())
            }
            (Err(error), Found::Ascii | Found::Windows1252) if is_western(bytes) => {
                self.found = Found::Windows1252;
                let text = WINDOWS_1252.decode_without_bom_handling(bytes).0;
                if let Some(name) = self.name.take() {
                    let start = error.valid_up_to().saturating_sub(20);
                    let excerpt: String = text.chars().skip(start).take(40).collect();
                    tracing::warn!(
                        "{name} is not UTF-8, so it is read as Windows-1252, as in {excerpt:?}; \
                         if that is wrong, name its encoding"
                    );
                }
                Ok(text)
            }
            (Ok(_), Found::Windows1252) => {
                Err(invalid("the text is UTF-8, but some above it is not; save the file as UTF-8"))
            }
            (Err(_), _) => Err(invalid(
                "the text is not valid UTF-8; if the file is not damaged, name its encoding",
            )),
        }
    }
}

/// The text of `bytes`, for which `decoded` is `None` if it is those very bytes. Large ones are
/// moved into it or freed.
pub(super) fn into_text(bytes: &mut Vec<u8>, decoded: Option<String>) -> io::Result<String> {
    let large = (bytes.len() > LARGE_BYTES).then(|| mem::take(bytes));
    match decoded {
        Some(text) => Ok(text),
        None => String::from_utf8(large.unwrap_or_else(|| bytes.clone()))
            .map_err(|error| invalid(error.to_string())),
    }
}

/// The text, if decoding had to change the bytes.
pub(super) fn changed(text: Cow<'_, str>) -> Option<String> {
    match text {
        Cow::Borrowed(_) => None,
        Cow::Owned(text) => Some(text),
    }
}

/// Western text has a few accents among ASCII letters. Other scripts have long runs of high bytes.
fn is_western(bytes: &[u8]) -> bool {
    let is_unused = |byte: &u8| matches!(byte, 0x81 | 0x83 | 0x8d | 0x8f | 0x90 | 0x9d | 0xff);
    bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
        && !bytes.iter().any(is_unused)
        && bytes.split(u8::is_ascii).all(|run| run.len() <= 3)
}

pub(super) fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}
