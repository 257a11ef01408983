//! Reads chosen columns of Parquet and Arrow files, a batch at a time.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::FileReader;
use arrow_schema::{ArrowError, Schema};
use emberloom_core::{Error, Result, unwind};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::arrow_stream::ArrowStream;
use super::{Columns, Fields, RowSink, arrow_value};
use crate::source::{Input, Skipped};

/// A Parquet batch has about this many bytes, and no more than `BATCH_ROWS` rows.
const BATCH_BYTES: i64 = 8 << 20;
const BATCH_ROWS: i64 = 1024;

pub(super) fn parquet_columns(input: &Input) -> Result<Columns> {
    Ok(columns(open_parquet(input)?.schema()))
}

pub(super) fn arrow_columns(input: &Input) -> Result<Columns> {
    Ok(columns(&open_arrow(input, None)?.schema()))
}

pub(super) fn read_parquet(
    input: &Input,
    needed: Vec<usize>,
    skipped: &mut Skipped,
    sink: &mut RowSink<'_>,
) -> Result<()> {
    let builder = open_parquet(input)?;
    let groups = builder.metadata().row_groups().iter();
    let row_bytes = groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    let rows = (BATCH_BYTES / row_bytes.unwrap_or(1).max(1)).clamp(1, BATCH_ROWS);
    let reader = decode(|| {
        let mask = ProjectionMask::roots(builder.parquet_schema(), needed);
        builder.with_projection(mask).with_batch_size(rows as usize).build()
    });
    read(input, reader.map_err(|error| error.context(input.path().display()))?, skipped, sink)
}

pub(super) fn read_arrow(
    input: &Input,
    needed: Vec<usize>,
    skipped: &mut Skipped,
    sink: &mut RowSink<'_>,
) -> Result<()> {
    read(input, open_arrow(input, Some(needed))?, skipped, sink)
}

fn open_parquet(input: &Input) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    let file = input.file()?;
    decode(|| ParquetRecordBatchReaderBuilder::try_new(file))
        .map_err(|error| error.context(input.path().display()))
}

fn open_arrow(input: &Input, needed: Option<Vec<usize>>) -> Result<Box<dyn RecordBatchReader>> {
    let (mut file, (_, stream)) = (input.file()?, input.unpacked()?);
    let reader = decode(|| -> Result<Box<dyn RecordBatchReader>, ArrowError> {
        let mut magic = [0; 6];
        file.read_exact(&mut magic)?;
        file.rewind()?;
        Ok(match &magic {
            b"ARROW1" => Box::new(FileReader::try_new_buffered(file, needed)?),
            _ => Box::new(ArrowStream::new(input.path(), stream, needed)?),
        })
    });
    reader.map_err(|error| error.context(input.path().display()))
}

fn columns(schema: &Schema) -> Columns {
    let fields = schema.fields().iter();
    Columns(fields.map(|f| (f.name().clone(), arrow_value::kind(f.data_type()))).collect())
}

fn read(
    input: &Input,
    mut batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>,
    skipped: &mut Skipped,
    sink: &mut RowSink<'_>,
) -> Result<()> {
    let at =
        |row, error: Error| error.context(format_args!("{}, row {row}", input.path().display()));
    let mut number = 1u64;
    while let Some(batch) = decode(|| batches.next().transpose()).map_err(|e| at(number, e))? {
        for row in 0..batch.num_rows() {
            let fields = fields(&batch, row);
            fields.and_then(|fields| sink(fields, skipped)).map_err(|error| at(number, error))?;
            number += 1;
        }
    }
    Ok(())
}

fn fields(batch: &RecordBatch, row: usize) -> Result<Fields> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    columns
        .map(|(field, array)| {
            let value = arrow_value::to_json(array, row, 0)
                .map_err(|error| error.context(format_args!("column {:?}", field.name())))?;
            Ok((field.name().clone(), value))
        })
        .collect()
}

/// Runs a decoder, some of which panic on a damaged file.
fn decode<T, E: Display>(call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    unwind::catch(|| call().map_err(Error::data))
        .map_err(|error| Error::data(format!("the file is damaged or cut short ({error})")))
}
