//! Reads chosen columns of a Parquet file.

use std::fs::File;

use emberloom_core::Result;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::columnar::{Rows, columns, decode};
use super::{Columns, RowSink};
use crate::source::{Input, Skipped};

/// Short rows are decoded so many at a time, and others singly. The footer's sizes do not justify
/// more, since long rows cluster and a dictionary hides repeats.
const BATCH_ROWS: usize = 8;
const SHORT_ROW_BYTES: i64 = 16 << 10;

pub(super) fn parquet_columns(input: &Input) -> Result<Columns> {
    Ok(columns(open(input)?.schema()))
}

pub(super) fn read_parquet(
    input: &Input,
    needed: Vec<usize>,
    skipped: &mut Skipped,
    sink: &mut RowSink<'_>,
) -> Result<()> {
    let builder = open(input)?;
    let mut groups = builder.metadata().row_groups().iter();
    let is_short = groups.all(|it| it.total_byte_size() / it.num_rows().max(1) <= SHORT_ROW_BYTES);
    let rows = if is_short { BATCH_ROWS } else { 1 };
    let reader = decode(|| {
        let mask = ProjectionMask::roots(builder.parquet_schema(), needed);
        builder.with_projection(mask).with_batch_size(rows).build()
    });
    let reader = reader.map_err(|error| error.context(input.path().display()))?;
    Rows::new(input, skipped, sink).batches(reader)
}

fn open(input: &Input) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    let file = input.file()?;
    decode(|| ParquetRecordBatchReaderBuilder::try_new(file))
        .map_err(|error| error.context(input.path().display()))
}
