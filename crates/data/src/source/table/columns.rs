//! The columns of a table, and the search for one of them.

use emberloom_core::{Error, Result};

/// What a column holds. One that holds several kinds counts as the last of them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Empty,
    Other,
    Text,
    List,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Columns(pub(super) Vec<(String, Kind)>);

impl Columns {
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

    /// The one column that holds text, ids aside.
    pub(crate) fn only_text(&self) -> Result<&str> {
        let is_id = |name: &str| name == "id" || name.ends_with("_id");
        let texts = self.0.iter().filter(|(name, kind)| *kind == Kind::Text && !is_id(&fold(name)));
        single(texts.map(|(name, _)| name.as_str()))?.ok_or_else(|| {
            let names = quote(self.names());
            Error::data(format!("no column holds text; the columns are {names}"))
        })
    }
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
