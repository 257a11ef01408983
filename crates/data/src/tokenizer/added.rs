//! Makes a token special in the text of a `tokenizer.json`.

use emberloom_core::{Error, Result};
use serde_json::{Map, Value, json};

/// `json` with `token` among its added tokens, as a special one. All else in it stays.
pub(super) fn with_special(json: &str, token: &str, id: u32) -> Result<String> {
    let mut file: Map<String, Value> = serde_json::from_str(json).map_err(Error::data)?;
    let added = file.entry("added_tokens").or_insert_with(|| json!([])).as_array_mut();
    let added = added.ok_or_else(|| Error::data("the tokenizer's added_tokens is not a list"))?;
    match added.iter_mut().find(|entry| entry["content"] == token) {
        Some(entry) if entry["special"] == true => return Ok(json.to_owned()),
        Some(entry) => entry["special"] = true.into(),
        None => added.push(json!({
            "id": id,
            "content": token,
            "single_word": false,
            "lstrip": false,
            "rstrip": false,
            "normalized": false,
            "special": true,
        })),
    }
    Ok(Value::Object(file).to_string())
}
