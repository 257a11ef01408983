//! Splits CSV into cells of text.
//!
//! A general CSV parser trims all cells or none, and accepts any stray quote. Here the white space
//! in quotes is part of the text, that around them is not, and a quote must not swallow rows.

use std::borrow::Cow;
use std::io::{self, BufRead};
use std::mem;

use super::Row;
use super::charset::{Charset, changed, into_text, invalid};
use super::lines::{LARGE_BYTES, Lines, MAX_RECORD_BYTES, too_long};

/// The most cells in a row.
const MAX_CELLS: usize = 1 << 16;

/// How a line divides into cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// At runs of white space, with no quoting.
    Words,
    /// At this byte, which is ASCII, with CSV's quoting.
    Separated(u8),
    /// Not at all: the table has one column, with CSV's quoting.
    Whole,
}

pub(crate) struct Cells<R> {
    lines: Lines<R>,
    /// `None` if bytes that are not UTF-8 become U+FFFD.
    charset: Option<Charset>,
    dialect: Dialect,
    bytes: Vec<u8>,
    /// The line on which the last row started.
    line: u64,
    /// The line of the first row that may be several, joined by stray quotes.
    doubtful_line: Option<u64>,
    max_cells: usize,
}

impl<R: BufRead> Cells<R> {
    pub(super) fn new(reader: R, dialect: Dialect, charset: Charset) -> Self {
        Self { charset: Some(charset), ..Self::lossy(reader, dialect) }
    }

    /// For a table of which only ASCII cells are needed, so that the rest may be in any encoding.
    pub(crate) fn lossy(reader: R, dialect: Dialect) -> Self {
        let lines = Lines::new(reader, MAX_RECORD_BYTES);
        Self {
            lines,
            charset: None,
            dialect,
            bytes: Vec::new(),
            line: 0,
            doubtful_line: None,
            max_cells: MAX_CELLS,
        }
    }

    /// For a list that may be written as one long row.
    pub(crate) fn of_any_width(self) -> Self {
        Self { max_cells: usize::MAX, ..self }
    }

    pub(super) fn doubtful_line(&self) -> Option<u64> {
        self.doubtful_line
    }

    /// Replaces `row` with the next one. False at the end. After an error, `row.line` is its place.
    pub(crate) fn read(&mut self, row: &mut Row) -> io::Result<bool> {
        self.line = self.lines.number() + 1;
        row.line = self.line;
        row.clear();
        let mut text = mem::take(&mut row.text);
        text.clear();
        text.shrink_to(LARGE_BYTES);
        if !self.append_line(&mut text)? {
            return Ok(false);
        }
        // Files that were joined keep their byte-order marks.
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        if self.dialect == Dialect::Words {
            text.split_ascii_whitespace().for_each(|word| row.push(word));
        } else {
            self.split(&mut text, row)?;
        }
        row.text = text;
        Ok(true)
    }

    fn split(&mut self, text: &mut String, row: &mut Row) -> io::Result<()> {
        let mut start = 0;
        while row.len() < self.max_cells {
            let end = match self.push_quoted(text, start, row)? {
                Some(end) => end,
                None => {
                    let end = self.end_of_cell(text, start);
                    row.push(text[start..end].trim_ascii());
                    end
                }
            };
            if end == text.len() {
                return self.check_is_one_row(text, row.len());
            }
            start = end + 1;
        }
        Err(invalid(format!("the row has more than the limit of {MAX_CELLS} cells")))
    }

    /// Two stray quotes join rows into one, each line of which is as wide as the whole.
    fn check_is_one_row(&mut self, text: &str, width: usize) -> io::Result<()> {
        if self.lines.number() == self.line {
            return Ok(());
        }
        let (2.., Dialect::Separated(separator)) = (width, self.dialect) else {
            // Any line is a row of one column. Only a doubled quote shows that quoting was meant.
            if !text.contains("\"\"") {
                self.doubtful_line.get_or_insert(self.line);
            }
            return Ok(());
        };
        let lines = || text.lines().filter(|line| !line.is_empty());
        if !lines().all(|line| line.split(char::from(separator)).count() == width) {
            return Ok(());
        }
        if separator == b'\t' {
            return Err(invalid(
                "a quoted cell runs over lines that each look like a row, so its quote may be \
                 stray; put that cell in quotes and double those in it, or save the file as JSON \
                 lines",
            ));
        }
        // Prose has commas on every line too, but no cell that is a number on each.
        let is_number = |cell: &str| cell.trim_start().starts_with(|c: char| c.is_ascii_digit());
        let ends_in_number =
            |line: &str| line.rsplit(char::from(separator)).next().is_some_and(is_number);
        if lines().all(is_number) || lines().all(ends_in_number) {
            self.doubtful_line.get_or_insert(self.line);
        }
        Ok(())
    }

    /// Adds the cell at `start` and gives its end, if it is in quotes. Reads the lines it runs over.
    fn push_quoted(
        &mut self,
        text: &mut String,
        start: usize,
        row: &mut Row,
    ) -> io::Result<Option<usize>> {
        let Some(rest) = text[start..].trim_start_matches(' ').strip_prefix('"') else {
            return Ok(None);
        };
        let (open, first_line) = (text.len() - rest.len(), self.lines.number());
        let mut at = open;
        let close = loop {
            match text[at..].find('"').map(|offset| at + offset) {
                Some(quote) if text[quote + 1..].starts_with('"') => at = quote + 2,
                Some(quote) => break quote,
                None => {
                    text.push('\n');
                    at = text.len();
                    if !self.append_line(text)? {
                        return Err(invalid("a quote is never closed"));
                    }
                }
            }
        };
        let end = self.end_of_cell(text, close);
        if text[close + 1..end].trim_ascii().is_empty() {
            row.push_quoted(&text[open..close]);
            Ok(Some(end))
        } else if self.lines.number() == first_line {
            // The quotes belong to the text, as in `"No," she said` in a TSV file.
            Ok(None)
        } else {
            Err(invalid("a quoted cell runs over other rows; a quote may be missing"))
        }
    }

    fn end_of_cell(&self, text: &str, from: usize) -> usize {
        let Dialect::Separated(separator) = self.dialect else { return text.len() };
        let length = memchr::memchr(separator, &text.as_bytes()[from..]);
        length.map_or(text.len(), |length| from + length)
    }

    fn append_line(&mut self, text: &mut String) -> io::Result<bool> {
        let is_line = self.lines.read(&mut self.bytes)?;
        let line = match &mut self.charset {
            Some(charset) => charset.decode_line(&self.bytes, self.lines.is_at_end())?,
            // The strict decoder is much the faster.
            None => str::from_utf8(&self.bytes)
                .map_or_else(|_| String::from_utf8_lossy(&self.bytes), Cow::from),
        };
        if line.len() <= LARGE_BYTES {
            text.push_str(&line);
        } else {
            let decoded = changed(line);
            let line = into_text(&mut self.bytes, decoded)?;
            if text.is_empty() { *text = line } else { text.push_str(&line) }
        }
        if text.len() > MAX_RECORD_BYTES { Err(too_long(MAX_RECORD_BYTES)) } else { Ok(is_line) }
    }
}
