//! Reads files as users have them.

mod arrow_batches;
mod columnar;
mod corpus;
mod doubts;
mod folders;
mod humaneval;
mod large;
mod molecules;
mod real_data;
mod schemas;
mod spool;
mod text;
mod tokens;
#[path = "../support/warnings.rs"]
mod warnings;

use std::fs;
use std::path::Path;

use emberloom_core::Result;
use emberloom_data::{DataFiles, Record, RecordSource, TextSource};
use tempfile::TempDir;

/// The texts, and what was skipped.
fn texts(source: &impl TextSource) -> Result<(Vec<String>, String)> {
    let mut texts = Vec::new();
    let skipped = source.read(&mut |text| {
        texts.push(text.to_owned());
        Ok(())
    })?;
    Ok((texts, skipped.to_string()))
}

fn records(source: &impl RecordSource) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    source.records(&mut |record| {
        records.push(record);
        Ok(())
    })?;
    Ok(records)
}

/// A folder with these files in it.
fn folder<C: AsRef<[u8]>>(files: &[(&str, C)]) -> TempDir {
    warnings::listen();
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn open(path: impl AsRef<Path>) -> DataFiles {
    DataFiles::open([path]).unwrap()
}

/// The texts of one file, and what was skipped.
fn read(
    name: &str,
    content: impl AsRef<[u8]>,
    column: Option<&str>,
) -> Result<(Vec<String>, String)> {
    let folder = folder(&[(name, content)]);
    texts(&open(folder.path().join(name)).column(column))
}

#[track_caller]
fn assert_read(result: Result<(Vec<String>, String)>, texts: &[&str], skipped: &str) {
    let (found, counts) = result.unwrap();
    assert_eq!(found, texts);
    assert_eq!(counts, skipped);
}

#[track_caller]
fn assert_error<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
