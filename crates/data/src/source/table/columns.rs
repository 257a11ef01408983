//! The columns of a table, and the search for one of them.

use emberloom_core::{Error, Result};
use serde_json::Value;

/// The names of objects that describe a record, and never hold it.
const METADATA: [&str; 2] = ["meta", "metadata"];

/// What a column holds. One that holds several kinds counts as the last of them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Empty,
    Other,
    /// An object with text somewhere inside it.
    TextObject,
    Text,
    /// A list with no text inside it.
    List,
    /// A list with text somewhere inside it.
    TextList,
}

impl Kind {
    pub(crate) fn of(value: &Value) -> Self {
        let has_text = |value| Self::of(value).has_text();
        match value {
            Value::Null => Self::Empty,
            Value::String(_) => Self::Text,
            Value::Array(items) if items.iter().any(has_text) => Self::TextList,
            Value::Array(_) => Self::List,
            Value::Object(fields) if fields.values().any(has_text) => Self::TextObject,
            Value::Bool(_) | Value::Number(_) | Value::Object(_) => Self::Other,
        }
    }

    /// Whether it is text, or has text inside it.
    pub(crate) fn has_text(self) -> bool {
        matches!(self, Self::Text | Self::TextObject | Self::TextList)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Columns(pub(super) Vec<(String, Kind)>);

impl Columns {
    /// The columns of one row.
    pub(crate) fn of<'a>(row: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Self {
        Self(row.into_iter().map(|(name, value)| (name.clone(), Kind::of(value))).collect())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub(crate) fn kind(&self, name: &str) -> Kind {
        self.0.iter().find(|(other, _)| other == name).map_or(Kind::Empty, |&(_, kind)| kind)
    }

    /// Whether a column has this name, in any case. A number is no name.
    pub(crate) fn has(&self, name: &str) -> bool {
        name.parse::<usize>().is_err() && self.names().any(|other| fold(other) == fold(name))
    }

    /// The column with exactly this name, or else this name in another case, or else this number.
    pub(crate) fn wanted(&self, wanted: &str) -> Result<&str> {
        if let Some(name) = single(self.names().filter(|&name| name == wanted))? {
            return Ok(name);
        }
        let numbered = || self.names().nth(wanted.parse::<usize>().ok()?.checked_sub(1)?);
        self.only(|name| name == fold(wanted))?.or_else(numbered).ok_or_else(|| {
            let names = quote(self.names());
            Error::data(format!("there is no column {wanted:?}; the columns are {names}"))
        })
    }

    /// The column whose name, in lower case, passes `test`. It is an error if several do.
    pub(crate) fn only(&self, test: impl Fn(&str) -> bool) -> Result<Option<&str>> {
        single(self.names().filter(|name| test(&fold(name))))
    }

    /// Whether a column has text in it, ids aside.
    pub(crate) fn has_text(&self) -> bool {
        self.0.iter().any(|(name, kind)| kind.has_text() && !is_id(name))
    }

    /// The one column that holds text, ids aside. It is an error if another has text inside it, as
    /// `data` has in `{"version": "1.0", "data": ["a"]}`.
    pub(crate) fn only_text(&self) -> Result<&str> {
        let of_kind = |kind| {
            let columns = self.0.iter().filter(move |(name, it)| *it == kind && !is_id(name));
            columns.map(|(name, _)| name.as_str())
        };
        let text = single(of_kind(Kind::Text))?;
        let objects = of_kind(Kind::TextObject).filter(|name| !METADATA.contains(&&*fold(name)));
        let names = quote(self.names());
        match (text, of_kind(Kind::TextList).chain(objects).next()) {
            (Some(text), None) => Ok(text),
            (Some(text), Some(nested)) => Err(Error::data(format!(
                "{text:?} holds text, but there is more inside {nested:?}; the columns are {names}; \
                 choose one by name, or if {nested:?} holds the records, save them as JSON lines"
            ))),
            (None, _) => Err(Error::data(format!("no column holds text; the columns are {names}"))),
        }
    }
}

fn is_id(name: &str) -> bool {
    let name = fold(name);
    // The last is the index of a pandas frame.
    name == "id" || name.ends_with("_id") || name.starts_with("__index_level_")
}

fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

fn single<'a>(names: impl Iterator<Item = &'a str>) -> Result<Option<&'a str>> {
    let names: Vec<_> = names.collect();
    if names.len() > 1 {
        let names = quote(names.into_iter());
        return Err(Error::data(format!(
            "columns {names} could all be meant; choose one by name or number"
        )));
    }
    Ok(names.first().copied())
}

fn quote<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let shorten = |name: &str| format!("{:?}", name.chars().take(40).collect::<String>());
    names.take(50).map(shorten).collect::<Vec<_>>().join(", ")
}
