//! `--config FILE`: flags from a TOML or JSON file, under those of the command line.

use std::collections::HashSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, Parser, value_parser};
use emberloom::read_settings;
use serde_json::{Map, Value};

const CONFIG: &str = "config";

/// Like [`Parser::parse`], with `--config` added.
pub(crate) fn parse<F: Parser>() -> F {
    let config = Arg::new(CONFIG)
        .long(CONFIG)
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .help_heading(None)
        .help("A .toml or .json file whose keys are the names of flags; the command line wins");
    let command = F::command().mut_args(negatable).arg(config);
    let mut words = Vec::from_iter(env::args_os());
    // The file may hold a flag that is required.
    let typed = command.clone().ignore_errors(true).get_matches_from(&words);
    if let Some(file) = typed.get_one::<PathBuf>(CONFIG) {
        let entries = read(file, &command)
            .unwrap_or_else(|why| clap::Error::raw(ErrorKind::InvalidValue, why + "\n").exit());
        let kept = entries.iter().filter(|entry| !entry.gives_way(&command, &typed, &words[1..]));
        words.splice(1..1, Vec::from_iter(kept.flat_map(|entry| entry.words.clone())));
    }
    F::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit())
}

/// Lets a switch take `=false`.
fn negatable(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let flag = flag.num_args(0..=1).require_equals(true).default_missing_value("true");
    flag.value_name("BOOL").hide_default_value(true).hide_possible_values(true)
}

/// A key of the file with its value, as they would be typed.
struct Entry {
    flag: clap::Id,
    words: Vec<OsString>,
}

impl Entry {
    fn new(command: &Command, key: &str, value: &Value) -> Result<Self, String> {
        let long = key.replace('_', "-");
        let is_named = |flag: &&Arg| flag.get_long() == Some(&long) && long != CONFIG;
        let Some(flag) = command.get_arguments().find(is_named) else {
            let error = objection(command, &[format!("--{long}").into()]);
            return Err(match error.as_ref().and_then(|it| it.get(ContextKind::SuggestedArg)) {
                Some(near) => format!("there is no such flag; the nearest is {near}"),
                None => "no such flag can be set in a file; --help lists the flags".into(),
            });
        };
        let takes_json = flag.get_value_names().is_some_and(|names| names[0].contains("JSON"));
        let text = |value: &Value| match value {
            Value::String(text) => Ok(text.clone()),
            // This writes `1e4` as a whole number.
            Value::Number(number) if number.is_f64() => {
                Ok(number.as_f64().unwrap_or_default().to_string())
            }
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            Value::Object(_) if takes_json => Ok(value.to_string()),
            _ => Err("it must be a string, a finite number, a boolean or a list of those"),
        };
        let word = |value| text(value).map(|text| format!("--{long}={text}").into());
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let words = values.iter().map(word).collect::<Result<_, _>>()?;
        Ok(Self { flag: flag.get_id().clone(), words })
    }

    /// Whether the command line has this flag, or one that excludes it.
    fn gives_way(&self, command: &Command, typed: &ArgMatches, words: &[OsString]) -> bool {
        let is_typed = |flag: &str| typed.value_source(flag) == Some(ValueSource::CommandLine);
        let is_excluded = match self.flag.as_str() {
            // Without these, the command would do something else. Clap refuses other conflicts.
            "generate" => false,
            "mock" => is_typed("data") || is_typed("generate"),
            _ => objection(command, &[&self.words, words].concat())
                .is_some_and(|error| error.kind() == ErrorKind::ArgumentConflict),
        };
        is_excluded || is_typed(self.flag.as_str())
    }
}

/// The entries of a file that is right in itself, whatever the command line replaces.
fn read(file: &Path, command: &Command) -> Result<Vec<Entry>, String> {
    let table: Map<String, Value> = read_settings(file).map_err(|error| error.to_string())?;
    let (mut flags, mut words) = (HashSet::new(), Vec::new());
    let mut checked = |key, value| {
        let entry = Entry::new(command, key, value)?;
        if !flags.insert(entry.flag.clone()) {
            return Err("another key names the same flag".to_owned());
        }
        words.extend(entry.words.iter().cloned());
        objection(command, &words).map_or(Ok(entry), |error| Err(first_paragraph(&error)))
    };
    let named = |key, why| format!("{}: {key}: {why}", file.display());
    table.iter().map(|(key, value)| checked(key, value).map_err(|why| named(key, why))).collect()
}

/// What clap has against `words`, as a part of a command line.
fn objection(command: &Command, words: &[OsString]) -> Option<clap::Error> {
    let error = command.clone().no_binary_name(true).try_get_matches_from(words).err();
    error.filter(|error| error.kind() != ErrorKind::MissingRequiredArgument)
}

/// Clap's message, without its advice on how to type flags.
fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned()
}
