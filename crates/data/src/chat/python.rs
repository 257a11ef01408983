//! Writes values as Python does, since that is the text on which chat models were trained.

use serde_json::{Number, Value};

use crate::tokenizer::MARKS;

/// The arguments of Python's `json.dumps`.
pub(super) struct Dumps {
    pub(super) ensure_ascii: bool,
    pub(super) indent: Option<String>,
    /// What stands between items, and after a key.
    pub(super) separators: [String; 2],
}

impl Dumps {
    pub(super) fn write(&self, value: &Value, depth: usize) -> String {
        match value {
            Value::Number(value) => number(value),
            Value::String(text) => self.string(text),
            Value::Array(items) => {
                self.join(['[', ']'], items.iter().map(|item| self.write(item, depth + 1)), depth)
            }
            Value::Object(entries) => {
                let entries = entries.iter().map(|(key, value)| {
                    self.string(key) + &self.separators[1] + &self.write(value, depth + 1)
                });
                self.join(['{', '}'], entries, depth)
            }
            Value::Null | Value::Bool(_) => value.to_string(),
        }
    }

    fn join(&self, ends: [char; 2], items: impl Iterator<Item = String>, depth: usize) -> String {
        let items: Vec<_> = items.collect();
        let indent = self.indent.as_ref().filter(|_| !items.is_empty());
        let line = |depth| indent.map_or_else(String::new, |it| format!("\n{}", it.repeat(depth)));
        let items = items.join(&format!("{}{}", self.separators[0], line(depth + 1)));
        format!("{}{}{items}{}{}", ends[0], line(depth + 1), line(depth), ends[1])
    }

    fn string(&self, text: &str) -> String {
        let json = Value::from(text).to_string();
        if !self.ensure_ascii {
            return json;
        }
        let mut ascii = String::new();
        for character in json.chars() {
            if character <= '~' || MARKS.contains(&character) {
                ascii.push(character);
            } else {
                let mut units = [0; 2];
                let units = character.encode_utf16(&mut units).iter();
                ascii.extend(units.map(|unit| format!("\\u{unit:04x}")));
            }
        }
        ascii
    }
}

/// Python's `repr`.
pub(super) fn repr(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(value) => number(value),
        Value::String(text) => quoted(text),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(repr).collect::<Vec<_>>().join(", "))
        }
        Value::Object(entries) => {
            let entries = entries.iter().map(|(key, value)| quoted(key) + ": " + &repr(value));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
    }
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut quoted = String::from(quote);
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' | '\\' => quoted.extend(character.escape_default()),
            _ if character == quote => quoted.extend(['\\', quote]),
            _ if character.is_control() || character == '\u{A0}' => {
                quoted += &format!("\\x{:02x}", u32::from(character));
            }
            _ => quoted.push(character),
        }
    }
    quoted.push(quote);
    quoted
}

/// Rust turns to an exponent where Python does, but writes it without a sign or a leading zero.
fn number(number: &Number) -> String {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else {
        return number.to_string();
    };
    let text = format!("{float:?}");
    let Some((digits, power)) = text.split_once('e') else { return text };
    let (sign, power) = power.strip_prefix('-').map_or(('+', power), |power| ('-', power));
    format!("{digits}e{sign}{power:0>2}")
}
