//! The Hub source, against a local server that pages, redirects and fails as the Hub does.
#![cfg(feature = "hub")]

mod cache;
mod failures;
mod models;
mod process;
mod server;
mod splits;
#[path = "../support/warnings.rs"]
mod warnings;

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;

use emberloom_core::Result;

const ID: &str = "acme/thing";
const SHARD: &str = "data/train-00000-of-00001.parquet";

#[track_caller]
fn contents(paths: Result<Vec<PathBuf>>) -> Vec<String> {
    paths.unwrap().iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

#[track_caller]
fn refused(result: Result<impl Debug>, expected: &str) -> String {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
    message
}
