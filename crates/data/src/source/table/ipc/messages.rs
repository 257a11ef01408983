//! Finds the messages of an Arrow file or stream, without reading their bodies.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::vec;

use arrow_ipc::Block;
use arrow_ipc::reader::read_footer_length;
use arrow_schema::SchemaRef;

use super::{Decoded, damage};

const FILE_SIGNATURE: [u8; 6] = *b"ARROW1";
/// A file ends in the length of its footer and the signature.
const TAIL_BYTES: u64 = 10;
/// What stands before the length of a header, except in the oldest files.
const CONTINUATION: [u8; 4] = [0xff; 4];

/// A range of a file. Several can be read in turns.
#[derive(Clone, Copy)]
pub(super) struct Span<'a> {
    file: &'a File,
    pub(super) start: u64,
    pub(super) len: u64,
}

impl Span<'_> {
    pub(super) fn part(self, offset: i64, len: i64) -> Decoded<Self> {
        match (u64::try_from(offset), u64::try_from(len)) {
            (Ok(offset), Ok(len)) if offset + len <= self.len => {
                Ok(Self { start: self.start + offset, len, ..self })
            }
            _ => Err(damage("a length or an offset is out of bounds")),
        }
    }

    /// Passes the first `len` bytes, and gives them.
    fn split_off(&mut self, len: i64) -> Decoded<Self> {
        let first = self.part(0, len)?;
        (self.start, self.len) = (self.start + first.len, self.len - first.len);
        Ok(first)
    }

    pub(super) fn to_vec(mut self) -> Decoded<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(self.len).map_err(damage)?];
        self.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for Span<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.len == 0 {
            return Ok(0);
        }
        self.file.seek(SeekFrom::Start(self.start))?;
        let count = self.file.take(self.len).read(buffer)?;
        (self.start, self.len) = (self.start + count as u64, self.len - count as u64);
        Ok(count)
    }
}

pub(super) fn array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

pub(super) struct Message<'a> {
    header: Vec<u8>,
    pub(super) body: Span<'a>,
}

impl<'a> Message<'a> {
    /// Passes the message at the start of `rest`. `None` for an end marker.
    fn split_off(rest: &mut Span<'a>) -> Decoded<Option<Self>> {
        let len = match array(rest)? {
            CONTINUATION => array(rest)?,
            len => len,
        };
        let header = rest.split_off(i32::from_le_bytes(len).into())?.to_vec()?;
        if header.is_empty() {
            return Ok(None);
        }
        let len = arrow_ipc::root_as_message(&header).map_err(damage)?.bodyLength();
        Ok(Some(Self { header, body: rest.split_off(len)? }))
    }

    pub(super) fn header(&self) -> Decoded<arrow_ipc::Message<'_>> {
        arrow_ipc::root_as_message(&self.header).map_err(damage)
    }
}

pub(super) struct Messages<'a> {
    pub(super) schema: SchemaRef,
    /// The dictionaries that each column uses, at any depth.
    pub(super) dictionary_ids: Vec<Vec<i64>>,
    /// All of a file, or what is left of a stream.
    rest: Span<'a>,
    /// Where the messages of a file are. A stream has no such list.
    blocks: Option<vec::IntoIter<Block>>,
}

impl<'a> Messages<'a> {
    pub(super) fn open(file: &'a File) -> Decoded<Self> {
        let mut rest = Span { file, start: 0, len: file.metadata()?.len() };
        if array(&mut { rest })? != FILE_SIGNATURE {
            let first = Message::split_off(&mut rest)?.ok_or_else(|| damage("it is empty"))?;
            return Self::new(first.header()?.header_as_schema(), rest, None);
        }
        let tail = rest.len as i64 - TAIL_BYTES as i64;
        let len = read_footer_length(array(&mut rest.part(tail, TAIL_BYTES as i64)?)?)? as i64;
        let footer = rest.part(tail - len, len)?.to_vec()?;
        let footer = arrow_ipc::root_as_footer(&footer).map_err(damage)?;
        let batches = footer.recordBatches().ok_or_else(|| damage("the footer has no batches"))?;
        let blocks: Vec<_> =
            footer.dictionaries().into_iter().flatten().chain(batches).copied().collect();
        Self::new(footer.schema(), rest, Some(blocks.into_iter()))
    }

    fn new(
        schema: Option<arrow_ipc::Schema<'_>>,
        rest: Span<'a>,
        blocks: Option<vec::IntoIter<Block>>,
    ) -> Decoded<Self> {
        let schema = schema.ok_or_else(|| damage("there is no schema"))?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(damage("it has the byte order of another kind of machine"));
        }
        let dictionary_ids = schema.fields().into_iter().flatten().map(dictionary_ids).collect();
        let schema = Arc::new(arrow_ipc::convert::try_fb_to_schema(schema)?);
        Ok(Self { schema, dictionary_ids, rest, blocks })
    }

    /// The next batch or dictionary of the file at `path`.
    pub(super) fn read(&mut self, path: &Path) -> Decoded<Option<Message<'a>>> {
        if let Some(blocks) = &mut self.blocks {
            let Some(block) = blocks.next() else { return Ok(None) };
            let mut rest = self.rest;
            rest.split_off(block.offset())?;
            let message = Message::split_off(&mut rest)?;
            return message.ok_or_else(|| damage("a batch is missing")).map(Some);
        }
        let has_run_out = self.rest.len == 0;
        let message = if has_run_out { None } else { Message::split_off(&mut self.rest)? };
        if message.is_none() {
            check_end(path, has_run_out, &mut self.rest)?;
        }
        Ok(message)
    }
}

fn dictionary_ids(field: arrow_ipc::Field<'_>) -> Vec<i64> {
    let inner = field.children().into_iter().flatten().flat_map(dictionary_ids);
    inner.chain(field.dictionary().map(|dictionary| dictionary.id())).collect()
}

/// Checks a stream that `has_run_out` between two batches, or else has `rest` after its end marker.
pub(super) fn check_end(path: &Path, has_run_out: bool, rest: &mut impl Read) -> Decoded<()> {
    if has_run_out {
        // The format allows it, and a writer that is never closed leaves it so.
        tracing::warn!("{} has no end marker, so it may be cut short", path.display());
    } else if rest.read(&mut [0])? > 0 {
        return Err(damage("more follows the end of the stream; keep each stream in its own file"));
    }
    Ok(())
}
