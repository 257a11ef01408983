use std::path::Path;

use emberloom_core::{Error, Fingerprint, Result};

use super::column::{self, Column, is_comment, is_missing};
use super::lexer::{self, is_spelled_like_smiles};
use super::structured;
use crate::source::{Cells, Dialect, FileFormat, Input, Row, list_files};
use crate::{Skipped, TextSource};

pub(crate) const EXTENSIONS: [&str; 10] =
    ["smi", "smiles", "txt", "csv", "tsv", "jsonl", "ndjson", "parquet", "arrow", "feather"];
/// Raise it when the same file would give other records, so that cached tokens are made again.
const READER_VERSION: u64 = 4;
pub(super) const NO_MOLECULE: &str = "rows without a molecule";

/// The molecules in `.smi`, `.txt`, `.csv`, `.tsv` and JSON files, each plain, gzip or zstd, and
/// in Parquet and Arrow files.
///
/// The separator, the header and the column are found from the content. A molecule ends at the
/// first white space, as in RDKit. Molecules are not checked or changed.
#[derive(Debug)]
pub struct SmilesFiles {
    inputs: Vec<Input>,
    column: Option<String>,
    unlisted: Skipped,
}

impl SmilesFiles {
    /// Opens files, and the files of those types in folders. A pipe is copied to a temporary file.
    pub fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let (mut inputs, mut unlisted) = (Vec::new(), Skipped::default());
        for path in crate::source::locate(paths)? {
            for file in list_files(path.as_ref(), &EXTENSIONS, &mut unlisted)? {
                inputs.push(Input::open(&file)?);
            }
        }
        if inputs.is_empty() {
            return Err(Error::setting("the list of files", "empty", "one is needed"));
        }
        Ok(Self { inputs, column: None, unlisted })
    }

    /// Chooses the column by its name, or by its number from 1. `None` has it found.
    #[must_use]
    pub fn column<'a>(self, name: impl Into<Option<&'a str>>) -> Self {
        Self { column: name.into().map(str::to_owned), ..self }
    }
}

impl TextSource for SmilesFiles {
    fn read(&self, sink: &mut dyn FnMut(&str) -> Result<()>) -> Result<Skipped> {
        let mut skipped = self.unlisted.clone();
        let mut molecules = 0;
        for input in &self.inputs {
            let wanted = self.column.as_deref();
            match FileFormat::of(input)? {
                format @ (FileFormat::Json | FileFormat::Parquet | FileFormat::Arrow) => {
                    molecules += structured::read(input, format, wanted, sink, &mut skipped)?;
                }
                _ => match column::find(input, wanted)? {
                    Some(column) => molecules += read_file(input, &column, sink, &mut skipped)?,
                    None => skipped.count("empty files"),
                },
            }
            input.check_unchanged()?;
        }
        if molecules == 0 {
            let (first, others) = (self.inputs[0].path().display(), self.inputs.len() - 1);
            let others =
                if others > 0 { format!(" or the {others} other files") } else { String::new() };
            let why = if skipped.total() > 0 { format!(" ({skipped})") } else { String::new() };
            return Err(Error::data(format!("there are no molecules in {first}{others}{why}")));
        }
        Ok(skipped)
    }

    fn content_id(&self) -> Result<Fingerprint> {
        let mut builder = Fingerprint::builder();
        builder.bytes("smiles").number(READER_VERSION).number(self.unlisted.total());
        builder.number(self.column.is_some().into()).bytes(self.column.as_deref().unwrap_or(""));
        for input in &self.inputs {
            builder.part(input.content()?).bytes(input.extension());
        }
        Ok(builder.finish())
    }
}

/// Returns the number of molecules.
fn read_file(
    input: &Input,
    column: &Column,
    sink: &mut dyn FnMut(&str) -> Result<()>,
    skipped: &mut Skipped,
) -> Result<u64> {
    let (mut rows, mut row) = (Cells::lossy(input.text()?, column.dialect), Row::default());
    let mut molecules = 0;
    while rows.read(&mut row).map_err(|error| input.error_at(row.line, error))? {
        let at_row = |error| input.locate(row.line, error);
        match classify(&row, column).map_err(at_row)? {
            Content::Molecule(text) => {
                sink(text).map_err(at_row)?;
                molecules += 1;
            }
            Content::Skip(reason) => skipped.count(reason),
            Content::Header => {}
        }
    }
    Ok(molecules)
}

enum Content<'a> {
    Molecule(&'a str),
    Skip(&'static str),
    Header,
}

fn classify<'a>(row: &'a Row, column: &Column) -> Result<Content<'a>> {
    let cell = row.cell(column.index);
    match &column.header {
        Some(header) if header.line == row.line => return Ok(Content::Header),
        Some(header) if header.cell(column.index) == cell => {
            return Ok(Content::Skip("repeated headers"));
        }
        _ if row.filled() == 0 => return Ok(Content::Skip("blank rows")),
        _ if row.line < column.first_line => {
            return Ok(Content::Skip("rows above the first molecule"));
        }
        _ if is_comment(row) && !is_spelled_like_smiles(cell) => {
            return Ok(Content::Skip("comments"));
        }
        _ => {}
    }

    // A lost or stray separator before the column would put another cell in its place.
    let lacks_cells = match column.dialect {
        Dialect::Words => row.len() < column.width,
        Dialect::Separated(_) | Dialect::Whole => row.len() <= column.index,
    };
    if column.index > 0 && (lacks_cells || row.filled() > column.width) {
        return Err(Error::data(format!(
            "the row has {} cells in place of {}",
            row.len(),
            column.width
        )));
    }

    if !cell.is_ascii() && cell.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Error::data("the molecule is not valid UTF-8"));
    }
    // Files that were joined side by side keep their byte-order marks.
    let text = cell.trim_start_matches('\u{feff}').trim();
    if text.contains('\n') {
        return Err(Error::data("the molecule runs over several lines; a quote may be missing"));
    }
    if let Dialect::Separated(separator) = column.dialect
        && row.text.contains('\n')
        && hides_rows(row, separator.into(), column.index)
    {
        return Err(Error::data("a quoted cell runs over other rows; a quote may be missing"));
    }
    let whole = text;
    let text = text.split(char::is_whitespace).next().unwrap_or(text);
    if lexer::tokens(text).nth(1).is_none() {
        let cells = row.cells().skip(column.index);
        let words: Vec<_> = if column.dialect == Dialect::Words {
            cells.collect()
        } else {
            whole.split_whitespace().collect()
        };
        if lexer::is_spaced_out(&words) {
            return Err(Error::data("the molecule has spaces between its tokens; remove them"));
        }
    }
    Ok(checked(text)?.map_or(Content::Skip(NO_MOLECULE), Content::Molecule))
}

/// `text` as a molecule, or `None` if it stands for a missing value.
pub(super) fn checked(text: &str) -> Result<Option<&str>> {
    if let Some(odd) = text.chars().find(|&c| c.is_control() || c == char::REPLACEMENT_CHARACTER) {
        return Err(Error::data(format!(
            "the molecule holds the character {odd:?}; the file may be damaged"
        )));
    }
    Ok(Some(text).filter(|text| !is_missing(text)))
}

/// Whether a line inside quotes is a row with a molecule, as when two stray quotes pair up.
fn hides_rows(row: &Row, separator: char, column: usize) -> bool {
    let is_row = |line: &&str| {
        let cell = line.split(separator).nth(column).unwrap_or_default().trim_ascii();
        line.contains(separator) && cell.len() > 1 && is_spelled_like_smiles(cell)
    };
    // Quotes before the column hide the molecule of the first line, and not that of the last.
    row.text.lines().filter(is_row).count() > 1
        || row.cells().any(|cell| cell.lines().skip(1).any(|line| is_row(&line)))
}
