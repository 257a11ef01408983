//! Reads a column of strings or binaries in an Arrow batch, one row at a time.

use std::io::{self, BufReader, Read};

use arrow_ipc::CompressionType;
use arrow_schema::DataType;
use emberloom_core::{Error, Result};
use serde_json::Value;

use super::batch::{Batch, Column};
use super::messages::{Span, array};
use super::{Decoded, damage};
use crate::source::lines::{MAX_RECORD_BYTES, too_long};
use crate::source::table::arrow_value::not_utf8;
use crate::source::table::columnar::decode;

/// In place of a buffer's unpacked length, it says that the buffer was not worth compressing.
const STORED: i64 = -1;
/// A view holds a value of up to so many bytes itself.
const INLINE_BYTES: u64 = 12;

pub(super) struct Strings<'a> {
    /// `None` if no row is null.
    validity: Option<Buffer<'a>>,
    /// The byte of `validity` that has the row's bit.
    bits: u8,
    row: u64,
    layout: Layout<'a>,
}

enum Layout<'a> {
    Offsets { offsets: Buffer<'a>, is_large: bool, values: Buffer<'a>, end: i64 },
    Views { views: Buffer<'a>, values: Vec<Span<'a>> },
}

impl<'a> Strings<'a> {
    /// `None` if the column has to be decoded whole.
    pub(super) fn open(batch: &Batch<'a>, column: &Column<'a>) -> Decoded<Option<Self>> {
        use DataType::*;
        let buffer = |index: usize| Buffer::open(column.buffers[index], batch.codec);
        let layout = match column.field.data_type() {
            kind @ (Utf8 | Binary | LargeUtf8 | LargeBinary) => {
                let is_large = matches!(kind, LargeUtf8 | LargeBinary);
                let (mut offsets, mut values) = (buffer(1)?, buffer(2)?);
                let end = if batch.rows == 0 { 0 } else { offsets.offset(is_large)? };
                values.skip(u64::try_from(end).map_err(damage)?)?;
                Layout::Offsets { offsets, is_large, values, end }
            }
            // Views point anywhere, and a compressed buffer can only be read in order.
            Utf8View | BinaryView if batch.codec.is_none() => {
                Layout::Views { views: buffer(1)?, values: column.buffers[2..].to_vec() }
            }
            _ => return Ok(None),
        };
        let validity = column.has_nulls.then(|| buffer(0)).transpose()?;
        Ok(Some(Self { validity, bits: u8::MAX, row: 0, layout }))
    }

    pub(super) fn read(&mut self) -> Result<Value> {
        match decode(|| self.next_bytes())? {
            None => Ok(Value::Null),
            Some(bytes) if bytes.len() > MAX_RECORD_BYTES => {
                Err(Error::data(too_long(MAX_RECORD_BYTES)))
            }
            Some(bytes) => String::from_utf8(bytes).map(Value::String).map_err(|_| not_utf8()),
        }
    }

    /// Reads to the end of each buffer, where a codec has its checksum.
    pub(super) fn finish(self) -> Decoded<()> {
        let buffers = match self.layout {
            Layout::Offsets { offsets, values, .. } => [Some(offsets), Some(values)],
            Layout::Views { views, .. } => [Some(views), None],
        };
        buffers.into_iter().chain([self.validity]).flatten().try_for_each(Buffer::finish)
    }

    fn next_bytes(&mut self) -> Decoded<Option<Vec<u8>>> {
        let bit = self.row % 8;
        self.row += 1;
        if let (0, Some(validity)) = (bit, &mut self.validity) {
            [self.bits] = array(&mut validity.bytes)?;
        }
        let is_valid = (self.bits >> bit) & 1 == 1;
        match &mut self.layout {
            Layout::Offsets { offsets, is_large, values, end } => {
                let start = std::mem::replace(end, offsets.offset(*is_large)?);
                let len = u64::try_from(end.saturating_sub(start))
                    .map_err(|_| damage("the offsets do not rise"))?;
                if is_valid {
                    value(&mut values.bytes, len).map(Some)
                } else {
                    values.skip(len).map(|()| None)
                }
            }
            Layout::Views { views, values } => {
                let view: [u8; 16] = array(&mut views.bytes)?;
                let word = |at: usize| array(&mut &view[4 * at..]).map(u32::from_le_bytes);
                let len = word(0)?;
                if !is_valid {
                    return Ok(None);
                } else if u64::from(len) <= INLINE_BYTES {
                    return value(&mut &view[4..], len.into()).map(Some);
                }
                let buffer = values.get(word(2)? as usize);
                let buffer = buffer.ok_or_else(|| damage("a view points to no buffer"))?;
                let bytes = value(&mut buffer.part(word(3)?.into(), len.into())?, len.into())?;
                if !bytes.starts_with(&view[4..8]) {
                    return Err(damage("a view differs from the value that it points to"));
                }
                Ok(Some(bytes))
            }
        }
    }
}

/// The next `len` bytes, or enough of them to be over the limit.
fn value(reader: &mut impl Read, len: u64) -> Decoded<Vec<u8>> {
    let mut bytes = vec![0; len.min(MAX_RECORD_BYTES as u64 + 1) as usize];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

struct Buffer<'a> {
    /// Limited to the length that the buffer says it has.
    bytes: io::Take<BufReader<Box<dyn Read + 'a>>>,
    is_compressed: bool,
}

impl<'a> Buffer<'a> {
    fn open(mut span: Span<'a>, codec: Option<CompressionType>) -> Decoded<Self> {
        let has_length = codec.is_some() && span.len > 0;
        let len = if has_length { i64::from_le_bytes(array(&mut span)?) } else { STORED };
        let is_compressed = len > 0;
        let len = if len == STORED { span.len } else { u64::try_from(len).map_err(damage)? };
        let bytes: Box<dyn Read> = match codec.filter(|_| is_compressed) {
            None => Box::new(span),
            Some(CompressionType::LZ4_FRAME) => Box::new(lz4_flex::frame::FrameDecoder::new(span)),
            Some(CompressionType::ZSTD) => Box::new(zstd::Decoder::new(span)?),
            Some(other) => return Err(damage(format!("the codec {other:?} is unknown"))),
        };
        let bytes = BufReader::with_capacity(len.clamp(1, 1 << 16) as usize, bytes).take(len);
        Ok(Self { bytes, is_compressed })
    }

    fn offset(&mut self, is_large: bool) -> io::Result<i64> {
        match is_large {
            true => array(&mut self.bytes).map(i64::from_le_bytes),
            false => array(&mut self.bytes).map(|bytes| i32::from_le_bytes(bytes).into()),
        }
    }

    fn skip(&mut self, len: u64) -> Decoded<()> {
        let skipped = io::copy(&mut self.bytes.by_ref().take(len), &mut io::sink())?;
        if skipped < len { Err(damage("a buffer ends too soon")) } else { Ok(()) }
    }

    fn finish(mut self) -> Decoded<()> {
        if self.is_compressed {
            self.skip(self.bytes.limit())?;
            if self.bytes.get_mut().read(&mut [0])? > 0 {
                return Err(damage("a buffer is longer than it says"));
            }
        }
        Ok(())
    }
}
