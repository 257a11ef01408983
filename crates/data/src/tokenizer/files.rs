//! The files in which Transformers keeps a tokenizer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use emberloom_core::{Error, ErrorKind, Result, durable};
use serde_json::{Map, Value, json};

use crate::chat::ChatTemplate;

const TOKENIZER: &str = "tokenizer.json";
const CONFIG: &str = "tokenizer_config.json";
const LEGACY_TOKENS: &str = "special_tokens_map.json";
const TEMPLATE: &str = "chat_template.jinja";
const TOOL_TEMPLATE: &str = "additional_chat_templates/tool_use.jinja";
#[cfg(feature = "hub")]
pub(crate) const FILES: [&str; 5] = [TOKENIZER, CONFIG, LEGACY_TOKENS, TEMPLATE, TOOL_TEMPLATE];
/// Settings that only Transformers uses. Its others would make it differ from `tokenizer.json`.
const PASSED_ON: [&str; 6] = [
    "model_max_length",
    "padding_side",
    "truncation_side",
    "additional_special_tokens",
    "extra_special_tokens",
    "response_schema",
];

/// The path and the text of `tokenizer.json`, which `path` is or holds, and what lies beside it.
/// A file of another name stands alone.
pub(crate) fn read_tokenizer(path: &Path) -> Result<(PathBuf, String, Config)> {
    let file = if path.is_file() { path.to_owned() } else { path.join(TOKENIZER) };
    let json = read_text(&file)?.ok_or_else(|| {
        let (missing, advice) = (if path.exists() { &file } else { path }, ADVICE);
        Error::new(ErrorKind::Io, format!("there is no {}; {advice}", missing.display()))
    })?;
    let config = if file.ends_with(TOKENIZER) {
        Config::read(durable::folder_of(&file))?
    } else {
        Config::default()
    };
    Ok((file, json, config))
}

const ADVICE: &str = "give a tokenizer.json, or the folder into which Transformers saved one";

/// Writes `json` to `file`. Under its usual name it is a folder's tokenizer, and gets its `config`.
pub(super) fn write_tokenizer(file: &Path, json: &str, config: &Config) -> Result<()> {
    durable::replace(file, json)?;
    if file.ends_with(TOKENIZER) { config.write(durable::folder_of(file)) } else { Ok(()) }
}

/// Where a folder's tokenizer is.
pub(super) fn tokenizer_in(folder: &Path) -> PathBuf {
    folder.join(TOKENIZER)
}

/// What lies beside `tokenizer.json`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    /// Special tokens under the names that templates know, such as `eos_token`.
    pub(crate) tokens: BTreeMap<String, String>,
    pub(crate) template: Option<String>,
    /// The template for chats with tools, where that is another.
    pub(crate) tool_template: Option<String>,
    /// Those of [`PASSED_ON`] that are set, to be written again.
    pub(crate) passed_on: Map<String, Value>,
}

impl Config {
    fn read(folder: &Path) -> Result<Self> {
        let legacy = read_object(&folder.join(LEGACY_TOKENS))?;
        let config = read_object(&folder.join(CONFIG))?;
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
            let (file, source) = match read_text(&folder.join(file))? {
                None => (CONFIG, inline),
                own => (file, own),
            };
            let checked = source.as_deref().map_or(Ok(()), ChatTemplate::check);
            checked.map_err(|error| error.context(folder.join(file).display()))?;
            Ok(source.filter(|it| !it.trim().is_empty()))
        };
        let passed_on = PASSED_ON.into_iter().filter_map(|name| {
            let mut values = [&config, &legacy].into_iter().filter_map(|file| file.get(name));
            Some((name.to_owned(), values.find_map(plain_setting)?))
        });
        Ok(Self {
            tokens: tokens.collect(),
            passed_on: passed_on.collect(),
            template: template(TEMPLATE, "default")?,
            tool_template: template(TOOL_TEMPLATE, "tool_use")?,
        })
    }

    fn write(&self, folder: &Path) -> Result<()> {
        // A model's own class would put its own stages in place of those in the file.
        let mut config = json!({
            "tokenizer_class": "PreTrainedTokenizerFast",
            "clean_up_tokenization_spaces": false,
            "model_input_names": ["input_ids", "attention_mask"],
        });
        self.passed_on.iter().for_each(|(name, value)| config[name] = value.clone());
        self.tokens.iter().for_each(|(name, token)| config[name] = token.as_str().into());
        durable::replace(&folder.join(CONFIG), format!("{config:#}\n"))?;
        // Those of an earlier tokenizer would be read as this one's.
        let others = [
            (TEMPLATE, &self.template),
            (TOOL_TEMPLATE, &self.tool_template),
            (LEGACY_TOKENS, &None),
        ];
        others.into_iter().try_for_each(|(name, text)| {
            let path = &folder.join(name);
            match text {
                Some(text) => durable::replace(path, text),
                None if path.exists() => {
                    fs::remove_file(path).map_err(|e| Error::io("remove", path, e))
                }
                None => Ok(()),
            }
        })
    }
}

/// The setting with any tokens as their spellings, or `None` if it says nothing.
fn plain_setting(value: &Value) -> Option<Value> {
    match value {
        Value::Array(tokens) => {
            Some(tokens.iter().map(|token| token.get("content").unwrap_or(token).clone()).collect())
        }
        // Transformers writes "no limit" as 10^30, which would not come back as a whole number.
        Value::Number(limit) if !limit.is_u64() => None,
        Value::Null => None,
        _ => Some(value.clone()),
    }
}

/// The file's text without a byte-order mark, or `None` if there is no such file.
fn read_text(path: &Path) -> Result<Option<String>> {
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
