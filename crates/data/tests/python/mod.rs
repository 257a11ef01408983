//! Runs the scripts in this folder.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde::de::DeserializeOwned;
use serde_json::Value;

/// A path from the environment, for the tests that are ignored because they need it.
pub(crate) fn required(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

/// What `script` prints for `request`.
pub(crate) fn ask<T: DeserializeOwned>(script: &str, request: &Value) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, request.to_string()).unwrap();
    let script = std::path::absolute("tests/python").unwrap().join(script);
    let output = Command::new(required("EMBERLOOM_PYTHON")).arg(script).arg(file.path()).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
