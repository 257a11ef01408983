use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::FileFormat;

/// How one of the [`DataFiles`](crate::DataFiles) will be read. `Display` gives it in one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FileDescription {
    pub(super) path: PathBuf,
    pub(super) format: FileFormat,
    pub(super) columns: Vec<String>,
    pub(super) chosen: Vec<String>,
    pub(super) is_chat: bool,
    pub(super) is_tokens: bool,
    pub(super) chat_schema: Option<&'static str>,
}

impl FileDescription {
    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How it is divided into records.
    pub fn format(&self) -> FileFormat {
        self.format
    }

    /// The names of all its columns. Plain text and empty files have none.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The columns that records are made of: one for text, one or more for a chat or for tokens.
    pub fn chosen(&self) -> &[String] {
        &self.chosen
    }

    /// Whether its records are conversations.
    pub fn is_chat(&self) -> bool {
        self.is_chat
    }

    /// "OpenAI messages", "ShareGPT" or "Alpaca", if its columns are those of one of them.
    pub fn chat_schema(&self) -> Option<&str> {
        self.chat_schema
    }

    /// Whether its records are token ids.
    pub fn is_tokens(&self) -> bool {
        self.is_tokens
    }
}

impl fmt::Display for FileDescription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.format)?;
        if !self.columns.is_empty() {
            let (columns, chosen) = (self.columns.join(", "), self.chosen.join(", "));
            let records = match (self.is_chat, self.is_tokens) {
                (true, _) => "chats",
                (_, true) => "tokens",
                _ => "text",
            };
            write!(f, " with the columns {columns}; {records} from {chosen}")?;
        }
        Ok(())
    }
}
