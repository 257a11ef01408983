//! Finds the separator and the header of a CSV file, and reads its rows.

mod header;

use std::cmp::Reverse;
use std::io::Read;
use std::mem;

use emberloom_core::{Error, Result};
use encoding_rs::Encoding;
use serde_json::Value;

use self::header::Header;
use super::{Columns, Kind, RowSink};
use crate::source::charset::Charset;
use crate::source::lines::LARGE_BYTES;
use crate::source::{Cells, Dialect, Input, Row, Skipped};

/// How many rows that are not blank are looked at, unless they pass `SAMPLE_BYTES` first.
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 4 << 20;
/// A sample keeps so many characters of each cell of a large row.
const SAMPLE_CHARS: usize = 256;
/// A text file is a table only if it names a column within so many bytes.
const GLANCE_BYTES: u64 = 1 << 20;
/// How many rows can be a title, or the header.
const HEADER_ROWS: usize = 20;

pub(super) struct Layout {
    separator: Option<u8>,
    /// The line of the header, or of the first row if there is none.
    first_line: u64,
    /// The cells of that line.
    first_row: Vec<String>,
    header: Header,
    /// Whether the header as it is written lacks the first of those cells.
    has_row_names: bool,
}

/// The columns and their layout, or `None` for a blank file.
pub(super) fn find(
    input: &Input,
    encoding: Option<&'static Encoding>,
    is_named: &dyn Fn(&Columns) -> bool,
) -> Result<Option<(Columns, Layout)>> {
    let mut samples = samples(input, encoding, u64::MAX)?;
    let guess = guess(&samples);
    match (by_name(&samples, is_named), guess) {
        // A lone word is not the header of a file that is plainly a table of several columns.
        (Some((lone, at)), Some((table, header)))
            if lone.separator.is_none() && table.outranks(header, lone.rows[at].0) =>
        {
            Ok(Some(table.layout(header, table.header(header))))
        }
        (Some((sample, at)), _) => Ok(Some(sample.layout(at, Header::Certain))),
        (None, Some((sample, at))) => {
            let (found, is_whole) =
                (sample.layout(at, sample.header(at)), sample.separator.is_none());
            // A table that a stray quote breaks in its first rows is not one column of text.
            let tabs = samples.iter_mut().find(|sample| sample.separator == Some(b'\t'));
            tabs.and_then(|tabs| tabs.error.take())
                .filter(|_| is_whole)
                .map_or(Ok(Some(found)), Err)
        }
        (None, None) => samples.into_iter().find_map(|sample| sample.error).map_or(Ok(None), Err),
    }
}

/// Whether a text file is a table with a header that `is_named` accepts. Warns of any other table.
pub(crate) fn is_table(
    input: &Input,
    encoding: Option<&'static Encoding>,
    is_named: &dyn Fn(&Columns) -> bool,
) -> Result<bool> {
    let mut samples = samples(input, encoding, GLANCE_BYTES)?;
    let names_a_column = |sample: &Sample| {
        (0..sample.rows.len().min(HEADER_ROWS)).any(|at| is_named(&sample.columns(at, true)))
    };
    if samples.iter().any(names_a_column) {
        samples = self::samples(input, encoding, u64::MAX)?;
    }
    let is_table = samples.iter().any(|sample| sample.has_named_table(is_named));
    if !is_table && samples.iter().any(Sample::is_like_a_table) {
        tracing::warn!(
            "{} looks like a table but has no known column, so each whole line is a record; choose \
             a column by name or number to read only that",
            input.path().display()
        );
    }
    Ok(is_table)
}

/// A sample for each separator, and last one with none, from the first `limit` bytes.
fn samples(input: &Input, encoding: Option<&'static Encoding>, limit: u64) -> Result<Vec<Sample>> {
    let separators = if input.extension() == "tsv" { "\t,;|" } else { ",\t;|" };
    let read = |separator| Sample::read(input, encoding, separator, limit);
    let mut samples = separators.bytes().map(Some).map(read).collect::<Result<Vec<_>>>()?;
    let whole = read(None)?;
    // R puts spaces between its quoted cells unless it is told otherwise.
    let is_spaced =
        |(_, row): &(u64, Vec<String>)| row[0].starts_with('"') && row[0].contains("\" \"");
    if whole.rows.iter().take(2).any(is_spaced) {
        samples.extend(Some(read(Some(b' '))?).filter(|sample| sample.has_row_names));
    }
    samples.push(whole);
    Ok(samples)
}

/// The row that names the wanted column. One as wide as the others outranks a title.
fn by_name<'a>(
    samples: &'a [Sample],
    is_named: &dyn Fn(&Columns) -> bool,
) -> Option<(&'a Sample, usize)> {
    let named = samples.iter().flat_map(|sample| {
        let rows = (0..sample.rows.len().min(HEADER_ROWS)).filter(|&at| sample.may_be_header(at));
        rows.filter(|&at| is_named(&sample.columns(at, true))).map(move |at| (sample, at))
    });
    named.min_by_key(|&(sample, at)| (!sample.is_typical(at), at))
}

/// The first row of the table, under the separator that cuts the most rows alike.
fn guess(samples: &[Sample]) -> Option<(&Sample, usize)> {
    let (whole, cut) = samples.split_last()?;
    let tables = cut.iter().filter_map(|sample| Some((sample, sample.first_row()?)));
    tables.min_by_key(|&(sample, at)| (Reverse(sample.percent_alike(at)), at)).or_else(|| {
        // Under a header such as `id,review`, ragged rows are damage and not one column of text.
        let is_prose = whole.rows.first()?.1.iter().any(|cell| cell.contains(' '));
        let has_header = |sample: &&Sample| {
            sample.rows.first().is_some_and(|(_, row)| row.len() > 1) && sample.is_all_names(0)
        };
        Some((cut.iter().find(has_header).filter(|_| !is_prose).unwrap_or(whole), 0))
    })
}

impl Layout {
    pub(super) fn read(
        &self,
        input: &Input,
        encoding: Option<&'static Encoding>,
        needed: &[(usize, &str)],
        skipped: &mut Skipped,
        sink: &mut RowSink<'_>,
    ) -> Result<()> {
        self.report_guess(input, skipped);
        let charset = Charset::of(input.path());
        let mut rows = Cells::new(input.text_in(encoding)?, dialect(self.separator), charset);
        let mut next = Row::default();
        let header = &self.first_row[usize::from(self.has_row_names)..];
        while rows.read(&mut next).map_err(|error| input.error_at(next.line, error))? {
            let (mut row, line, width) = (next.take_cells(), next.line, self.first_row.len());
            if filled(&row) == 0 {
                skipped.count("blank rows");
            } else if line < self.first_line {
                skipped.count("rows above the table");
            } else if self.header != Header::Absent && row == header {
                if line > self.first_line {
                    skipped.count("repeated headers");
                }
            } else if row.len() < filled(&self.first_row) || filled(&row) > width {
                // A lost or stray separator would cut a text short, or put another in its place.
                let message = format!("the row has {} cells in place of {width}", row.len());
                return Err(input.locate(line, Error::data(message)));
            } else {
                row.resize(width, String::new());
                let field = |&(index, name): &(usize, &str)| {
                    let cell = mem::take(&mut row[index]);
                    (name.to_owned(), if cell.is_empty() { Value::Null } else { cell.into() })
                };
                let fields = needed.iter().map(field).collect();
                sink(fields, skipped).map_err(|error| input.locate(line, error))?;
            }
        }
        if let Some(line) = rows.doubtful_line() {
            tracing::warn!(
                "{}, line {line}: a quoted cell runs over lines that each look like a row; if they \
                 are rows, put that cell in quotes and double those in it",
                input.path().display()
            );
        }
        Ok(())
    }

    fn report_guess(&self, input: &Input, skipped: &mut Skipped) {
        let (path, line) = (input.path().display(), self.first_line);
        match self.header {
            Header::Certain => {}
            Header::Guessed => {
                skipped.count("rows guessed to be headers");
                tracing::warn!(
                    "{path}, line {line} is taken for a header; choose a column by name if it is \
                     one, or add a header that names a column \"text\" if it is not"
                );
            }
            Header::Absent => tracing::warn!(
                "{path}, line {line} is taken for a record; choose a column by name if it is a \
                 header, or add a header that names a column \"text\" if it is not"
            ),
        }
    }
}

/// The first rows of a file that are not blank, as one separator cuts them.
struct Sample {
    separator: Option<u8>,
    /// Each with its line.
    rows: Vec<(u64, Vec<String>)>,
    /// What ended the sample early.
    error: Option<Error>,
    /// Whether an empty cell was put in front of the first row, above the names of the rows.
    has_row_names: bool,
    /// Whether the first row has no spaces.
    is_tight: bool,
}

impl Sample {
    fn read(
        input: &Input,
        encoding: Option<&'static Encoding>,
        separator: Option<u8>,
        limit: u64,
    ) -> Result<Self> {
        let mut sample = Self {
            separator,
            rows: Vec::new(),
            error: None,
            has_row_names: false,
            is_tight: false,
        };
        let text = input.text_in(encoding)?.take(limit);
        let mut cells = Cells::new(text, dialect(separator), Charset::quiet());
        let (mut next, mut bytes, mut is_quoted) = (Row::default(), 0, true);
        while sample.rows.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES && sample.error.is_none() {
            match cells.read(&mut next) {
                Ok(false) => break,
                Ok(true) => {
                    let (starts_quoted, is_tight) =
                        (next.text.starts_with('"'), !next.text.contains(' '));
                    let size = next.size();
                    let row = next.take_starts(if size > LARGE_BYTES {
                        SAMPLE_CHARS
                    } else {
                        usize::MAX
                    });
                    if filled(&row) > 0 {
                        bytes += size + row.len() * size_of::<String>();
                        is_quoted &= starts_quoted;
                        sample.is_tight |= sample.rows.is_empty() && is_tight;
                        sample.rows.push((next.line, row));
                    }
                }
                Err(error) => sample.error = Some(input.error_at(next.line, error)),
            }
        }
        if sample.lacks_row_names(is_quoted) {
            sample.has_row_names = true;
            sample.rows[0].1.insert(0, String::new());
        }
        Ok(sample)
    }

    /// Whether row `at` can be the header, and is not a row of values among which is "text".
    fn may_be_header(&self, at: usize) -> bool {
        let row = &self.rows[at].1;
        let is_in_table = (0..at).any(|above| self.is_typical(above));
        let shares_a_value = |(_, other): &(u64, Vec<String>)| {
            other != row && row.iter().zip(other).any(|(a, b)| a == b && !a.is_empty())
        };
        (self.separator.is_none() || row.len() > 1 && self.has_values(at))
            && (!is_in_table || self.is_all_names(at) && !self.rows.iter().any(shares_a_value))
    }

    fn is_all_names(&self, at: usize) -> bool {
        self.rows[at].1.iter().all(|cell| is_like_a_name(cell))
    }

    /// Whether row `at` is a header that comes before `line`, or that has numbers below it.
    fn outranks(&self, at: usize, line: u64) -> bool {
        self.separator.is_some()
            && self.is_all_names(at)
            && (self.rows[at].0 < line || self.has_numbers_below(at))
    }

    /// Whether row `at` is one of several columns, and as wide as most rows from there on.
    fn is_typical(&self, at: usize) -> bool {
        self.rows[at].1.len() > 1 && self.percent_alike(at) >= 60 && self.has_values(at)
    }

    /// Whether row `at` has more than the one cell of a title, or else no row has.
    fn has_values(&self, at: usize) -> bool {
        filled(&self.rows[at].1) > 1 || self.rows.iter().all(|(_, row)| filled(row) == 1)
    }

    /// How many in 100 of the rows from `at` on are as wide as that one.
    fn percent_alike(&self, at: usize) -> usize {
        let rows = &self.rows[at..];
        100 * rows.iter().filter(|(_, row)| row.len() == rows[0].1.len()).count() / rows.len()
    }

    /// The first row that is not a title. Titles are far fewer than the rows below them.
    fn first_row(&self) -> Option<usize> {
        (0..self.rows.len().div_ceil(2).min(HEADER_ROWS))
            .find(|&at| self.is_typical(at) && !self.names_groups(at))
    }

    /// Whether row `at` has gaps, and the row below it is a whole header.
    fn names_groups(&self, at: usize) -> bool {
        let Some((_, below)) = self.rows.get(at + 1) else { return false };
        self.rows[at].1.iter().any(String::is_empty)
            && below.iter().all(|cell| !cell.is_empty() && is_like_a_name(cell))
            && self.has_numbers_below(at + 1)
    }

    fn has_numbers_below(&self, at: usize) -> bool {
        self.columns(at, true).0.iter().any(|&(_, kind)| kind == Kind::Other)
    }

    fn columns(&self, at: usize, has_header: bool) -> Columns {
        let body = &self.rows[at + usize::from(has_header)..];
        let column = |(index, name): (usize, &String)| {
            let cells = body.iter().filter_map(|(_, row)| row.get(index));
            let cells: Vec<_> = cells.filter(|cell| !cell.is_empty()).collect();
            let kind = match cells.iter().filter(|cell| is_number(cell)).count() {
                _ if cells.is_empty() => Kind::Empty,
                numbers if 2 * numbers > cells.len() => Kind::Other,
                _ => Kind::Text,
            };
            let name = Some(name.trim()).filter(|name| has_header && !name.is_empty());
            (name.map_or_else(|| (index + 1).to_string(), str::to_owned), kind)
        };
        Columns(self.rows[at].1.iter().enumerate().map(column).collect())
    }

    fn layout(&self, at: usize, header: Header) -> (Columns, Layout) {
        let (first_line, first_row) = self.rows[at].clone();
        let (separator, has_row_names) = (self.separator, self.has_row_names && at == 0);
        let layout = Layout { separator, first_line, first_row, header, has_row_names };
        (self.columns(at, header != Header::Absent), layout)
    }
}

fn dialect(separator: Option<u8>) -> Dialect {
    separator.map_or(Dialect::Whole, Dialect::Separated)
}

/// The number of cells up to the last that is not empty.
fn filled(row: &[String]) -> usize {
    row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

/// Numbers, dates and times, however they are punctuated.
fn is_number(cell: &str) -> bool {
    cell.parse::<f64>().is_ok() || !cell.is_empty() && !cell.contains(char::is_alphabetic)
}

fn is_like_a_name(cell: &str) -> bool {
    let is_short = cell.split_whitespace().nth(4).is_none();
    // The last sign is for the `sep=,` that tells Excel the separator.
    is_short && !is_number(cell) && !cell.ends_with(['.', '!', '?', '='])
}
