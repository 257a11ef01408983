//! Reads molecules from files whose columns have names and types: JSON, Parquet and Arrow.

use emberloom_core::{Error, Result};
use serde_json::Value;

use super::files::{NO_MOLECULE, checked};
use super::lexer;
use crate::Skipped;
use crate::source::{Columns, FileFormat, Input, Table};

/// Returns the number of molecules.
pub(super) fn read(
    input: &Input,
    format: FileFormat,
    wanted: Option<&str>,
    sink: &mut dyn FnMut(&str) -> Result<()>,
    skipped: &mut Skipped,
) -> Result<u64> {
    let is_named = |columns: &Columns| matches!(by_name(columns, wanted), Ok(Some(_)));
    let Some(mut table) = Table::open(input, format, None, &is_named)? else {
        skipped.count("empty files");
        return Ok(0);
    };
    table.single_out(wanted);
    let columns = table.columns();
    let name = by_name(columns, wanted)
        .and_then(|name| name.map_or_else(|| columns.only_text(), Ok))
        .map_err(|error| error.context(input.path().display()))?;

    let mut molecules = 0;
    table.read(&[name.to_owned()], skipped, &mut |mut row, skipped| {
        let text = match Table::take(&mut row, name) {
            Value::String(text) => text,
            Value::Null => String::new(),
            _ => return Err(Error::data(format!("the value of {name:?} is not a string"))),
        };
        let words: Vec<_> = text.split_whitespace().collect();
        if lexer::is_spaced_out(&words) {
            return Err(Error::data("the molecule has spaces between its tokens; remove them"));
        }
        match checked(words.first().unwrap_or(&""))? {
            Some(molecule) => {
                sink(molecule)?;
                molecules += 1;
            }
            None => skipped.count(NO_MOLECULE),
        }
        Ok(())
    })?;
    Ok(molecules)
}

fn by_name<'a>(columns: &'a Columns, wanted: Option<&str>) -> Result<Option<&'a str>> {
    if let Some(wanted) = wanted {
        return columns.wanted(wanted).map(Some);
    }
    match columns.only(|name| name == "smiles")? {
        None => columns.only(|name| name.contains("smiles")),
        name => Ok(name),
    }
}
