//! Chooses the columns that records are made of, and makes the records.

use emberloom_core::{Error, Result};
use serde_json::Value;

use super::table::{Columns, Fields, Kind, Table};
use super::{Skipped, token_rows};
use crate::Record;
use crate::chat::ChatSchema;

/// The names that mark a column as the text.
const TEXT_NAMES: [&str; 2] = ["text", "content"];

pub(super) type Sink<'a> = dyn FnMut(Record) -> Result<()> + 'a;

pub(super) enum Selection {
    Text(String),
    /// Several names for the text, of which each row uses one.
    EitherText(Vec<String>),
    Chat(ChatSchema),
    /// A list of turns in a column whose name no schema knows, such as `chosen`, and the columns
    /// that go with it, such as `prompt`.
    Turns(String, Vec<String>),
    /// Ids that are already made, and the columns of their masks and boundaries.
    Tokens(Vec<String>),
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
            let texts: Vec<_> = columns.names().filter(|name| is_text_name(name)).collect();
            // A row keeps only one of two columns that have the very same name.
            if texts.len() > 1 && (1..texts.len()).all(|at| !texts[..at].contains(&texts[at])) {
                return Ok(Some(Self::EitherText(texts.into_iter().map(str::to_owned).collect())));
            }
            let name = columns.only(is_text_name)?;
            let text = name.map(|name| Self::Text(name.to_owned()));
            return Ok(text.or_else(|| token_rows::detect(columns).map(Self::Tokens)));
        };
        let name = columns.wanted(wanted)?.to_owned();
        if let Some(alone) = ChatSchema::detect(&[&name]) {
            // The columns beside it, such as `tools`, belong to the chat too.
            let whole = chat.filter(|chat| chat.columns().contains(&name));
            return Ok(Some(Self::Chat(whole.unwrap_or(alone))));
        }
        let tokens = token_rows::columns(columns, &name);
        match (columns.kind(&name), tokens) {
            (Kind::List, Some(tokens)) => Ok(Some(Self::Tokens(tokens))),
            (Kind::List | Kind::TextList, _) => {
                let beside = columns.names().filter(|&it| it != name && ChatSchema::is_context(it));
                let beside = beside.map(str::to_owned).collect();
                Ok(Some(Self::Turns(name, beside)))
            }
            (Kind::Text | Kind::Empty, _) => Ok(Some(Self::Text(name))),
            _ => Err(Error::data(format!("the column {name:?} holds neither text nor chats"))),
        }
    }

    pub(super) fn columns(&self) -> Vec<String> {
        match self {
            Self::Text(name) => vec![name.clone()],
            Self::Chat(schema) => schema.columns(),
            Self::Turns(name, beside) => [std::slice::from_ref(name), beside].concat(),
            Self::EitherText(names) | Self::Tokens(names) => names.clone(),
        }
    }

    /// Gives `sink` the records of `table`. Unless the user `is_naming` the column, a row may have
    /// a schema of its own.
    pub(super) fn read(
        &self,
        table: &Table<'_>,
        is_naming: bool,
        skipped: &mut Skipped,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let mut needed = self.columns();
        if !is_naming && matches!(self, Self::Chat(_)) {
            let names = table.columns().names();
            let known = names.filter(|name| is_text_name(name) || ChatSchema::is_known(name));
            needed.extend(known.map(str::to_owned));
        }
        table.read(&needed, skipped, &mut |mut row, skipped| {
            let is_read = match is_naming {
                true => self.emit(&mut row, skipped, sink)?,
                false => self.emit_any(&mut row, skipped, sink)?,
            };
            if !is_read {
                skipped.count(self.why_unread(&row));
            }
            Ok(())
        })
    }

    /// As [`emit`](Self::emit), but the row's own keys come before the file's columns.
    fn emit_any(
        &self,
        row: &mut Fields,
        skipped: &mut Skipped,
        sink: &mut Sink<'_>,
    ) -> Result<bool> {
        let own = Self::by_name(&Columns::of(&*row), None)?;
        if own.as_ref().unwrap_or(self).emit(row, skipped, sink)? {
            return Ok(true);
        }
        // Where tables were joined, a row has the columns of the other schemas too, but empty.
        let filled = Columns::of(row.iter().filter(|(_, value)| !is_blank(value)));
        Self::by_name(&filled, None)?.map_or(Ok(false), |other| other.emit(row, skipped, sink))
    }

    /// Gives `sink` the row's records. False if its chosen columns are absent, null or blank.
    fn emit(&self, row: &mut Fields, skipped: &mut Skipped, sink: &mut Sink<'_>) -> Result<bool> {
        let record = match self {
            Self::Text(name) => text(Table::take(row, name), name)?.map(Record::Text),
            Self::EitherText(names) => either_text(row, names)?.map(Record::Text),
            Self::Chat(schema) => schema.conversation(row)?.map(Record::Chat),
            Self::Turns(name, _) => {
                let chat = ChatSchema::continuation(&Table::take(row, name), row);
                chat.map_err(|error| error.context(format_args!("`{name}`")))?.map(Record::Chat)
            }
            Self::Tokens(names) => return token_rows::emit(&names[0], row, skipped, sink),
        };
        record.map_or(Ok(false), |record| sink(record).map(|()| true))
    }

    fn why_unread(&self, row: &Fields) -> &'static str {
        let columns = Columns::of(row);
        let has_chosen =
            self.columns().iter().any(|name| row.contains_key(name) || columns.has(name));
        let filled = Columns::of(row.iter().filter(|(_, value)| !is_blank(value)));
        if has_chosen || !filled.has_text() {
            "null or blank records"
        } else {
            "records with text only in other columns"
        }
    }
}

fn is_text_name(name: &str) -> bool {
    TEXT_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name.trim()))
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

/// The text of the one column that has any. Copies of it do no harm.
fn either_text(row: &mut Fields, names: &[String]) -> Result<Option<String>> {
    let mut filled: Vec<_> =
        row.iter().filter(|(name, value)| names.contains(name) && !is_blank(value)).collect();
    filled.dedup_by_key(|(_, value)| *value);
    let name = Columns::of(filled).only(|_| true)?.map(str::to_owned);
    name.map_or(Ok(None), |name| text(Table::take(row, &name), &name))
}

fn text(value: Value, name: &str) -> Result<Option<String>> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text).filter(|text| !text.trim().is_empty())),
        // Programs that guess types save a text such as "1984" as a number.
        Value::Number(number) => Ok(Some(number.to_string())),
        _ => Err(Error::data(format!("the value of {name:?} is not text"))),
    }
}
