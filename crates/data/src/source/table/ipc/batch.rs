//! Finds the buffers of chosen columns in the body of an Arrow batch.

use std::io::Read;

use arrow_ipc::{CompressionType, FieldNode, MetadataVersion};
use arrow_schema::{DataType, Field, Schema, UnionMode};

use super::messages::Span;
use super::{Decoded, damage};

pub(super) struct Batch<'a> {
    pub(super) rows: u64,
    pub(super) codec: Option<CompressionType>,
    /// Those that are needed.
    pub(super) columns: Vec<Column<'a>>,
    body: Span<'a>,
}

pub(super) struct Column<'a> {
    pub(super) field: &'a Field,
    pub(super) has_nulls: bool,
    /// Its own, and then those of the arrays inside it.
    pub(super) buffers: Vec<Span<'a>>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(
        stored: arrow_ipc::RecordBatch<'_>,
        version: MetadataVersion,
        body: Span<'a>,
        schema: &'a Schema,
        needed: &[usize],
    ) -> Decoded<Self> {
        let nodes: Vec<&FieldNode> = stored.nodes().into_iter().flatten().collect();
        let buffers: Vec<_> = stored.buffers().into_iter().flatten().collect();
        let variadic = stored.variadicBufferCounts().into_iter().flatten();
        let mut place = Place { node: 0, buffer: 0, variadic, version };
        let mut columns = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            let (node, first) = (nodes.get(place.node), place.buffer);
            let own = place.pass(field).and_then(|()| buffers.get(first..place.buffer));
            let (node, own) = node.zip(own).ok_or_else(|| damage("a batch lacks a column"))?;
            if !needed.contains(&index) {
                continue;
            } else if node.length() != stored.length() {
                return Err(damage("a column is not as long as its batch"));
            }
            let own = own.iter().map(|buffer| body.part(buffer.offset(), buffer.length()));
            let buffers = own.collect::<Decoded<_>>()?;
            columns.push(Column { field, has_nulls: node.null_count() > 0, buffers });
        }
        let rows = u64::try_from(stored.length()).map_err(damage)?;
        Ok(Self { rows, codec: stored.compression().map(|it| it.codec()), columns, body })
    }

    /// The body, with zeros for the columns that are not needed. Pages of zeros take no memory.
    pub(super) fn sparse_body(&self) -> Decoded<Vec<u8>> {
        let mut body = vec![0; usize::try_from(self.body.len).map_err(damage)?];
        for mut buffer in self.columns.iter().flat_map(|column| &column.buffers).copied() {
            let start = (buffer.start - self.body.start) as usize;
            buffer.read_exact(&mut body[start..][..buffer.len as usize])?;
        }
        Ok(body)
    }
}

/// A place in a batch's lists of arrays and of buffers.
struct Place<I> {
    node: usize,
    buffer: usize,
    /// How many buffers of values each array of views has.
    variadic: I,
    version: MetadataVersion,
}

impl<I: Iterator<Item = i64>> Place<I> {
    fn pass(&mut self, field: &Field) -> Option<()> {
        use DataType::*;
        let (buffers, inner) = match field.data_type() {
            Null => (0, vec![]),
            Utf8 | LargeUtf8 | Binary | LargeBinary => (3, vec![]),
            Utf8View | BinaryView => {
                (usize::try_from(self.variadic.next()?).ok()?.checked_add(2)?, vec![])
            }
            List(item) | LargeList(item) | Map(item, _) => (2, vec![item]),
            ListView(item) | LargeListView(item) => (3, vec![item]),
            FixedSizeList(item, _) => (1, vec![item]),
            Struct(fields) => (1, fields.iter().collect()),
            RunEndEncoded(ends, values) => (0, vec![ends, values]),
            Union(fields, mode) => {
                let validity = usize::from(self.version < MetadataVersion::V5);
                let offsets = usize::from(*mode == UnionMode::Dense);
                (validity + 1 + offsets, fields.iter().map(|(_, field)| field).collect())
            }
            // Values of one width, or a dictionary's keys.
            _ => (2, vec![]),
        };
        self.node += 1;
        self.buffer = self.buffer.checked_add(buffers)?;
        inner.into_iter().try_for_each(|field| self.pass(field))
    }
}
