//! Keeps what can be read only once in a temporary file.

use std::convert::Infallible;
use std::io::{BufWriter, Write};
use std::path::Path;

use emberloom_core::{Error, Result, unwind};
use serde::Serialize;
use tempfile::NamedTempFile;

use super::{DataFiles, FileFormat, Input};

impl DataFiles {
    /// Reads `items` once, into a temporary file that lasts as long as the result.
    ///
    /// An item is a string, or anything that serializes to a row as JSON lines would hold it, such
    /// as a [`Conversation`](crate::chat::Conversation). An error gives its number as the line.
    ///
    /// ```
    /// use emberloom_data::DataFiles;
    ///
    /// let squares = DataFiles::spool((1..100).map(|n| format!("{n} x {n} = {}", n * n)))?;
    /// # Ok::<(), emberloom_core::Error>(())
    /// ```
    pub fn spool(items: impl IntoIterator<Item = impl Serialize>) -> Result<Self> {
        Self::try_spool(items.into_iter().map(Ok::<_, Infallible>))
    }

    /// As [`spool`](Self::spool), for items that may fail, such as the lines of a reader.
    pub fn try_spool<T, E>(items: impl IntoIterator<Item = Result<T, E>>) -> Result<Self>
    where
        T: Serialize,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        spool_with("the iterator", FileFormat::Json, |file| {
            let mut number = 1u64;
            let written = unwind::catch(|| {
                for item in items {
                    let item = serde_json::to_vec(&item.map_err(Error::other)?);
                    file.write_all(&item.map_err(Error::data)?)?;
                    file.write_all(b"\n")?;
                    number += 1;
                }
                Ok(())
            });
            written.map_err(|error| error.context(format_args!("the iterator, item {number}")))
        })
    }
}

/// The records of the temporary file that `write` fills. Messages call it `name`.
pub(super) fn spool_with(
    name: &str,
    format: FileFormat,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<DataFiles> {
    let failed = |error| Error::io("write a temporary file in", &std::env::temp_dir(), error);
    let mut file = BufWriter::with_capacity(1 << 16, NamedTempFile::new().map_err(failed)?);
    write(&mut file)?;
    let file = file.into_inner().map_err(|error| failed(error.into_error()))?;
    Ok(DataFiles::single(Input::spooled(Path::new(name), file).map_err(failed)?, format))
}
