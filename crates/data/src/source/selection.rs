//! Chooses the columns that records are made of, and makes the records.

use emberloom_core::{Error, Result};
use serde_json::Value;

use super::table::{Columns, Fields, Kind, Table};
use crate::Record;
use crate::chat::ChatSchema;

/// The names that mark a column as the text.
const TEXT_NAMES: [&str; 2] = ["text", "content"];
/// What a chat schema calls a list of turns.
const MESSAGES: &str = "messages";

pub(super) enum Selection {
    Text(String),
    Chat(ChatSchema),
    /// A list of turns in a column whose name no schema knows, such as `chosen`.
    Turns(ChatSchema, String),
}

impl Selection {
    pub(super) fn choose(columns: &Columns, wanted: Option<&str>) -> Result<Self> {
        match Self::by_name(columns, wanted)? {
            Some(selection) => Ok(selection),
            None => Ok(Self::Text(columns.only_text()?.to_owned())),
        }
    }

    /// The choice that the names settle, if they do.
    pub(super) fn by_name(columns: &Columns, wanted: Option<&str>) -> Result<Option<Self>> {
        let chat = ChatSchema::detect(&columns.names().collect::<Vec<_>>());
        let Some(wanted) = wanted else {
            if let Some(schema) = chat {
                return Ok(Some(Self::Chat(schema)));
            }
            let name = columns.only(|name| TEXT_NAMES.contains(&name))?;
            return Ok(name.map(|name| Self::Text(name.to_owned())));
        };
        let name = columns.wanted(wanted)?.to_owned();
        if let Some(alone) = ChatSchema::detect(&[&name]) {
            // The columns beside it, such as `tools`, belong to the chat too.
            let whole = chat.filter(|chat| chat.columns().contains(&name));
            return Ok(Some(Self::Chat(whole.unwrap_or(alone))));
        }
        match (columns.kind(&name), ChatSchema::detect(&[MESSAGES])) {
            (Kind::List, Some(schema)) => Ok(Some(Self::Turns(schema, name))),
            (Kind::Text | Kind::Empty, _) => Ok(Some(Self::Text(name))),
            _ => Err(Error::data(format!("the column {name:?} holds neither text nor chats"))),
        }
    }

    pub(super) fn columns(&self) -> Vec<String> {
        match self {
            Self::Text(name) | Self::Turns(_, name) => vec![name.clone()],
            Self::Chat(schema) => schema.columns(),
        }
    }

    /// The row's record, or `None` if it is null or blank.
    pub(super) fn record(&self, mut row: Fields) -> Result<Option<Record>> {
        match self {
            Self::Text(name) => match Table::take(&mut row, name) {
                Value::Null => Ok(None),
                Value::String(text) if text.trim().is_empty() => Ok(None),
                Value::String(text) => Ok(Some(Record::Text(text))),
                // Programs that guess types save a text such as "1984" as a number.
                Value::Number(number) => Ok(Some(Record::Text(number.to_string()))),
                _ => Err(Error::data(format!("the value of {name:?} is not text"))),
            },
            Self::Chat(schema) => Ok(schema.conversation(&row)?.map(Record::Chat)),
            Self::Turns(schema, name) => {
                let turns = Table::take(&mut row, name);
                row.insert(MESSAGES.to_owned(), turns);
                Ok(schema.conversation(&row)?.map(Record::Chat))
            }
        }
    }
}
