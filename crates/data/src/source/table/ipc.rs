//! Reads chosen columns of an Arrow file or stream, and leaves the others on disk.
//!
//! Arrow's own readers load the whole of a batch, which may be the whole of the file.

mod batch;
mod messages;
mod packed;
mod strings;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatchReader};
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_schema::{ArrowError, SchemaRef};
use emberloom_core::Result;

use self::batch::Batch;
use self::messages::{Message, Messages, Span};
use self::packed::PackedStream;
use self::strings::Strings;
use super::columnar::{Rows, columns, decode, in_column};
use super::{Columns, Fields, RowSink};
use crate::source::{Input, Skipped};

type Decoded<T> = std::result::Result<T, ArrowError>;

pub(super) fn arrow_columns(input: &Input) -> Result<Columns> {
    let file = input.file()?;
    let schema = match open(input, &file)? {
        Some(messages) => messages.schema,
        None => open_packed(input, None)?.schema(),
    };
    Ok(columns(&schema))
}

pub(super) fn read_arrow(
    input: &Input,
    needed: Vec<usize>,
    skipped: &mut Skipped,
    sink: &mut RowSink<'_>,
) -> Result<()> {
    let (file, mut rows) = (input.file()?, Rows::new(input, skipped, sink));
    let Some(mut messages) = open(input, &file)? else {
        return rows.batches(open_packed(input, Some(needed))?);
    };
    let ids = needed.iter().filter_map(|&column| messages.dictionary_ids.get(column));
    let ids = ids.flatten().copied().collect();
    let mut decoder =
        Decoder { schema: messages.schema.clone(), needed, ids, dictionaries: HashMap::new() };
    while let Some(message) = rows.decode(|| messages.read(input.path()))? {
        decoder.read(&message, &mut rows)?;
    }
    Ok(())
}

/// `None` for a stream inside gzip or zstd, which can only be read in order.
fn open<'a>(input: &Input, file: &'a File) -> Result<Option<Messages<'a>>> {
    let (head, _) = input.unpacked()?;
    let mut stored = Vec::new();
    file.take(head.len() as u64).read_to_end(&mut stored).map_err(|e| input.unreadable(e))?;
    let messages = (stored == head).then(|| decode(|| Messages::open(file)));
    messages.transpose().map_err(|error| error.context(input.path().display()))
}

fn open_packed(input: &Input, needed: Option<Vec<usize>>) -> Result<PackedStream> {
    let (_, bytes) = input.unpacked()?;
    decode(|| PackedStream::new(input.path(), bytes, needed))
        .map_err(|error| error.context(input.path().display()))
}

struct Decoder {
    schema: SchemaRef,
    needed: Vec<usize>,
    /// The dictionaries that the needed columns use.
    ids: HashSet<i64>,
    dictionaries: HashMap<i64, ArrayRef>,
}

impl Decoder {
    fn read(&mut self, message: &Message<'_>, rows: &mut Rows<'_, '_>) -> Result<()> {
        let header = rows.decode(|| message.header())?;
        let Some(stored) = header.header_as_record_batch() else {
            return rows.decode(|| self.read_dictionary(header, message.body));
        };
        let version = header.version();
        let batch =
            rows.decode(|| Batch::new(stored, version, message.body, &self.schema, &self.needed))?;
        let strings = batch.columns.iter().map(|column| Strings::open(&batch, column));
        if let Some(strings) = rows.decode(|| strings.collect::<Decoded<Option<Vec<_>>>>())? {
            return stream(&batch, strings, rows);
        }
        let whole = rows.decode(|| {
            let (body, schema) = (batch.sparse_body()?.into(), Arc::clone(&self.schema));
            let needed = Some(&self.needed[..]);
            read_record_batch(&body, stored, schema, &self.dictionaries, needed, &version)
        })?;
        rows.batch(&whole)
    }

    fn read_dictionary(&mut self, header: arrow_ipc::Message<'_>, body: Span<'_>) -> Decoded<()> {
        let dictionary = header.header_as_dictionary_batch();
        let dictionary = dictionary.ok_or_else(|| damage("a message is not a batch"))?;
        if !self.ids.contains(&dictionary.id()) {
            return Ok(());
        }
        let body = body.to_vec()?.into();
        read_dictionary(&body, dictionary, &self.schema, &mut self.dictionaries, &header.version())
    }
}

fn stream(batch: &Batch<'_>, mut strings: Vec<Strings<'_>>, rows: &mut Rows<'_, '_>) -> Result<()> {
    for _ in 0..batch.rows {
        let values = batch.columns.iter().zip(&mut strings);
        let fields = values.map(|(column, strings)| in_column(column.field, strings.read()));
        rows.push(fields.collect::<Result<Fields>>())?;
    }
    rows.decode(|| strings.into_iter().try_for_each(Strings::finish))
}

fn damage(problem: impl ToString) -> ArrowError {
    ArrowError::IpcError(problem.to_string())
}
