//! Finds the molecules in a file: its dialect, its header and their column.

use emberloom_core::{Error, Result};

use super::lexer::is_spelled_like_smiles;
use super::validity::has_valid_syntax;
use crate::source::{Cells, Dialect, Input, Row};

/// How many rows that are not blank are looked at, unless they pass `SAMPLE_BYTES` first.
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 16 << 20;
/// How many of them can be a title, or the header.
const HEADER_ROWS: usize = 20;
/// What programs write for a missing value. None of them is a molecule.
const MISSING: [&str; 7] = ["", "na", "n/a", "#n/a", "nan", "null", "none"];

/// Where a file's molecules are.
#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) dialect: Dialect,
    pub(super) index: usize,
    /// The row that names the column.
    pub(super) header: Option<Row>,
    /// Rows before this line hold no molecules.
    pub(super) first_line: u64,
    /// The number of cells in a row.
    pub(super) width: usize,
}

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Finds the column called `wanted`, or else the one with the molecules. `None` for a blank file.
pub(super) fn find(input: &Input, wanted: Option<&str>) -> Result<Option<Column>> {
    let tables = dialects(input).map(|dialect| Table::sample(input, dialect));
    let tables = tables.into_iter().collect::<Result<Vec<_>>>()?;
    if tables.iter().any(|table| table.rows.is_empty() && table.is_readable) {
        return Ok(None);
    }
    let in_file = |message: String| Error::data(message).context(input.path().display());

    // A name outranks a guess, and a dialect is believed only if it yields molecules.
    // A cell that holds the wanted number is far more often an id than a name.
    let is_number = wanted.is_some_and(|name| name.parse::<usize>().is_ok());
    for needs_molecules in [true, false].into_iter().filter(|&needs| needs || !is_number) {
        for table in &tables {
            if let Some(column) = table.by_name(wanted, needs_molecules).map_err(in_file)? {
                return Ok(Some(column));
            }
        }
        if needs_molecules && let Some(column) = unnamed(&tables, wanted).map_err(in_file)? {
            return Ok(Some(column));
        }
    }

    let separated = tables.iter().filter(|table| table.dialect != Dialect::Words).rev();
    let first_row =
        separated.max_by_key(|table| table.width()).and_then(|table| table.rows.first());
    let found = first_row.map_or("nothing".to_owned(), |row| quote(row.cells()));
    Err(in_file(match wanted {
        Some(number) if number.parse::<usize>().is_ok() => {
            format!("column {number} holds no molecules; the first row has {found}")
        }
        Some(name) => format!("there is no column {name:?}; the first row has {found}"),
        None => {
            format!("no column is called \"smiles\" or holds molecules; the first row has {found}")
        }
    }))
}

/// The column that `wanted` gives the number of, or else the only one that holds molecules.
fn unnamed(tables: &[Table], wanted: Option<&str>) -> Result<Option<Column>, String> {
    for table in tables {
        let mut columns: Vec<usize> =
            (0..table.width()).filter(|&c| table.holds_molecules(c, 0)).collect();
        if let Some(wanted) = wanted {
            columns.retain(|column| wanted.parse() == Ok(column + 1));
        } else if table.dialect == Dialect::Words && columns.first() == Some(&0) {
            // What follows the molecule in a `.smi` file is its name, whatever that looks like.
            columns.truncate(1);
        }
        match columns[..] {
            [] => {}
            [index] => return Ok(Some(table.headerless(index))),
            _ => {
                let first = &table.rows[0];
                let describe =
                    |&c: &usize| format!("{} ({})", c + 1, quote([first.cell(c)].into_iter()));
                let columns = columns.iter().map(describe).collect::<Vec<_>>().join(", ");
                return Err(format!(
                    "columns {columns} all hold molecules; choose one by name or number"
                ));
            }
        }
    }
    Ok(None)
}

fn dialects(input: &Input) -> [Dialect; 5] {
    let mut dialects = [b',', b'\t', b';', b'|'].map(Dialect::Separated).to_vec();
    let is_table = matches!(input.extension().as_str(), "csv" | "tsv");
    dialects.insert(if is_table { dialects.len() } else { 0 }, Dialect::Words);
    std::array::from_fn(|at| dialects[at])
}

/// The first rows of a file, as one dialect reads them.
struct Table {
    dialect: Dialect,
    rows: Vec<Row>,
    is_readable: bool,
}

impl Table {
    fn sample(input: &Input, dialect: Dialect) -> Result<Self> {
        let mut table = Self { dialect, rows: Vec::new(), is_readable: true };
        let (mut rows, mut row) = (Cells::lossy(input.text()?, dialect), Row::default());
        let mut bytes = 0;
        while table.rows.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES {
            match rows.read(&mut row) {
                Ok(false) => break,
                Ok(true) if row.filled() == 0 => {}
                Ok(true) => {
                    bytes += row.text.len();
                    table.rows.push(row.clone());
                }
                // Words have no syntax to break, so the file itself is at fault.
                Err(error) if dialect == Dialect::Words => {
                    return Err(input.error_at(row.line, error));
                }
                Err(_) => {
                    table.is_readable = false;
                    break;
                }
            }
        }
        Ok(table)
    }

    /// The median number of cells in a row.
    fn width(&self) -> usize {
        let mut widths: Vec<usize> = self.rows.iter().map(Row::len).collect();
        widths.sort_unstable();
        widths.get(widths.len() / 2).copied().unwrap_or(0)
    }

    /// Whether at least half of the column's values, from row `start`, are well-formed molecules.
    fn holds_molecules(&self, column: usize, start: usize) -> bool {
        let rows = self.rows[start..].iter().filter(|row| !is_comment(row));
        let values: Vec<_> =
            rows.map(|row| row.cell(column)).filter(|cell| !is_missing(cell)).collect();
        let molecules =
            values.iter().filter_map(|cell| molecule(cell)).filter(|text| is_well_formed(text));
        !values.is_empty() && 2 * molecules.count() >= values.len()
    }

    fn by_name(
        &self,
        wanted: Option<&str>,
        needs_molecules: bool,
    ) -> Result<Option<Column>, String> {
        let name = wanted.unwrap_or("smiles").trim();
        let lower = name.to_lowercase();
        let tests: [&dyn Fn(&str) -> bool; 3] =
            [&|cell| cell == name, &|cell| cell.to_lowercase() == lower, &|cell| {
                wanted.is_none() && needs_molecules && cell.to_lowercase().contains("smiles")
            }];
        for test in tests {
            for (at, row) in self.rows.iter().enumerate().take(HEADER_ROWS) {
                let named = |&column: &usize| test(row.cell(column).trim_start_matches('#'));
                let fits =
                    |&column: &usize| !needs_molecules || self.holds_molecules(column, at + 1);
                let columns: Vec<usize> = (0..row.len()).filter(named).filter(fits).collect();
                match columns[..] {
                    [] => {}
                    // Where tabs also separate, they are the better reading: a cell may be empty.
                    [index, ..]
                        if index > 0
                            && self.dialect == Dialect::Words
                            && row.text.contains('\t') => {}
                    [index] if !self.is_title(at, index) => {
                        let (header, first_line) = (Some(row.clone()), row.line + 1);
                        return Ok(Some(Column {
                            dialect: self.dialect,
                            index,
                            header,
                            first_line,
                            width: row.len(),
                        }));
                    }
                    [_] => {}
                    _ => {
                        let names = quote(columns.iter().map(|&column| row.cell(column)));
                        return Err(format!(
                            "columns {names} could all be meant; choose one by name or number"
                        ));
                    }
                }
                if row.cells().any(|cell| {
                    molecule(cell).is_some_and(|text| text.len() > 3 && has_valid_syntax(text))
                }) {
                    break;
                }
            }
        }
        Ok(None)
    }

    /// Whether row `at` only mentions the name, and the row below it is the header.
    fn is_title(&self, at: usize, column: usize) -> bool {
        let names_smiles = |cell: &str| cell.to_lowercase().contains("smiles");
        self.rows.get(at + 1).is_some_and(|next| names_smiles(next.cell(column)))
    }

    fn headerless(&self, index: usize) -> Column {
        let first = self.rows.iter().find(|row| molecule(row.cell(index)).is_some());
        let first_line = first.map_or(1, |row| row.line);
        Column { dialect: self.dialect, index, header: None, first_line, width: self.width() }
    }
}

/// Whether `text` is a molecule, or a reaction of them.
fn is_well_formed(text: &str) -> bool {
    text.split('>').all(|part| part.is_empty() || has_valid_syntax(part))
}

/// No molecule starts with a triple bond.
pub(super) fn is_comment(row: &Row) -> bool {
    row.cell(0).starts_with('#') && !is_missing(row.cell(0))
}

/// The cell as SMILES, less any CXSMILES extension, if it is spelled like that.
fn molecule(cell: &str) -> Option<&str> {
    Some(cell.split_once(" |").map_or(cell, |(smiles, _)| smiles))
        .filter(|text| is_spelled_like_smiles(text))
}

fn quote<'a>(cells: impl Iterator<Item = &'a str>) -> String {
    let shorten = |cell: &str| format!("{:?}", cell.chars().take(40).collect::<String>());
    cells.take(50).map(shorten).collect::<Vec<_>>().join(", ")
}
