//! Damage that leaves JSON well formed, and so reaches the code behind the parser.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

/// A file's JSON, which in a safetensors file is the header, and in a log each line.
pub(crate) struct Document {
    pub(crate) json: Value,
    frame: Frame,
}

enum Frame {
    Whole,
    Lines,
    Header { data: Vec<u8> },
}

impl Document {
    pub(crate) fn read(path: &Path) -> Self {
        let bytes = fs::read(path).unwrap();
        let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
        match path.extension().unwrap().to_str() {
            Some("safetensors") => {
                let (length, rest) = bytes.split_first_chunk().unwrap();
                let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
                Self { json: parse(header), frame: Frame::Header { data: data.to_vec() } }
            }
            Some("jsonl") => {
                let lines = bytes.split_inclusive(|&byte| byte == b'\n');
                Self { json: lines.map(parse).collect(), frame: Frame::Lines }
            }
            _ => Self { json: parse(&bytes), frame: Frame::Whole },
        }
    }

    /// The file with another value at the JSON pointer.
    pub(crate) fn with(&self, pointer: &str, value: Value) -> Vec<u8> {
        let mut json = self.json.clone();
        *json.pointer_mut(pointer).unwrap() = value;
        match (&self.frame, &json) {
            (Frame::Lines, Value::Array(lines)) => {
                lines.iter().flat_map(|line| format!("{line}\n").into_bytes()).collect()
            }
            (Frame::Header { data }, _) => {
                let header = json.to_string();
                [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
            }
            _ => json.to_string().into(),
        }
    }

    /// The file with each of its first `count` values replaced in each way, and a word on how.
    pub(crate) fn versions(&self, count: usize) -> impl Iterator<Item = (String, Vec<u8>)> {
        values_in(String::new(), &self.json).into_iter().take(count).flat_map(
            move |(pointer, old)| {
                let version = move |new| (format!("{pointer} = {new}"), self.with(&pointer, new));
                replacements(old).into_iter().map(version)
            },
        )
    }
}

/// `value` and all that is in it, by their pointers.
fn values_in(pointer: String, value: &Value) -> Vec<(String, &Value)> {
    let children: Vec<_> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (key.replace('/', "~1"), it)).collect()
        }
        Value::Array(items) => (0..).map(|index: usize| index.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let inner =
        children.into_iter().flat_map(|(key, it)| values_in(format!("{pointer}/{key}"), it));
    [(pointer.clone(), value)].into_iter().chain(inner).collect()
}

fn replacements(old: &Value) -> Vec<Value> {
    let sizes = [0, 1, 3, 1 << 14, 1 << 24, 1_000_000_000, 1 << 40, 1 << 62, u64::MAX];
    let mut values = match old {
        Value::Number(_) | Value::Null => {
            let others = [json!(-1), json!(1e308), json!(1e-320), json!("1")];
            sizes.map(Value::from).into_iter().chain(others).collect()
        }
        Value::String(_) => ["", "é", "I32", "U32", "F16", "gpt2", "llama"].map(Value::from).into(),
        Value::Bool(old) => vec![json!(!old)],
        Value::Array(items) => vec![json!([]), [items, &[json!(1)][..]].concat().into()],
        Value::Object(_) => vec![json!({}), json!([0])],
    };
    values.push(Value::Null);
    values
}
