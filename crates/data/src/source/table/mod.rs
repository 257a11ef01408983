//! Files of rows with named columns, behind one interface.

mod arrow_value;
mod columnar;
mod columns;
mod csv;
mod ipc;
mod json;
mod json_draining;
mod json_values;
mod json_wrapper;
mod parquet;

use emberloom_core::Result;
use encoding_rs::Encoding;
use serde_json::{Map, Value};

pub(crate) use self::columns::{Columns, Kind};
pub(super) use self::csv::is_table;
use self::json_wrapper::Wrapper;
use super::{FileFormat, Input, Skipped};

/// The most lists and objects inside one another in a record.
const MAX_DEPTH: usize = 100;

/// A row's values by the names of their columns.
pub(crate) type Fields = Map<String, Value>;
/// Takes a row, and counts it if it is passed over.
type RowSink<'a> = dyn FnMut(Fields, &mut Skipped) -> Result<()> + 'a;

/// A file whose columns are known.
pub(crate) struct Table<'a> {
    input: &'a Input,
    encoding: Option<&'static Encoding>,
    columns: Columns,
    layout: Layout,
}

enum Layout {
    Csv(csv::Layout),
    Json(Option<Wrapper>),
    Parquet,
    Arrow,
}

impl<'a> Table<'a> {
    /// Finds the columns. `None` for a blank file. A file in a format without columns is read as CSV.
    ///
    /// `is_named` says whether the column that is looked for is among some columns by its name. That
    /// tells a header from a title, and ends the search through a JSON file.
    pub(crate) fn open(
        input: &'a Input,
        format: FileFormat,
        encoding: Option<&'static Encoding>,
        is_named: &dyn Fn(&Columns) -> bool,
    ) -> Result<Option<Self>> {
        let found = match format {
            FileFormat::Parquet => Some((parquet::parquet_columns(input)?, Layout::Parquet)),
            FileFormat::Arrow => Some((ipc::arrow_columns(input)?, Layout::Arrow)),
            FileFormat::Json => {
                let wrapper = json::wrapper(input, encoding, is_named)?;
                Some((json::columns(input, encoding, wrapper, is_named)?, Layout::Json(wrapper)))
            }
            FileFormat::Csv | FileFormat::Lines | FileFormat::Document | FileFormat::Megatron => {
                csv::find(input, encoding, is_named)?
                    .map(|(columns, layout)| (columns, Layout::Csv(layout)))
            }
        };
        let found = found.filter(|(columns, _)| !columns.0.is_empty());
        Ok(found.map(|(columns, layout)| Self { input, encoding, columns, layout }))
    }

    pub(crate) fn columns(&self) -> &Columns {
        &self.columns
    }

    /// Makes a column that is `wanted` by its number the only one of its name.
    pub(crate) fn single_out(&mut self, wanted: Option<&str>) {
        let number = wanted.and_then(|wanted| wanted.parse::<usize>().ok());
        let name = number.and_then(|number| self.columns.0.get(number.checked_sub(1)?));
        let Some((name, _)) = name.cloned() else { return };
        for (place, (other, _)) in (1..).zip(&mut self.columns.0) {
            if *other == name && Some(place) != number {
                *other = format!("{name} ({place})");
            }
        }
    }

    /// Calls `sink` on each row, with at least the `needed` columns that it has. An error from
    /// `sink` comes back with the row's address in front.
    pub(crate) fn read(
        &self,
        needed: &[String],
        skipped: &mut Skipped,
        sink: &mut RowSink<'_>,
    ) -> Result<()> {
        let names = self.columns.names().enumerate();
        let needed: Vec<_> = names.filter(|(_, name)| needed.iter().any(|n| n == name)).collect();
        let indices = || needed.iter().map(|&(index, _)| index).collect();
        let Self { input, encoding, .. } = *self;
        match &self.layout {
            Layout::Csv(layout) => layout.read(input, encoding, &needed, skipped, sink),
            Layout::Json(wrapper) => json::read(input, encoding, *wrapper, skipped, sink),
            Layout::Parquet => parquet::read_parquet(input, indices(), skipped, sink),
            Layout::Arrow => ipc::read_arrow(input, indices(), skipped, sink),
        }
    }

    /// Takes a column's value out of a row, which may spell its name in another case or lack it.
    pub(crate) fn take(row: &mut Fields, name: &str) -> Value {
        if let Some(value) = row.get_mut(name) {
            return value.take();
        }
        let other_case = row.iter_mut().find(|(key, _)| key.eq_ignore_ascii_case(name));
        other_case.map_or(Value::Null, |(_, value)| value.take())
    }
}
