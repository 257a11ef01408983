//! Finds the tokens that a post-processor adds.

use serde_json::Value;

/// Calls `sink` on each token that `processor` names, and on the id that it has there.
pub(super) fn visit(processor: &mut Value, sink: &mut dyn FnMut(&str, &mut Value)) {
    for (key, value) in processor.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("processors", Value::Array(all)) => all.iter_mut().for_each(|it| visit(it, sink)),
            // BERT's and RoBERTa's.
            ("cls" | "sep", Value::Array(pair)) => {
                if let [Value::String(token), id] = &mut pair[..] {
                    sink(token, id);
                }
            }
            // A template's.
            ("special_tokens", Value::Object(groups)) => {
                for group in groups.values_mut() {
                    let tokens = group["tokens"].as_array().cloned().unwrap_or_default();
                    let ids =
                        group.get_mut("ids").and_then(Value::as_array_mut).into_iter().flatten();
                    tokens
                        .iter()
                        .filter_map(Value::as_str)
                        .zip(ids)
                        .for_each(|(it, id)| sink(it, id));
                }
            }
            _ => {}
        }
    }
}
