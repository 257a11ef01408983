//! Splits CSV into cells of text.
//!
//! A general CSV parser trims all cells or none, and accepts any stray quote. Here the white space
//! in quotes is part of the text, that around them is not, and a quote must not swallow rows.

use std::io::{self, BufRead};

use crate::source::charset::{Charset, invalid};
use crate::source::lines::{Lines, MAX_RECORD_BYTES, too_long};

/// The most cells in a row.
const MAX_CELLS: usize = 1 << 16;

pub(super) struct Cells<R> {
    lines: Lines<R>,
    charset: Charset,
    /// `None` for a table of one column.
    separator: Option<char>,
    bytes: Vec<u8>,
    /// The line on which the last row started.
    line: u64,
    /// How that row is written.
    style: Style,
    /// The line of the first row that may be several, joined by stray quotes.
    doubtful_line: Option<u64>,
}

/// How a row is written.
#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    /// Whether its first cell is in quotes.
    pub(super) is_quoted: bool,
    /// Whether it has no spaces.
    pub(super) is_tight: bool,
}

impl<R: BufRead> Cells<R> {
    pub(super) fn new(reader: R, separator: Option<char>, charset: Charset) -> Self {
        let lines = Lines::new(reader, MAX_RECORD_BYTES);
        Self {
            lines,
            charset,
            separator,
            bytes: Vec::new(),
            line: 0,
            style: Style::default(),
            doubtful_line: None,
        }
    }

    /// The line on which the row that was last read, or that failed, starts.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    pub(super) fn style(&self) -> Style {
        self.style
    }

    pub(super) fn doubtful_line(&self) -> Option<u64> {
        self.doubtful_line
    }

    pub(super) fn next_row(&mut self) -> io::Result<Option<Vec<String>>> {
        self.line = self.lines.number() + 1;
        let mut text = String::new();
        if !self.append_line(&mut text)? {
            return Ok(None);
        }
        // Files that were joined keep their byte-order marks.
        let mut start = text.len() - text.trim_start_matches('\u{feff}').len();
        self.style =
            Style { is_quoted: text[start..].starts_with('"'), is_tight: !text.contains(' ') };
        let mut cells = Vec::new();
        while cells.len() < MAX_CELLS {
            let (cell, end) = match self.quoted(&mut text, start)? {
                Some(quoted) => quoted,
                None => {
                    let end = self.end_of_cell(&text, start);
                    (text[start..end].trim_ascii().to_owned(), end)
                }
            };
            cells.push(cell);
            if end == text.len() {
                self.check_is_one_row(&text, cells.len())?;
                return Ok(Some(cells));
            }
            start = end + 1;
        }
        Err(invalid(format!("the row has more than the limit of {MAX_CELLS} cells")))
    }

    /// Two stray quotes join rows into one, each line of which is as wide as the whole.
    fn check_is_one_row(&mut self, text: &str, width: usize) -> io::Result<()> {
        let is_joined = width > 1 && self.lines.number() > self.line;
        let Some(separator) = self.separator.filter(|_| is_joined) else { return Ok(()) };
        let lines = || text.lines().filter(|line| !line.is_empty());
        if !lines().all(|line| line.split(separator).count() == width) {
            return Ok(());
        }
        if separator == '\t' {
            return Err(invalid(
                "a quoted cell runs over lines that each look like a row, so its quote may be \
                 stray; put that cell in quotes and double those in it, or save the file as JSON \
                 lines",
            ));
        }
        // Prose has commas on every line too, but does not start each line with a number.
        if lines().all(|line| line.starts_with(|c: char| c.is_ascii_digit())) {
            self.doubtful_line.get_or_insert(self.line);
        }
        Ok(())
    }

    /// The cell at `start` and its end, if it is in quotes. Adds the lines that it runs over.
    fn quoted(&mut self, text: &mut String, start: usize) -> io::Result<Option<(String, usize)>> {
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
            Ok(Some((text[open..close].replace("\"\"", "\""), end)))
        } else if self.lines.number() == first_line {
            // The quotes belong to the text, as in `"No," she said` in a TSV file.
            Ok(None)
        } else {
            Err(invalid("a quoted cell runs over other rows; a quote may be missing"))
        }
    }

    fn end_of_cell(&self, text: &str, from: usize) -> usize {
        let length = self.separator.and_then(|separator| text[from..].find(separator));
        length.map_or(text.len(), |length| from + length)
    }

    fn append_line(&mut self, text: &mut String) -> io::Result<bool> {
        let is_line = self.lines.read(&mut self.bytes)?;
        text.push_str(&self.charset.decode_line(&self.bytes, self.lines.is_at_end())?);
        if text.len() > MAX_RECORD_BYTES { Err(too_long(MAX_RECORD_BYTES)) } else { Ok(is_line) }
    }
}
