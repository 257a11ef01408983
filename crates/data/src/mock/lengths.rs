use std::fs;
use std::path::Path;

use emberloom_core::{Error, Result};

use crate::source::{Cells, Dialect, Row};

/// Reads a CSV file of sample lengths.
///
/// It holds one column or one row of whole numbers, with or without a header. Of several columns,
/// the one with `length`, `len` or `tokens` in its name is read. Cells may be separated by commas,
/// semicolons, tabs or spaces, and the text may be UTF-8, or UTF-16 with a byte-order mark.
pub fn read_lengths(path: impl AsRef<Path>) -> Result<Vec<usize>> {
    let path = path.as_ref();
    let bytes = fs::read(path).map_err(|error| Error::io("read", path, error))?;
    // A byte that is not UTF-8 does no harm in a header, and in a number it is an error below.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    parse(&text.replace("\r\n", "\n")).map_err(|error| error.context(path.display()))
}

fn parse(text: &str) -> Result<Vec<usize>> {
    let is_blank = |line: &str| line.chars().all(|c| c.is_whitespace() || c == ',' || c == ';');
    let mut lines =
        (1..).zip(text.split(['\n', '\r'])).filter(|(_, line)| !is_blank(line)).peekable();
    let mut header = None;
    while let Some((_, line)) = lines.next_if(|(_, line)| is_header(line)) {
        header = Some(line);
    }
    let Some(&(_, first)) = lines.peek() else { return Err(Error::data("it holds no lengths")) };
    let separator = separator(first);
    // Spaces in the name of a single column divide nothing.
    let names = header.filter(|_| separator != b' ' || first.trim().contains(' '));
    let names = names.map(|line| cells(line, separator)).filter(|names| names.len() > 1);
    let width = names.as_ref().map_or_else(|| cells(first, separator).len(), Vec::len);
    let columns = match names {
        Some(names) => length_column(&names).map(|column| column..column + 1)?,
        _ if width == 1 || lines.clone().nth(1).is_none() => 0..width,
        _ => {
            let problem = format!("it has {width} columns, and no header that names one `length`");
            return Err(Error::data(problem));
        }
    };
    let mut lengths = Vec::new();
    for (number, line) in lines {
        let refuse = |problem| Error::data(format!("line {number}: {problem}"));
        let cells = cells(line, separator);
        if cells.len() != width {
            return Err(refuse(format!("it has {} cells, and not {width}", cells.len())));
        }
        let is_total =
            |cell: &String| ["total", "sum"].iter().any(|it| cell.eq_ignore_ascii_case(it));
        if cells.iter().any(is_total) {
            return Err(refuse("it is a total, and not a sample; remove it".to_owned()));
        }
        for cell in &cells[columns.clone()] {
            lengths
                .push(length(cell).ok_or_else(|| refuse(format!("`{cell:.40}` is not a length")))?);
        }
    }
    Ok(lengths)
}

/// Whether a line is a title or a header. Anything that begins like a number is data, so that a
/// damaged first length is never passed over.
fn is_header(line: &str) -> bool {
    let is_numeric = |cell: &String| {
        cell.trim_start_matches('"').starts_with(|c: char| c.is_ascii_digit() || c == '-')
    };
    let separator = separator(line);
    let cells = cells(line, separator);
    let examined = if separator == b' ' { &cells[..cells.len().min(1)] } else { &cells[..] };
    // pandas names its index "" and an unnamed column "0".
    cells == ["", "0"] || !examined.iter().any(is_numeric)
}

fn separator(line: &str) -> u8 {
    b"\t;,".iter().copied().find(|separator| line.as_bytes().contains(separator)).unwrap_or(b' ')
}

/// A line's cells without their quotes. Empty ones at the end do not count.
///
/// A line whose quote is never closed is one cell: a title, or else no length.
fn cells(line: &str, separator: u8) -> Vec<String> {
    let mut row = Row::default();
    let mut cells = match Cells::lossy(line.as_bytes(), Dialect::Separated(separator))
        .of_any_width()
        .read(&mut row)
    {
        Ok(_) => row.cells().map(str::to_owned).collect(),
        Err(_) => vec![line.to_owned()],
    };
    cells.retain(|cell| separator != b' ' || !cell.is_empty());
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells
}

fn length_column(names: &[String]) -> Result<usize> {
    let mut columns: Vec<_> = (0..names.len()).filter(|&at| !names[at].is_empty()).collect();
    if columns.len() > 1 {
        let is_length =
            |word: &str| matches!(word, "len" | "length" | "lengths" | "seqlen" | "tokens");
        columns.retain(|&at| names[at].to_lowercase().split(['_', ' ', '-']).any(is_length));
    }
    match columns[..] {
        [column] => Ok(column),
        _ => Err(Error::data(format!(
            "cannot tell which of the columns {names:?} holds the lengths"
        ))),
    }
}

/// A whole number, which NumPy and pandas may have written as `12.0` or `1.2e+01`.
fn length(cell: &str) -> Option<usize> {
    let value: f64 = cell.parse().ok()?;
    (f64::from(value as u32) == value).then_some(value as usize)
}
