use emberloom_core::{Fingerprint, Result};

use crate::{Record, RecordSource, Skipped, TextSource};

/// A source of text as a source of records.
pub(super) struct TextRecords<'a, S>(pub(super) &'a S);

impl<S: TextSource> RecordSource for TextRecords<'_, S> {
    fn records(&self, sink: &mut dyn FnMut(Record) -> Result<()>) -> Result<Skipped> {
        self.0.read(&mut |text| sink(Record::Text(text.to_owned())))
    }

    /// Differs from the source's own, which a type that is both kinds of source may use for both.
    fn records_id(&self) -> Result<Fingerprint> {
        Ok(Fingerprint::builder().bytes("text").part(self.0.content_id()?).finish())
    }
}
