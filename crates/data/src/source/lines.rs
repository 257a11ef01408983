//! Splits a stream at LF, CRLF or CR.

use std::io::{self, BufRead};

/// The most bytes in one record. It keeps a file that is not text from filling memory.
pub(super) const MAX_RECORD_BYTES: usize = 64 << 20;
/// A record over this size is not worth a copy, and its buffers are not kept for the next.
pub(super) const LARGE_BYTES: usize = 1 << 20;

pub(super) struct Lines<R> {
    reader: R,
    limit: usize,
    number: u64,
    after_carriage_return: bool,
    is_at_end: bool,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(reader: R, limit: usize) -> Self {
        Self { reader, limit, number: 0, after_carriage_return: false, is_at_end: false }
    }

    /// The number, from 1, of the line that was last read or failed.
    pub(super) fn number(&self) -> u64 {
        self.number
    }

    /// Whether the stream ended before the last line that was read did.
    pub(super) fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    /// Replaces `line` with the next one, less its ending. False at the end of the stream.
    pub(super) fn read(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        line.clear();
        line.shrink_to(LARGE_BYTES);
        self.number += 1;
        if std::mem::take(&mut self.after_carriage_return)
            && self.reader.fill_buf()?.starts_with(b"\n")
        {
            self.reader.consume(1);
        }
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                self.is_at_end = true;
                return Ok(!line.is_empty());
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let taken = end.unwrap_or(buffer.len());
            line.extend_from_slice(&buffer[..taken]);
            self.after_carriage_return = buffer.get(taken) == Some(&b'\r');
            self.reader.consume(taken + usize::from(end.is_some()));
            if line.len() > self.limit {
                return Err(too_long(self.limit));
            }
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

pub(super) fn too_long(limit: usize) -> io::Error {
    let message = format!("the row is longer than the limit of {} MiB", limit >> 20);
    io::Error::new(io::ErrorKind::InvalidData, message)
}
