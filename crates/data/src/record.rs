use emberloom_core::{Fingerprint, Result};

use crate::Skipped;
use crate::chat::Conversation;

/// One document or chat.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Record {
    /// Plain text.
    Text(String),
    /// A conversation.
    Chat(Conversation),
}

/// Records that can be read from the start any number of times.
pub trait RecordSource {
    /// Calls `sink` on each record in order, and counts what was passed over.
    ///
    /// An error from `sink` comes back with the record's address in front.
    fn records(&self, sink: &mut dyn FnMut(Record) -> Result<()>) -> Result<Skipped>;

    /// A value that changes whenever the records do.
    fn records_id(&self) -> Result<Fingerprint>;
}
