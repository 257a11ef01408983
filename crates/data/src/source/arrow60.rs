//! Record batches of version 60 of the `arrow` crates, as a source of records.
//!
//! The batches are written to a temporary file one at a time, so they need not all be in memory,
//! and they are then read as an Arrow file is.

use std::io::Write;

pub use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, Schema};
use emberloom_core::{Error, Result, unwind};

use super::spool::spool_with;
use super::{DataFiles, FileFormat};

const NAME: &str = "the Arrow batches";

/// The records in `batches`, which must all have the same columns.
pub fn from_batches(batches: impl IntoIterator<Item = RecordBatch>) -> Result<DataFiles> {
    let mut batches = batches.into_iter().peekable();
    let Some(schema) = batches.peek().map(RecordBatch::schema) else {
        return Err(Error::setting("the list of batches", "empty", "one is needed"));
    };
    spool_with(NAME, FileFormat::Arrow, |file| write(file, &schema, batches.map(Ok)))
}

/// The records that `reader` yields, such as the result of a query.
pub fn from_reader(reader: impl RecordBatchReader) -> Result<DataFiles> {
    let schema = reader.schema();
    spool_with(NAME, FileFormat::Arrow, |file| write(file, &schema, reader))
}

fn write(
    file: &mut dyn Write,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>,
) -> Result<()> {
    let mut number = 1u64;
    let written = unwind::catch(|| {
        // Batches with and without nulls often differ in whether their schema allows them.
        let fields = schema.fields().iter().map(|field| (**field).clone().with_nullable(true));
        let nullable = Schema::new(fields.collect::<Vec<_>>());
        let mut writer = StreamWriter::try_new(file, &nullable).map_err(Error::other)?;
        for batch in batches {
            let batch = batch.map_err(Error::other)?;
            if layout(batch.schema_ref()) != layout(schema) {
                let (found, expected) = (layout(batch.schema_ref()), layout(schema));
                return Err(Error::data(format!("the columns are {found}, not {expected}")));
            }
            writer.write(&batch).map_err(Error::other)?;
            number += 1;
        }
        writer.finish().map_err(Error::other)
    });
    written.map_err(|error| error.context(format_args!("{NAME}, batch {number}")))
}

fn layout(schema: &Schema) -> String {
    let columns = schema.fields().iter().map(|f| format!("{:?} ({})", f.name(), f.data_type()));
    columns.collect::<Vec<_>>().join(", ")
}
