//! Reads the files that Transformers saves beside `tokenizer.json`.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use emberloom_core::{Error, Result};
use serde_json::{Map, Value};

pub(super) struct Config {
    /// Special tokens under the names that templates know, such as `eos_token`.
    pub(super) tokens: BTreeMap<String, String>,
    pub(super) template: Option<String>,
    /// The template for chats with tools, where that is another.
    pub(super) tool_template: Option<String>,
}

impl Config {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let legacy = read_object(&folder.join("special_tokens_map.json"))?;
        let config = read_object(&folder.join("tokenizer_config.json"))?;
        let tokens = legacy.iter().chain(&config).filter(|(name, _)| name.ends_with("_token"));
        let tokens = tokens.filter_map(|(name, token)| {
            let token = token.get("content").unwrap_or(token).as_str()?;
            (!token.is_empty()).then(|| (name.clone(), token.to_owned()))
        });

        let template = |file: &str, name: &str| -> Result<Option<String>> {
            let inline = match config.get("chat_template") {
                Some(Value::Array(all)) => {
                    all.iter().find(|it| it["name"] == name).map(|it| &it["template"])
                }
                only => only.filter(|_| name == "default"),
            };
            let inline = inline.and_then(Value::as_str).map(str::to_owned);
            Ok(read_text(&folder.join(file))?.or(inline).filter(|it| !it.trim().is_empty()))
        };
        Ok(Self {
            tokens: tokens.collect(),
            template: template("chat_template.jinja", "default")?,
            tool_template: template("additional_chat_templates/tool_use.jinja", "tool_use")?,
        })
    }
}

/// The file's text without a byte-order mark, or `None` if there is no such file.
pub(super) fn read_text(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.strip_prefix('\u{FEFF}').map(str::to_owned).unwrap_or(text))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::io("read", path, error)),
    }
}

fn read_object(path: &Path) -> Result<Map<String, Value>> {
    let Some(text) = read_text(path)? else { return Ok(Map::new()) };
    serde_json::from_str(&text).map_err(|error| Error::data(error).context(path.display()))
}
