//! Reads JSON lines, or the items of a JSON array, one value at a time.

use std::io::{self, BufRead};

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{MAX_DEPTH, json_draining};
use crate::source::charset::{Charset, changed, into_text, invalid};
use crate::source::lines::{LARGE_BYTES, MAX_RECORD_BYTES, too_long};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Start,
    AmongLines,
    InArray,
    AfterArray,
    /// In an array that is a member of an object, whose other members are not read.
    InMember,
    AfterMember,
}

pub(super) struct JsonValues<R> {
    reader: R,
    place: Place,
    charset: Charset,
    bytes: Vec<u8>,
    size: usize,
    position: Position,
    /// The line on which the last value started.
    line: u64,
    has_lone_surrogate: bool,
}

impl<R: BufRead> JsonValues<R> {
    pub(super) fn new(reader: R, charset: Charset) -> Self {
        let position = Position { line: 1, after_carriage_return: false };
        Self {
            reader,
            place: Place::Start,
            charset,
            bytes: Vec::new(),
            size: 0,
            position,
            line: 1,
            has_lone_surrogate: false,
        }
    }

    /// The line on which the value that was last read, or that failed, starts.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// The size of the value that was last read.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Whether the value that was last read has an escape such as `\ud83d` without its other half.
    /// If so, its shape is right but its text is not.
    pub(super) fn has_lone_surrogate(&self) -> bool {
        self.has_lone_surrogate
    }

    pub(super) fn next_value(&mut self) -> io::Result<Option<Value>> {
        self.seek_value()?.then(|| self.value()).transpose()
    }

    /// The value that comes next, wherever that is.
    pub(super) fn value(&mut self) -> io::Result<Value> {
        self.expect_more()?;
        let is_whole = self.take_value()?;
        // A bracket that is never closed also reaches the limit, and its fault comes sooner.
        if !is_whole && !serde_json::from_slice::<Value>(&self.bytes).is_err_and(|e| e.is_syntax())
        {
            return Err(too_long(MAX_RECORD_BYTES));
        }
        self.size = self.bytes.len();
        let value = if self.size > LARGE_BYTES { self.parse_large()? } else { self.parse()? };
        value.map_err(|error| {
            let message = error.to_string();
            let fault = message.split(" at line ").next().unwrap_or_default();
            invalid(match error.line() as u64 {
                0 | 1 => format!("the record is not valid JSON: {fault}"),
                n => format!("the record is not valid JSON: {fault} on line {}", self.line + n - 1),
            })
        })
    }

    fn parse(&mut self) -> io::Result<serde_json::Result<Value>> {
        let text = self.charset.decode(&self.bytes)?;
        let value = serde_json::from_str(&text).or_else(|_| serde_json::from_str(&finite(&text)));
        self.has_lone_surrogate = value.is_err();
        Ok(value.or_else(|_| serde_json::from_str(&without_surrogates(&finite(&text)))))
    }

    /// As [`parse`](Self::parse), with no more than two copies of the value at a time.
    fn parse_large(&mut self) -> io::Result<serde_json::Result<Value>> {
        let decoded = changed(self.charset.decode(&self.bytes)?);
        let mut text = into_text(&mut self.bytes, decoded)?;
        if serde_json::from_str::<IgnoredAny>(&text).is_err() {
            text = finite(&text);
        }
        self.has_lone_surrogate = json_draining::has_lone_surrogate(&text);
        if self.has_lone_surrogate {
            text = without_surrogates(&text);
        }
        Ok(json_draining::parse(text))
    }

    /// Passes the value that comes next, without parsing it.
    pub(super) fn skip_value(&mut self) -> io::Result<()> {
        self.expect_more()?;
        if self.take_value()? { Ok(()) } else { Err(too_long(MAX_RECORD_BYTES)) }
    }

    /// Makes the items of the array that comes next the only values that are left.
    pub(super) fn enter_array(&mut self) -> io::Result<()> {
        self.place = Place::InMember;
        self.pass(b'[').map(drop)
    }

    /// Passes `byte` if it comes next.
    pub(super) fn pass(&mut self, byte: u8) -> io::Result<bool> {
        let is_next = self.peek()? == Some(byte);
        if is_next {
            self.position.pass(byte);
            self.reader.consume(1);
        }
        Ok(is_next)
    }

    /// The next byte that is neither white space nor a comma.
    pub(super) fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            self.line = self.position.line;
            match self.reader.fill_buf()?.first() {
                // Files that were joined keep their byte-order marks.
                Some(&byte @ (b' ' | b'\t' | b'\r' | b'\n' | b',' | 0xef | 0xbb | 0xbf)) => {
                    self.position.pass(byte);
                    self.reader.consume(1);
                }
                next => return Ok(next.copied()),
            }
        }
    }

    fn expect_more(&mut self) -> io::Result<()> {
        let cut = || invalid("an array or an object is never closed; the file is cut short");
        self.peek()?.map(drop).ok_or_else(cut)
    }

    /// Moves to the start of the next value. False at the end.
    fn seek_value(&mut self) -> io::Result<bool> {
        if self.place == Place::Start {
            self.place = if self.pass(b'[')? { Place::InArray } else { Place::AmongLines };
        }
        if self.place == Place::InArray && self.pass(b']')? {
            self.place = Place::AfterArray;
        } else if self.place == Place::InMember && self.pass(b']')? {
            self.place = Place::AfterMember;
        }
        match (self.peek()?, self.place) {
            (None, Place::InArray | Place::InMember) => {
                Err(invalid("the array is never closed; the file is cut short"))
            }
            (None, _) | (_, Place::AfterMember) => Ok(false),
            (_, Place::AfterArray) => Err(invalid(
                "more follows the array; a file is one array, or has an object on each line",
            )),
            _ => Ok(true),
        }
    }

    /// Copies the value's bytes. False if it stopped at the limit.
    fn take_value(&mut self) -> io::Result<bool> {
        self.bytes.clear();
        self.bytes.shrink_to(LARGE_BYTES);
        let (mut depth, mut in_string, mut is_escaped) = (0, false, false);
        while self.bytes.len() <= MAX_RECORD_BYTES {
            let buffer = self.reader.fill_buf()?;
            let (mut at, mut is_done) = (0, buffer.is_empty());
            while !is_done && at < buffer.len() {
                if in_string && !is_escaped {
                    let plain = memchr::memchr2(b'"', b'\\', &buffer[at..]);
                    at = plain.map_or(buffer.len(), |plain| at + plain);
                }
                let Some(&byte) = buffer.get(at) else { break };
                let has_begun = at > 0 || !self.bytes.is_empty();
                match byte {
                    _ if is_escaped => is_escaped = false,
                    b'\\' if in_string => is_escaped = true,
                    b'"' => {
                        in_string = !in_string;
                        is_done = !in_string && depth == 0;
                    }
                    b'{' | b'[' if depth == MAX_DEPTH => return Err(too_deep()),
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' if depth > 0 => {
                        depth -= 1;
                        is_done = depth == 0;
                    }
                    // What ends a bare word or number is not a part of it.
                    b',' | b']' | b'}' | b' ' | b'\r' | b'\n' if depth == 0 && has_begun => {
                        is_done = true;
                        break;
                    }
                    _ => {}
                }
                self.position.pass(byte);
                at += 1;
            }
            self.bytes.extend_from_slice(&buffer[..at]);
            self.reader.consume(at);
            if is_done {
                return Ok(self.bytes.len() <= MAX_RECORD_BYTES);
            }
        }
        Ok(false)
    }
}

/// Counts lines that end in LF, CRLF or CR.
struct Position {
    line: u64,
    after_carriage_return: bool,
}

impl Position {
    fn pass(&mut self, byte: u8) {
        self.line += u64::from(byte == b'\r' || byte == b'\n' && !self.after_carriage_return);
        self.after_carriage_return = byte == b'\r';
    }
}

/// `json` with `null` for the `NaN` and `Infinity` that Python writes.
fn finite(json: &str) -> String {
    let (mut result, mut in_string) = (String::with_capacity(json.len()), false);
    for piece in json.split_inclusive('"') {
        if in_string {
            result.push_str(piece);
            let text = piece.strip_suffix('"').unwrap_or(piece);
            in_string = (text.len() - text.trim_end_matches('\\').len()) % 2 == 1;
        } else {
            let piece = piece.replace("-Infinity", "null").replace("Infinity", "null");
            result.push_str(&piece.replace("NaN", "null"));
            in_string = true;
        }
    }
    result
}

/// `json` with the escapes of other characters in place of those of surrogates.
fn without_surrogates(json: &str) -> String {
    json.replace("\\ud", "\\u0").replace("\\uD", "\\u0")
}

fn too_deep() -> io::Error {
    invalid(format!("the record nests deeper than the limit of {MAX_DEPTH}, or is never closed"))
}
