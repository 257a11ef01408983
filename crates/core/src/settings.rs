use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Named values that describe a part of a run, such as a model's shape.
///
/// They are written to `run.json`, and compared when a run resumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Settings(BTreeMap<String, Value>);

impl Settings {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value. One that JSON cannot hold is recorded as the reason why.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        let value = serde_json::to_value(value).unwrap_or_else(|error| error.to_string().into());
        self.0.insert(name.to_owned(), value);
        self
    }

    /// One phrase for each value that differs, such as `model.heads was 4 and is now 8`.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let object = |settings: &Self| Value::Object(settings.0.clone().into_iter().collect());
        let mut changes = Vec::new();
        compare("", Some(&object(earlier)), Some(&object(self)), &mut changes);
        changes
    }
}

fn compare(path: &str, before: Option<&Value>, after: Option<&Value>, changes: &mut Vec<String>) {
    match (before, after) {
        (Some(Value::Object(before)), Some(Value::Object(after))) => {
            for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                compare(&path, before.get(key), after.get(key), changes);
            }
        }
        // So that an optional setting can be added without refusing older runs.
        _ if before.unwrap_or(&Value::Null) == after.unwrap_or(&Value::Null) => {}
        _ => {
            let show = |value: Option<&Value>| match value {
                None | Some(Value::Null) => "unset".to_owned(),
                Some(value) => value.to_string(),
            };
            changes.push(format!("{path} was {} and is now {}", show(before), show(after)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_are_named_by_their_path() {
        let model = |heads| Settings::new().with("heads", heads).with("width", 64);
        let before = Settings::new().with("model", model(4)).with("seed", 1);
        let after = Settings::new().with("model", model(8)).with("lr", 0.5);
        let expected = [
            "lr was unset and is now 0.5",
            "model.heads was 4 and is now 8",
            "seed was 1 and is now unset",
        ];
        assert_eq!(after.changes_since(&before), expected);
        assert!(after.clone().with("new", None::<u8>).changes_since(&after).is_empty());
    }
}
