//! Reads an Arrow stream out of gzip or zstd, and checks how it ends.
//!
//! Arrow's own reader stops in silence both at an end marker, whatever follows it, and where the
//! bytes run out between two batches.

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::StreamReader;
use arrow_schema::{ArrowError, SchemaRef};

use super::messages::check_end;

pub(super) struct PackedStream {
    batches: StreamReader<Watched>,
    path: PathBuf,
}

struct Watched {
    bytes: BufReader<Box<dyn Read>>,
    has_run_out: bool,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.has_run_out |= count == 0 && !buffer.is_empty();
        Ok(count)
    }
}

impl PackedStream {
    pub(super) fn new(
        path: &Path,
        bytes: Box<dyn Read>,
        needed: Option<Vec<usize>>,
    ) -> Result<Self, ArrowError> {
        let bytes = Watched { bytes: BufReader::new(bytes), has_run_out: false };
        Ok(Self { batches: StreamReader::try_new(bytes, needed)?, path: path.to_owned() })
    }

    fn check_end(&mut self) -> Result<(), ArrowError> {
        let rest = self.batches.get_mut();
        check_end(&self.path, rest.has_run_out, rest)
    }
}

impl Iterator for PackedStream {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next().or_else(|| self.check_end().err().map(Err))
    }
}

impl RecordBatchReader for PackedStream {
    fn schema(&self) -> SchemaRef {
        self.batches.schema()
    }
}
