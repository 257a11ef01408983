use std::fmt;

use emberloom_core::{Fingerprint, Result, TokenSample};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::Skipped;
use crate::chat::Conversation;

/// One document, chat or ready sample. In JSON, it is `{"text": ..}`, `{"messages": [..]}` or
/// `{"input_ids": [..], "loss_mask": [..]}`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Record {
    /// Plain text.
    Text(String),
    /// A conversation.
    #[serde(untagged)]
    Chat(Conversation),
    /// Token ids with their mask, which a tokenizer passes on as they are.
    #[serde(untagged, serialize_with = "serialize_tokens")]
    Tokens(TokenSample),
}

fn serialize_tokens<S: Serializer>(sample: &TokenSample, serializer: S) -> Result<S::Ok, S::Error> {
    let mask: Vec<_> = (0..sample.len()).map(|at| u8::from(sample.is_trained(at))).collect();
    let mut row = serializer.serialize_map(Some(2))?;
    row.serialize_entry("input_ids", sample.tokens())?;
    row.serialize_entry("loss_mask", &mask)?;
    row.end()
}

/// The text, each turn of a chat after its role, or the ids.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Chat(chat) => chat.messages().iter().try_for_each(|turn| {
                write!(f, "{}: {}", turn.role(), turn.content())?;
                turn.tool_calls()
                    .iter()
                    .try_for_each(|call| write!(f, " {}({})", call.name(), call.arguments()))?;
                writeln!(f)
            }),
            Self::Tokens(sample) => write!(f, "{:?}", sample.tokens()),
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
