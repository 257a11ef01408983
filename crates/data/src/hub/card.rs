//! The `configs` of a data set's card, which say where each split's files are.

use emberloom_core::{Error, Result};
use serde::Deserialize;
use serde_json::Value;

/// One config. Without `data_files`, the names in its folder tell the splits.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    config_name: Value,
    default: bool,
    data_dir: Option<String>,
    data_files: Option<OneOrMany<DataFiles>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMany<T> {
    // First, since serde would also read a list of two strings as a struct of two fields.
    Many(Vec<T>),
    One(T),
}

impl<T> OneOrMany<T> {
    fn as_slice(&self) -> &[T] {
        match self {
            Self::Many(all) => all,
            Self::One(one) => std::slice::from_ref(one),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum DataFiles {
    Train(String),
    Split { split: String, path: OneOrMany<String> },
}

impl Config {
    /// The config called `name`, or the default one. Where the card has none, a folder is one.
    pub(super) fn choose(configs: &Value, name: Option<&str>) -> Result<Self> {
        let configs = Option::<Vec<Self>>::deserialize(configs)
            .map_err(|cause| Error::data(format!("the `configs` of its card are bad: {cause}")))?;
        let mut configs = configs.unwrap_or_default();
        if configs.is_empty() {
            let data_dir = name.filter(|&name| name != "default").map(str::to_owned);
            return Ok(Self { data_dir, ..Self::default() });
        }
        let names: Vec<String> = configs.iter().map(Self::name).collect();
        let named = |wanted: &str| names.iter().position(|name| name == wanted);
        let index = match name {
            Some(name) => named(name),
            None if configs.len() == 1 => Some(0),
            None => configs.iter().position(|config| config.default).or_else(|| named("default")),
        };
        let index = index.ok_or_else(|| {
            let problem = format!("it must be one of {names:?}, as in `owner/name:{}`", names[0]);
            Error::setting("the config", name.unwrap_or("not given"), problem)
        })?;
        Ok(configs.swap_remove(index))
    }

    /// YAML makes a number of a name such as 2019.
    fn name(&self) -> String {
        match &self.config_name {
            Value::Null => "default".to_owned(),
            Value::String(name) => name.clone(),
            other => other.to_string(),
        }
    }

    /// What the paths of its files start with: nothing, or a folder and a slash.
    pub(super) fn prefix(&self) -> String {
        match self.data_dir.as_deref().unwrap_or("").trim_start_matches("./").trim_matches('/') {
            "" | "." => String::new(),
            folder => format!("{folder}/"),
        }
    }

    /// Each glob, with the split that it belongs to.
    pub(super) fn patterns(&self) -> Vec<(&str, &str)> {
        let mut patterns = Vec::new();
        for files in self.data_files.iter().flat_map(OneOrMany::as_slice) {
            let (split, globs) = match files {
                DataFiles::Train(glob) => ("train", std::slice::from_ref(glob)),
                DataFiles::Split { split, path } => (split.as_str(), path.as_slice()),
            };
            patterns.extend(globs.iter().map(|glob| (split, glob.trim_start_matches("./"))));
        }
        patterns
    }
}
