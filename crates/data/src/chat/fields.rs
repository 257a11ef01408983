//! Reads the fields of a row in the several shapes that writers give them.

use std::borrow::Cow;

use emberloom_core::{Error, Result};
use serde_json::{Map, Value};

/// Whether `key` is one of the synonyms `names`, in any letter case.
pub(super) fn among(names: &[&str], key: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(key.trim()))
}

/// The first of the synonyms `names` that is neither null nor empty, in any letter case.
pub(super) fn field<'a>(
    object: &'a Map<String, Value>,
    names: &[&str],
) -> Option<(&'a str, &'a Value)> {
    let filled = |value: &Value| match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    };
    names.iter().find_map(|name| {
        let mut entries = object.iter().map(|(key, value)| (key.as_str(), value));
        entries.find(|(key, value)| key.trim().eq_ignore_ascii_case(name) && filled(value))
    })
}

/// Text, or a number or truth value as it is written in JSON.
pub(super) fn text(value: &Value) -> Result<String> {
    match value {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(Error::data(format!("expected text, but found {}", kind(value)))),
    }
}

/// The items of a list, which may be stored as JSON text. A lone object is a list of one.
pub(super) fn list(value: &Value) -> Result<Cow<'_, [Value]>> {
    match decoded(value)? {
        Cow::Borrowed(Value::Array(items)) => Ok(Cow::Borrowed(items)),
        Cow::Owned(Value::Array(items)) => Ok(Cow::Owned(items)),
        value if value.is_null() => Ok(Cow::default()),
        value if value.is_object() => Ok(Cow::Owned(vec![value.into_owned()])),
        value => Err(Error::data(format!("expected a list, but found {}", kind(&value)))),
    }
}

/// An object, which may be stored as JSON text.
pub(super) fn object(value: &Value) -> Result<Cow<'_, Map<String, Value>>> {
    match decoded(value)? {
        Cow::Borrowed(Value::Object(object)) => Ok(Cow::Borrowed(object)),
        Cow::Owned(Value::Object(object)) => Ok(Cow::Owned(object)),
        value => Err(Error::data(format!("expected an object, but found {}", kind(&value)))),
    }
}

fn decoded(value: &Value) -> Result<Cow<'_, Value>> {
    match value {
        Value::String(json) if json.trim().is_empty() => Ok(Cow::Owned(Value::Null)),
        Value::String(json) => serde_json::from_str(json)
            .map(Cow::Owned)
            .map_err(|error| Error::data(format!("expected JSON, but found other text ({error})"))),
        _ => Ok(Cow::Borrowed(value)),
    }
}

/// What a value is, for an error.
pub(super) fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a truth value",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}
