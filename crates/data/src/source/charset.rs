//! Tells UTF-8 from the Windows-1252 that spreadsheets save, and both from damage.

use std::borrow::Cow;
use std::io;

use encoding_rs::WINDOWS_1252;

/// What the records of one file have shown of its encoding so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Charset {
    #[default]
    Ascii,
    Utf8,
    Windows1252,
}

impl Charset {
    /// Decodes the file's next record. The first that is not ASCII settles the encoding.
    pub(super) fn decode<'a>(&mut self, bytes: &'a [u8]) -> io::Result<Cow<'a, str>> {
        match (str::from_utf8(bytes), *self) {
            (Ok(text), _) if text.is_ascii() => Ok(text.into()),
            (Ok(text), Self::Ascii | Self::Utf8) => {
                *self = Self::Utf8;
                Ok(text.into())
            }
            (Err(_), Self::Ascii | Self::Windows1252) if is_western(bytes) => {
                *self = Self::Windows1252;
                Ok(WINDOWS_1252.decode_without_bom_handling(bytes).0)
            }
            (Ok(_), Self::Windows1252) => {
                Err(invalid("the text is UTF-8, but some above it is not; save the file as UTF-8"))
            }
            (Err(_), _) => Err(invalid(
                "the text is not valid UTF-8; if the file is not damaged, name its encoding",
            )),
        }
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
