pub mod arrow60;
mod cells;
mod charset;
pub(crate) mod corpus;
mod description;
mod files;
pub(crate) mod format;
pub(crate) mod input;
mod lines;
pub(crate) mod listing;
mod plain;
mod row;
mod selection;
mod skipped;
mod spool;
mod table;
mod token_rows;

use std::path::{Path, PathBuf};

use emberloom_core::{Dataset, Fingerprint, Result, unwind};

pub(crate) use self::cells::{Cells, Dialect};
pub use self::description::FileDescription;
pub use self::files::DataFiles;
pub use self::format::FileFormat;
pub(crate) use self::input::Input;
pub(crate) use self::listing::list_files;
pub(crate) use self::row::Row;
pub use self::skipped::Skipped;
pub(crate) use self::table::{Columns, Table};

/// Records of text that can be read from the start any number of times.
///
/// Every [`Dataset`] of strings is one, and is read whole for its
/// [`content_id`](Self::content_id). To avoid that, implement this trait on a type that is not a
/// `Dataset`.
pub trait TextSource {
    /// Calls `sink` on each record in order, and counts what was passed over.
    ///
    /// An error from `sink` comes back with the record's address in front.
    fn read(&self, sink: &mut dyn FnMut(&str) -> Result<()>) -> Result<Skipped>;

    /// A value that changes whenever the records do. By default, they are all read for it.
    fn content_id(&self) -> Result<Fingerprint> {
        let mut builder = Fingerprint::builder();
        self.read(&mut |record| {
            builder.bytes(record);
            Ok(())
        })?;
        Ok(builder.finish())
    }
}

/// A dataset's fingerprint may cover only its lengths or a choice of items, so it never names tokens.
impl<D: Dataset<Item: AsRef<str>>> TextSource for D {
    fn read(&self, sink: &mut dyn FnMut(&str) -> Result<()>) -> Result<Skipped> {
        for index in 0..self.len() {
            unwind::catch(|| self.get(index))
                .and_then(|item| sink(item.as_ref()))
                .map_err(|error| error.context(format_args!("dataset item {index}")))?;
        }
        Ok(Skipped::default())
    }
}

/// `paths`, with each id of a data set on the Hub replaced by its files.
pub(crate) fn locate(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<PathBuf>> {
    let mut located = Vec::new();
    for path in paths {
        #[cfg(feature = "hub")]
        located.extend(crate::hub::Hub::from_env().resolve(path.as_ref())?);
        #[cfg(not(feature = "hub"))]
        located.push(path.as_ref().to_owned());
    }
    Ok(located)
}
