//! Reads chosen columns of a Parquet file.
//!
//! The `parquet` crate allocates by the sizes and counts that a file states, and a failed
//! allocation aborts the process. So each is checked on its way to the decoders.

mod chunk;
mod groups;
mod pages;

use std::sync::Arc;

use emberloom_core::Result;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::errors::ParquetError;

use self::groups::Groups;
use super::columnar::{Rows, columns, decode};
use super::{Columns, RowSink};
use crate::source::{Input, Skipped};

/// Short rows are decoded so many at a time, and others singly. The footer's sizes do not justify
/// more, since long rows cluster and a dictionary hides repeats.
const BATCH_ROWS: usize = 8;
const SHORT_ROW_BYTES: i64 = 16 << 10;

type Decoded<T> = std::result::Result<T, ParquetError>;

pub(super) fn parquet_columns(input: &Input) -> Result<Columns> {
    Ok(columns(footer(input)?.schema()))
}

pub(super) fn read_parquet(
    input: &Input,
    needed: Vec<usize>,
    skipped: &mut Skipped,
    sink: &mut RowSink<'_>,
) -> Result<()> {
    let (footer, file) = (footer(input)?, input.file()?);
    let mut groups = footer.metadata().row_groups().iter();
    let is_short = groups.all(|it| it.total_byte_size() / it.num_rows().max(1) <= SHORT_ROW_BYTES);
    let rows = if is_short { BATCH_ROWS } else { 1 };
    let reader = decode(|| {
        let mask = ProjectionMask::roots(footer.parquet_schema(), needed);
        let mut notes =
            footer.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let has_types = notes.any(|note| note.key == ARROW_SCHEMA_META_KEY);
        let types = has_types.then(|| footer.schema().fields());
        let levels = parquet_to_arrow_field_levels(footer.parquet_schema(), mask, types)?;
        let groups = Groups { file: Arc::new(file), footer: Arc::clone(footer.metadata()) };
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, &groups, rows, None)
    });
    let reader = reader.map_err(|error| error.context(input.path().display()))?;
    Rows::new(input, skipped, sink).batches(reader)
}

fn footer(input: &Input) -> Result<ArrowReaderMetadata> {
    let file = input.file()?;
    decode(|| ArrowReaderMetadata::load(&file, Default::default()))
        .map_err(|error| error.context(input.path().display()))
}

fn damage(problem: impl Into<String>) -> ParquetError {
    ParquetError::General(problem.into())
}

/// Passes a number that is written with seven bits to a byte, and gives it.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..len)?.iter().rev();
    Some(digits.fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}
