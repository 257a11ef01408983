use std::fmt::Display;
use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_path_to_error::{Deserializer, Track};

use crate::{Error, ErrorKind, Result};

/// Reads a `.toml` or `.json` file into any serde type: one of the library's settings, or a struct
/// of your own that holds several.
///
/// An error names the file, the line and the key.
///
/// ```no_run
/// # use emberloom_core::read_settings;
/// #[derive(serde::Deserialize)]
/// #[serde(deny_unknown_fields)]
/// struct Experiment {
///     data: Vec<String>,
///     seed: u64,
/// }
///
/// let experiment: Experiment = read_settings("experiment.toml")?;
/// # Ok::<(), emberloom_core::Error>(())
/// ```
pub fn read_settings<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T> {
    let path = path.as_ref();
    let parse = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("toml") => parse_toml,
        Some("json") => parse_json,
        _ => {
            let problem = "its name must end in .toml or .json";
            return Err(Error::setting("the settings file", path.display(), problem));
        }
    };
    let text = fs::read_to_string(path).map_err(|error| Error::io("read", path, error))?;
    let mut track = Track::new();
    parse(text.trim_start_matches('\u{feff}'), &mut track).map_err(|Fault { line, problem }| {
        let (error, key) = (Error::new(ErrorKind::InvalidSetting, problem), track.path());
        // A fault outside any key has the path `.`, or `?` if it lies in the key itself.
        let key = key.to_string();
        let error = match key.trim_end_matches(['.', '?']) {
            "" => error,
            key => error.context(key),
        };
        error.context(format_args!("{}, line {line}", path.display()))
    })
}

struct Fault {
    line: usize,
    problem: String,
}

impl Fault {
    fn new(line: usize, problem: impl Display) -> Self {
        Self { line: line.max(1), problem: problem.to_string() }
    }
}

fn parse_toml<T: DeserializeOwned>(text: &str, track: &mut Track) -> Result<T, Fault> {
    let line_at = |error: &toml::de::Error| {
        let start = error.span().map_or(0, |span| span.start);
        text.bytes().take(start).filter(|&byte| byte == b'\n').count()
    };
    // No key is known before the file is parsed, so the line stands in for it.
    let document = toml::Deserializer::parse(text).map_err(|error| {
        let line = text.lines().nth(line_at(&error)).unwrap_or_default().trim();
        Fault::new(line_at(&error) + 1, format_args!("{}, in `{line:.80}`", error.message()))
    })?;
    T::deserialize(Deserializer::new(document, track))
        .map_err(|error| Fault::new(line_at(&error) + 1, error.message()))
}

fn parse_json<T: DeserializeOwned>(text: &str, track: &mut Track) -> Result<T, Fault> {
    let mut document = serde_json::Deserializer::from_str(text);
    let value = T::deserialize(Deserializer::new(&mut document, track));
    value.and_then(|value| document.end().map(|()| value)).map_err(|error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        Fault::new(error.line(), error.to_string().trim_end_matches(&place))
    })
}
