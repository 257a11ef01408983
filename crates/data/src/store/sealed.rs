//! A cache's small files: a line with a checksum, and then the JSON that it covers.

use std::fs;
use std::path::Path;

use emberloom_core::{Error, Fingerprint, Result, durable};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// `None` if the file is missing or damaged.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let text = fs::read_to_string(path).ok()?;
    let (checksum, json) = text.split_once('\n')?;
    (checksum == Fingerprint::of(json).to_string()).then(|| serde_json::from_str(json).ok())?
}

pub(crate) fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(value).map_err(Error::other)?;
    durable::replace(path, format!("{}\n{json}", Fingerprint::of(&json)))
}
