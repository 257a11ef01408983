//! Turns the batches of Parquet and Arrow files into numbered rows.

use std::fmt::Display;

use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, Field, Schema};
use emberloom_core::{Error, Result, unwind};
use serde_json::Value;

use super::{Columns, Fields, RowSink, arrow_value};
use crate::source::{Input, Skipped};

pub(super) fn columns(schema: &Schema) -> Columns {
    let fields = schema.fields().iter();
    Columns(fields.map(|f| (f.name().clone(), arrow_value::kind(f.data_type()))).collect())
}

/// Passes a file's rows on, and puts the file and row in front of an error.
pub(super) struct Rows<'a, 'b> {
    input: &'a Input,
    /// That of the next row, from 1.
    number: u64,
    skipped: &'a mut Skipped,
    sink: &'a mut RowSink<'b>,
}

impl<'a, 'b> Rows<'a, 'b> {
    pub(super) fn new(
        input: &'a Input,
        skipped: &'a mut Skipped,
        sink: &'a mut RowSink<'b>,
    ) -> Self {
        Self { input, number: 1, skipped, sink }
    }

    pub(super) fn push(&mut self, row: Result<Fields>) -> Result<()> {
        row.and_then(|row| (self.sink)(row, self.skipped)).map_err(|error| self.locate(error))?;
        self.number += 1;
        Ok(())
    }

    pub(super) fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        (0..batch.num_rows()).try_for_each(|row| self.push(fields(batch, row)))
    }

    pub(super) fn batches(
        &mut self,
        mut batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>,
    ) -> Result<()> {
        while let Some(batch) = self.decode(|| batches.next().transpose())? {
            self.batch(&batch)?;
        }
        Ok(())
    }

    pub(super) fn decode<T>(&self, call: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
        decode(call).map_err(|error| self.locate(error))
    }

    fn locate(&self, error: Error) -> Error {
        error.context(format_args!("{}, row {}", self.input.path().display(), self.number))
    }
}

fn fields(batch: &RecordBatch, row: usize) -> Result<Fields> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    columns.map(|(field, array)| in_column(field, arrow_value::to_json(array, row, 0))).collect()
}

/// Names the column of a value, or of the failure to read it.
pub(super) fn in_column(field: &Field, value: Result<Value>) -> Result<(String, Value)> {
    let value = value.map_err(|error| error.context(format_args!("column {:?}", field.name())))?;
    Ok((field.name().clone(), value))
}

/// Runs a decoder, some of which panic on a damaged file.
pub(super) fn decode<T, E: Display>(call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    unwind::catch(|| call().map_err(Error::data))
        .map_err(|error| Error::data(format!("the file is damaged or cut short ({error})")))
}
