use std::fmt;
use std::path::Path;

use emberloom_core::{Error, ErrorKind, Result};

use crate::smiles;
use crate::source::corpus;
use crate::source::format::DATA_EXTENSIONS;
use crate::source::input::{COMPRESSED, extension};

/// A repository on the Hub, with an optional revision and, for a data set, config and split.
///
/// As text it is `owner/name[:config[:split]][@revision]`. An empty part takes its default, as in
/// `owner/name::test`. It is checked when it is used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HubId {
    pub(super) name: String,
    pub(super) config: Option<String>,
    pub(super) split: Option<String>,
    revision: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Dataset,
    Model,
}

impl Kind {
    /// The kind's name in the API and in the cache.
    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::Dataset => "datasets",
            Self::Model => "models",
        }
    }
}

impl HubId {
    /// The id that `text` spells.
    pub fn new(text: &str) -> Self {
        let (rest, revision) = text.split_once('@').unwrap_or((text, ""));
        let (name, rest) = rest.split_once(':').unwrap_or((rest, ""));
        let (config, split) = rest.split_once(':').unwrap_or((rest, ""));
        Self {
            name: name.to_owned(),
            config: given(config),
            split: given(split),
            revision: given(revision),
        }
    }

    /// Sets a data set's config, also called its subset. The default is the data set's own.
    #[must_use]
    pub fn config(self, config: &str) -> Self {
        Self { config: given(config), ..self }
    }

    /// Sets a data set's split. The default is `train`.
    #[must_use]
    pub fn split(self, split: &str) -> Self {
        Self { split: given(split), ..self }
    }

    /// Sets the branch, tag or commit. The default is `main`.
    #[must_use]
    pub fn revision(self, revision: &str) -> Self {
        Self { revision: given(revision), ..self }
    }

    pub(super) fn revision_or_main(&self) -> &str {
        self.revision.as_deref().unwrap_or("main")
    }

    pub(super) fn check(&self, kind: Kind) -> Result<()> {
        if !is_repository_name(&self.name) {
            let problem = "an id is `owner/name`, made of letters, digits, `-`, `_` and `.`";
            return Err(Error::setting("the id", format_args!("{:?}", self.name), problem));
        }
        if kind == Kind::Model && (self.config.is_some() || self.split.is_some()) {
            return Err(Error::new(ErrorKind::InvalidSetting, "a model has no config or split"));
        }
        let revision = self.revision_or_main();
        if !stays_inside(revision) {
            return Err(Error::setting("the revision", revision, "no branch or tag is named so"));
        }
        Ok(())
    }

    /// Whether this reads as an id more than as a mistyped path or a glob.
    pub(super) fn is_unlike_a_path(&self) -> bool {
        self.name.contains('/')
            && self.check(Kind::Dataset).is_ok()
            && !ends_like_a_file(&self.name)
            && !self.to_string().contains(['*', '?', '[', '{'])
    }
}

/// Whether one of the readers takes files that end so.
fn ends_like_a_file(name: &str) -> bool {
    let known =
        [&DATA_EXTENSIONS[..], &smiles::EXTENSIONS, &[corpus::INDEX, corpus::TOKENS]].concat();
    known.contains(&extension(Path::new(name)).as_str())
        || COMPRESSED.iter().any(|end| name.to_lowercase().ends_with(end))
}

fn given(part: &str) -> Option<String> {
    (!part.is_empty()).then(|| part.to_owned())
}

/// The Hub's own rule. Its oldest repositories have no owner.
fn is_repository_name(name: &str) -> bool {
    let is_part = |part: &str| {
        (1..=96).contains(&part.len())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && part.trim_matches(['-', '.']) == part
    };
    name.splitn(2, '/').all(is_part) && !name.contains("--") && !name.contains("..")
}

/// Whether `path`, joined to a folder, names something in that folder.
pub(super) fn stays_inside(path: &str) -> bool {
    let forbidden: &[char] = if cfg!(windows) { &['\0', '\\', ':'] } else { &['\0'] };
    !path.contains(forbidden) && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

impl From<&str> for HubId {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<&String> for HubId {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<String> for HubId {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl fmt::Display for HubId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if self.config.is_some() || self.split.is_some() {
            write!(f, ":{}", self.config.as_deref().unwrap_or_default())?;
        }
        self.split.iter().try_for_each(|split| write!(f, ":{split}"))?;
        self.revision.iter().try_for_each(|revision| write!(f, "@{revision}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_builders_agree() {
        let id = || HubId::new("a/b");
        for (text, built) in [
            ("a/b:en", id().config("en")),
            ("a/b::test", id().split("test")),
            ("a/b:en:test@refs/pr/1", id().config("en").split("test").revision("refs/pr/1")),
        ] {
            assert_eq!(HubId::new(text), built);
            assert_eq!(built.to_string(), text);
        }
    }
}
