//! Reads JSON as a table whose rows need not have the same keys.

use std::collections::HashMap;
use std::io::BufRead;

use emberloom_core::{Error, Result};
use encoding_rs::Encoding;
use serde_json::Value;

use super::json_values::JsonValues;
use super::json_wrapper::Wrapper;
use super::{Columns, Fields, Kind, RowSink};
use crate::source::charset::Charset;
use crate::source::{Input, Skipped};

/// The search for a column by its name may end after each run of so many rows.
const SAMPLE_ROWS: usize = 100;
/// It gives up after this much of the file, or this many different keys.
const SAMPLE_BYTES: usize = 64 << 20;
const SAMPLE_KEYS: usize = 10_000;

/// The object around the rows, if they have one.
pub(super) fn wrapper(
    input: &Input,
    encoding: Option<&'static Encoding>,
    is_named: &dyn Fn(&Columns) -> bool,
) -> Result<Option<Wrapper>> {
    let mut values = open(input, encoding, None, Charset::quiet())?;
    Wrapper::find(&mut values, is_named).map_err(|error| input.error_at(values.line(), error))
}

/// The keys of the first rows, which are none if there are no rows.
pub(super) fn columns(
    input: &Input,
    encoding: Option<&'static Encoding>,
    wrapper: Option<Wrapper>,
    is_named: &dyn Fn(&Columns) -> bool,
) -> Result<Columns> {
    let mut values = open(input, encoding, wrapper, Charset::quiet())?;
    let (mut columns, mut indices) = (Columns::default(), HashMap::new());
    let (mut rows, mut bytes) = (0usize, 0);
    while let Some(row) = next_row(input, &mut values)? {
        for (key, value) in row {
            let index = *indices.entry(key).or_insert_with_key(|key| {
                columns.0.push((key.clone(), Kind::Empty));
                columns.0.len() - 1
            });
            columns.0[index].1 = columns.0[index].1.max(Kind::of(&value));
        }
        rows += 1;
        bytes += values.size();
        let is_spent = bytes > SAMPLE_BYTES || indices.len() > SAMPLE_KEYS;
        if is_spent && !indices.is_empty() || rows.is_multiple_of(SAMPLE_ROWS) && is_named(&columns)
        {
            break;
        }
    }
    Ok(columns)
}

pub(super) fn read(
    input: &Input,
    encoding: Option<&'static Encoding>,
    wrapper: Option<Wrapper>,
    skipped: &mut Skipped,
    sink: &mut RowSink<'_>,
) -> Result<()> {
    let mut values = open(input, encoding, wrapper, Charset::of(input.path()))?;
    for _ in 0..wrapper.map_or(0, |wrapper| wrapper.others) {
        skipped.count("keys beside the list of records");
    }
    while let Some(row) = next_row(input, &mut values)? {
        if values.has_lone_surrogate() {
            skipped.count("records with half of a surrogate pair");
            continue;
        }
        sink(row, skipped).map_err(|error| input.locate(values.line(), error))?;
    }
    Ok(())
}

fn open(
    input: &Input,
    encoding: Option<&'static Encoding>,
    wrapper: Option<Wrapper>,
    charset: Charset,
) -> Result<JsonValues<impl BufRead>> {
    let mut values = JsonValues::new(input.text_in(encoding)?, charset);
    if let Some(wrapper) = wrapper {
        wrapper.enter(&mut values).map_err(|error| input.error_at(values.line(), error))?;
    }
    Ok(values)
}

/// A bare string is a row whose one column is `text`.
fn next_row(input: &Input, values: &mut JsonValues<impl BufRead>) -> Result<Option<Fields>> {
    match values.next_value().map_err(|error| input.error_at(values.line(), error))? {
        None => Ok(None),
        Some(Value::Object(fields)) => Ok(Some(fields)),
        Some(Value::Null) => Ok(Some(Fields::new())),
        Some(text @ Value::String(_)) => Ok(Some(Fields::from_iter([("text".to_owned(), text)]))),
        Some(_) => {
            let error = Error::data("the record is neither a JSON object nor a string");
            Err(input.locate(values.line(), error))
        }
    }
}
