//! Splits text into rows of cells, each row with its line number.

use std::io::{self, BufRead};

use csv_core::ReadRecordResult;

use super::lines::{Lines, too_long};

/// The most bytes in one row.
const MAX_ROW_BYTES: usize = 16 << 20;

/// How a line divides into cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// At runs of white space, with no quoting.
    Words,
    /// At this byte, with CSV's quoting.
    Separated(u8),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    /// The line on which the row starts, from 1.
    pub(crate) line: u64,
    /// Whether a tab is among the white space between words.
    pub(crate) has_tab: bool,
    /// The cells end to end, then spare room.
    bytes: Vec<u8>,
    /// Where each of the first `len` cells ends in `bytes`.
    ends: Vec<usize>,
    len: usize,
}

impl Row {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// A cell without the white space around it. Cells past the end are empty.
    pub(crate) fn cell(&self, column: usize) -> &[u8] {
        if column >= self.len {
            return &[];
        }
        let start = column.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        self.bytes[start..self.ends[column]].trim_ascii()
    }

    pub(crate) fn cells(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        (0..self.len).map(|column| self.cell(column))
    }

    /// The number of cells up to the last that is not empty.
    pub(crate) fn filled(&self) -> usize {
        self.cells().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// The parser is fed line by line, so that line numbers are exact and blank lines are seen.
pub(crate) struct Rows<R> {
    lines: Lines<R>,
    line: Vec<u8>,
    parser: Option<csv_core::Reader>,
}

impl<R: BufRead> Rows<R> {
    pub(crate) fn new(reader: R, dialect: Dialect) -> Self {
        let parser = match dialect {
            Dialect::Words => None,
            Dialect::Separated(byte) => {
                Some(csv_core::ReaderBuilder::new().delimiter(byte).build())
            }
        };
        Self { lines: Lines::new(reader, MAX_ROW_BYTES), line: Vec::new(), parser }
    }

    /// Replaces `row` with the next one. False at the end. After an error, `row.line` is its place.
    pub(crate) fn read(&mut self, row: &mut Row) -> io::Result<bool> {
        row.len = 0;
        row.line = self.lines.number() + 1;
        if !self.lines.read(&mut self.line)? {
            return Ok(false);
        }
        let Some(parser) = self.parser.as_mut().filter(|_| !self.line.is_empty()) else {
            split_words(&self.line, row);
            return Ok(true);
        };
        let mut written = 0;
        loop {
            self.line.push(b'\n');
            // A line yields no more bytes or cells than it has bytes, so one call consumes it.
            row.bytes.resize(row.bytes.len().max(written + self.line.len()), 0);
            row.ends.resize(row.ends.len().max(row.len + self.line.len()), 0);
            let (result, _, bytes, cells) =
                parser.read_record(&self.line, &mut row.bytes[written..], &mut row.ends[row.len..]);
            written += bytes;
            row.len += cells;
            if result == ReadRecordResult::Record {
                return Ok(true);
            }
            if written > MAX_ROW_BYTES {
                return Err(too_long(MAX_ROW_BYTES));
            }
            if !self.lines.read(&mut self.line)? {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "a quote is never closed"));
            }
        }
    }
}

fn split_words(line: &[u8], row: &mut Row) {
    row.bytes.clear();
    row.ends.clear();
    for word in line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
        row.bytes.extend_from_slice(word);
        row.ends.push(row.bytes.len());
    }
    row.len = row.ends.len();
    row.has_tab = line.contains(&b'\t');
}
