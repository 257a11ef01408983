//! The dialect of Jinja in which Transformers runs chat templates.

use minijinja::value::{Kwargs, Value, ValueKind};
use minijinja::{AutoEscape, Environment, Error, ErrorKind};

use super::python::{Dumps, repr};

/// Instructions for one rendering: far more than a real chat takes, so only a runaway is stopped.
const FUEL: u64 = 100_000_000;

/// Keeps a template from asking for lines without end.
const MAX_INDENT: usize = 64;

pub(super) fn environment() -> Environment<'static> {
    let mut jinja = Environment::new();
    jinja.set_trim_blocks(true);
    jinja.set_lstrip_blocks(true);
    jinja.set_fuel(Some(FUEL));
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.set_formatter(|output, _, value| match value.as_str() {
        Some(text) => Ok(output.write_str(text)?),
        None => Ok(output.write_str(&string(value))?),
    });
    jinja.add_filter("string", string);
    jinja.add_filter("tojson", tojson);
    jinja.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    jinja.add_function("raise_exception", |message: String| Err::<(), _>(invalid(message)));
    jinja.add_function("strftime_now", strftime);
    jinja
}

/// Rewrites what minijinja would read otherwise: line ends, and `{% generation %}` blocks, which
/// write their body.
pub(super) fn translate(source: &str) -> String {
    let source = source.replace("\r\n", "\n");
    let tags = source.split("{%").enumerate().map(|(index, piece)| {
        let tag = piece.split_once("%}").filter(|_| index > 0).map(|(tag, _)| tag);
        match tag.map(|tag| tag.trim_matches(['-', '+']).trim()) {
            Some("generation") => piece.replacen("generation", "if true", 1),
            Some("endgeneration") => piece.replacen("endgeneration", "endif", 1),
            _ => piece.to_owned(),
        }
    });
    tags.collect::<Vec<_>>().join("{%")
}

fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// Python's `str`.
fn string(value: &Value) -> String {
    match value.kind() {
        ValueKind::Undefined | ValueKind::String => value.to_string(),
        _ => serde_json::to_value(value).map_or_else(|_| value.to_string(), |json| repr(&json)),
    }
}

fn tojson(value: &Value, ensure_ascii: Option<bool>, options: Kwargs) -> Result<String, Error> {
    let mut json = serde_json::to_value(value).map_err(invalid)?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        json.sort_all_objects();
    }
    let indent = options.get::<Option<Value>>("indent")?.map(|indent| match indent.as_usize() {
        Some(spaces) => " ".repeat(spaces.min(MAX_INDENT)),
        None => indent.to_string(),
    });
    let separators = match options.get::<Option<Vec<String>>>("separators")? {
        Some(pair) => pair.try_into().map_err(|_| invalid("tojson takes two separators"))?,
        None => [if indent.is_some() { "," } else { ", " }, ": "].map(String::from),
    };
    let ensure_ascii = options.get::<Option<bool>>("ensure_ascii")?.or(ensure_ascii) == Some(true);
    options.assert_all_used()?;
    Ok(Dumps { ensure_ascii, indent, separators }.write(&json, 0))
}

/// Formats one fixed day, since ids that changed at midnight would keep a run from resuming.
/// It is the day that Llama's templates fall back on.
fn strftime(format: &str) -> Result<String, Error> {
    let mut text = String::new();
    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        if character != '%' {
            text.push(character);
            continue;
        }
        text += match characters.find(|&flag| flag != '-') {
            Some('Y') => "2024",
            Some('y') => "24",
            Some('m') => "07",
            Some('B') => "July",
            Some('b') => "Jul",
            Some('d' | 'e') => "26",
            Some('A') => "Friday",
            Some('a') => "Fri",
            Some('F') => "2024-07-26",
            Some('H' | 'M' | 'S') => "00",
            Some('%') => "%",
            _ => return Err(invalid(format!("strftime_now cannot write {format:?}"))),
        };
    }
    Ok(text)
}
