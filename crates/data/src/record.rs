use std::fmt;

use emberloom_core::{Fingerprint, Result};
use serde::Serialize;

use crate::Skipped;
use crate::chat::Conversation;

/// One document or chat. In JSON, it is `{"text": ..}` or `{"messages": [..]}`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Record {
    /// Plain text.
    Text(String),
    /// A conversation.
    #[serde(untagged)]
    Chat(Conversation),
}

/// The text, or each turn of a chat after its role.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Chat(chat) => chat.messages.iter().try_for_each(|turn| {
                write!(f, "{}: {}", turn.role, turn.content)?;
                turn.tool_calls
                    .iter()
                    .try_for_each(|call| write!(f, " {}({})", call.name, call.arguments))?;
                writeln!(f)
            }),
        }
    }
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
