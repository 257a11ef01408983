//! Parses a large JSON text while freeing it.
//!
//! The parser unescapes a string into a buffer and then copies it, so a text that stayed in memory
//! would be a third copy.

use std::io::{self, BufReader, Read};

use serde_json::Value;

use crate::source::lines::LARGE_BYTES;

pub(super) fn parse(json: String) -> serde_json::Result<Value> {
    let mut reversed = json.into_bytes();
    reversed.reverse();
    serde_json::from_reader(BufReader::new(Draining(reversed)))
}

/// Bytes in reverse, since only the end of a buffer can be given back.
struct Draining(Vec<u8>);

impl Read for Draining {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = buffer.len().min(self.0.len());
        let left = self.0.len() - count;
        buffer[..count].copy_from_slice(&self.0[left..]);
        buffer[..count].reverse();
        self.0.truncate(left);
        if self.0.capacity() - left > LARGE_BYTES {
            self.0.shrink_to_fit();
        }
        Ok(count)
    }
}

/// Whether `json` has an escape such as `\ud83d` without its other half. [`parse`] would fail on
/// it, with no text left for a second try.
pub(super) fn has_lone_surrogate(mut json: &str) -> bool {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    while let Some(at) = json.find('\\') {
        let len = match unit(&json[at..]) {
            Some(0xd800..0xdc00) if matches!(unit(&json[at + 6..]), Some(0xdc00..0xe000)) => 12,
            Some(0xd800..0xe000) => return true,
            _ => 2,
        };
        json = json.get(at + len..).unwrap_or_default();
    }
    false
}
