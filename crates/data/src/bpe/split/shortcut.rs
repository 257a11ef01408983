//! Runs the commonest normalizers and pre-tokenizers without tracking where each byte came from.

use std::borrow::Cow;

use serde_json::Value;

use super::gpt2;
use crate::bpe::blueprint::stages;

pub(super) struct Shortcut {
    edits: Vec<Edit>,
    splits_as_gpt2: bool,
}

enum Edit {
    Replace(String, String),
    Prepend(String),
    PrependUnlessThere(String),
}

impl Shortcut {
    /// `None` unless every stage is one of those known here. All their fields must be spelled out.
    pub(super) fn of(normalizer: &Value, pre_tokenizer: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let mut edits = Vec::new();
        for stage in stages(normalizer) {
            edits.push(match stage["type"].as_str()? {
                "Prepend" => Edit::Prepend(text(&stage["prepend"])?),
                "Replace" => {
                    let pattern = text(&stage["pattern"]["String"]).filter(|it| !it.is_empty())?;
                    Edit::Replace(pattern, text(&stage["content"])?)
                }
                _ => return None,
            });
        }
        let splits_as_gpt2 = match stages(pre_tokenizer)[..] {
            [] => false,
            [stage] if stage["type"] == "ByteLevel" && stage["use_regex"] == true => {
                if stage["add_prefix_space"] == true {
                    edits.push(Edit::PrependUnlessThere(" ".into()));
                }
                true
            }
            [stage] if stage["type"] == "Metaspace" && stage["split"] == false => {
                edits.push(Edit::Replace(" ".into(), text(&stage["replacement"])?));
                if stage["prepend_scheme"] != "never" {
                    edits.push(Edit::PrependUnlessThere(text(&stage["replacement"])?));
                }
                false
            }
            _ => return None,
        };
        Some(Self { edits, splits_as_gpt2 })
    }

    pub(super) fn pre_tokenize(&self, text: &str, sink: &mut impl FnMut(&str)) {
        let text = self.edits.iter().fold(Cow::from(text), |text, edit| match edit {
            _ if text.is_empty() => text,
            Edit::Replace(from, to) if text.contains(from) => text.replace(from, to).into(),
            Edit::Prepend(prefix) => format!("{prefix}{text}").into(),
            Edit::PrependUnlessThere(prefix) if !text.starts_with(prefix) => {
                format!("{prefix}{text}").into()
            }
            _ => text,
        });
        if self.splits_as_gpt2 {
            gpt2::words(&text, sink);
        } else if !text.is_empty() {
            sink(&text);
        }
    }
}
