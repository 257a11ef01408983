//! Checks the sizes of one column in one row group, before its pages are read or unpacked.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::{Decoded, damage, varint};

/// A size up to this is believed whatever the footer says, since some writers add up wrongly.
const HARMLESS_BYTES: u64 = 16 << 20;
/// In Thrift's compact form, it says that the next field follows and is an `i32`.
const NEXT_I32: &[u8] = &[0x15];

pub(super) struct Chunk {
    file: Arc<File>,
    /// The most bytes to which a page can unpack.
    largest_page: u64,
}

impl Chunk {
    pub(super) fn new(file: Arc<File>, stated: &ColumnChunkMetaData) -> Decoded<Self> {
        let start = stated.dictionary_page_offset().unwrap_or(stated.data_page_offset());
        let largest_page = match stated.uncompressed_size() {
            // DuckDB 0.5 leaves it out, and writes large pages.
            0 => 1 << 30,
            size => HARMLESS_BYTES.max(size.try_into().unwrap_or(0)),
        };
        if start < 0 || stated.compressed_size() < 0 {
            Err(damage("a column has a negative offset or size"))
        } else if i64::from(stated.column_descr().type_length()) > largest_page as i64 {
            Err(damage("a column's values are wider than the whole of it"))
        } else {
            Ok(Self { file, largest_page })
        }
    }
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for Chunk {
    type T = PageHeader;

    fn get_read(&self, start: u64) -> Decoded<PageHeader> {
        Ok(PageHeader { bytes: self.file.get_read(start)?, limit: Some(self.largest_page) })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Decoded<Bytes> {
        if length as u64 > self.len().saturating_sub(start) {
            return Err(damage("a page ends after the file does"));
        }
        self.file.get_bytes(start, length)
    }
}

/// It is checked at the first read, since one that is never read may not stand at a header.
pub(super) struct PageHeader {
    bytes: BufReader<File>,
    /// That of the unpacked size, until it is checked.
    limit: Option<u64>,
}

impl Read for PageHeader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(limit) = self.limit.take() {
            let size = unpacked_size(self.bytes.fill_buf()?);
            if size.ok_or_else(|| io::Error::other("a page has no header"))? > limit {
                return Err(io::Error::other("a page is larger than the whole of its column"));
            }
        }
        self.bytes.read(buffer)
    }
}

/// The second field of a page's header, after its type. A negative one is taken for its magnitude.
fn unpacked_size(mut header: &[u8]) -> Option<u64> {
    let mut field = || {
        header = header.strip_prefix(NEXT_I32)?;
        varint(&mut header).map(|zigzag| zigzag >> 1)
    };
    field().and_then(|_| field())
}
