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
    /// A schema, and the columns that it was detected among.
    Chat(ChatSchema, Vec<String>),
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
        let chat = Self::chat(columns.names().map(str::to_owned).collect());
        let Some(wanted) = wanted else {
            if chat.is_some() {
                return Ok(chat);
            }
            let name = columns.only(|name| TEXT_NAMES.contains(&name))?;
            return Ok(name.map(|name| Self::Text(name.to_owned())));
        };
        let name = columns.wanted(wanted)?.to_owned();
        if let Some(alone) = Self::chat(vec![name.clone()]) {
            return Ok(Some(chat.filter(|chat| chat.columns().contains(&name)).unwrap_or(alone)));
        }
        match (columns.kind(&name), ChatSchema::detect(&[MESSAGES])) {
            (Kind::List, Some(schema)) => Ok(Some(Self::Turns(schema, name))),
            (Kind::Text | Kind::Empty, _) => Ok(Some(Self::Text(name))),
            _ => Err(Error::data(format!("the column {name:?} holds neither text nor chats"))),
        }
    }

    fn chat(names: Vec<String>) -> Option<Self> {
        let schema = ChatSchema::detect(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
        Some(Self::Chat(schema, names))
    }

    pub(super) fn columns(&self) -> Vec<String> {
        match self {
            Self::Text(name) | Self::Turns(_, name) => vec![name.clone()],
            Self::Chat(schema, _) => schema.columns(),
        }
    }

    /// The row's record, or `None` if it is null or blank.
    pub(super) fn record(&mut self, mut row: Fields) -> Result<Option<Record>> {
        self.widen(&row);
        match self {
            Self::Text(name) => match Table::take(&mut row, name) {
                Value::Null => Ok(None),
                Value::String(text) if text.trim().is_empty() => Ok(None),
                Value::String(text) => Ok(Some(Record::Text(text))),
                // Programs that guess types save a text such as "1984" as a number.
                Value::Number(number) => Ok(Some(Record::Text(number.to_string()))),
                _ => Err(Error::data(format!("the value of {name:?} is not text"))),
            },
            Self::Chat(schema, _) => Ok(schema.conversation(&row)?.map(Record::Chat)),
            Self::Turns(schema, name) => {
                let turns = Table::take(&mut row, name);
                row.insert(MESSAGES.to_owned(), turns);
                Ok(schema.conversation(&row)?.map(Record::Chat))
            }
        }
    }

    /// Takes in an optional column of a chat, such as `tools`, that no earlier row had.
    fn widen(&mut self, row: &Fields) {
        let Self::Chat(schema, seen) = self else { return };
        if row.keys().all(|key| seen.contains(key)) {
            return;
        }
        let used = schema.columns();
        let others = row.keys().filter(|key| !used.contains(key));
        let wider = Self::chat(used.iter().chain(others).cloned().collect());
        if let Some(wider) = wider.filter(|wider| used.iter().all(|c| wider.columns().contains(c)))
        {
            *self = wider;
        }
    }
}
