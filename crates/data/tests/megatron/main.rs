//! Megatron-LM's corpora, per-rank batches and samples, through the public API.

mod indexed;
mod rank_view;
mod varlen;

use std::fs;
use std::path::PathBuf;

use emberloom_core::{Dataset, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

#[track_caller]
fn assert_fails<T>(result: Result<T>, phrase: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(phrase), "{message}");
}

fn items<D: Dataset>(dataset: &D) -> Vec<D::Item> {
    assert!(dataset.get(dataset.len()).is_err());
    (0..dataset.len()).map(|index| dataset.get(index).unwrap()).collect()
}

fn golden(file: &str) -> PathBuf {
    let folder = std::env::var_os("EMBERLOOM_TEST_DATA").expect("EMBERLOOM_TEST_DATA is not set");
    PathBuf::from(folder).join("golden").join(file)
}

fn cases(file: &str, section: &str) -> Vec<Value> {
    let file: Value = serde_json::from_slice(&fs::read(golden(file)).unwrap()).unwrap();
    let cases: Vec<Value> = field(&file, section);
    assert!(!cases.is_empty());
    cases
}

fn field<T: DeserializeOwned>(case: &Value, name: &str) -> T {
    T::deserialize(&case[name]).unwrap()
}
