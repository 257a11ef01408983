//! Every reader is fed cut and corrupted files.

mod arrow;
mod batches;
#[path = "../chat_support/bytes.rs"]
#[expect(dead_code)]
mod byte_tokenizer;
mod harness;
mod harness_faults;
#[cfg(feature = "hub")]
mod hub;
mod parquet;
mod settings;
mod stores;
mod text;
mod tokenizer_files;
#[cfg(feature = "hub")]
#[path = "../support/warnings.rs"]
#[expect(dead_code)]
mod warnings;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use emberloom_core::{Dataset, Result};
use emberloom_data::{DataFiles, RecordSource, Skipped};
use flate2::write::GzEncoder;
use tempfile::TempDir;

use crate::harness::Trial;

fn write(folder: &TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

/// A trial of `file`, which `read` gets as its argument.
fn trial<T: 'static>(file: PathBuf, read: fn(&Path) -> Result<T>) -> Trial {
    Trial::new(file.clone(), move || read(&file))
}

/// Runs the trial of a file with this name and content.
#[track_caller]
fn survives<T: 'static>(name: &str, content: impl AsRef<[u8]>, read: fn(&Path) -> Result<T>) {
    let folder = TempDir::new().unwrap();
    trial(write(&folder, name, content), read).run();
}

/// The error for a file with this name and content, after `damage`.
#[track_caller]
fn refusal<T: 'static>(
    name: &str,
    content: impl AsRef<[u8]>,
    read: fn(&Path) -> Result<T>,
    damage: impl FnOnce(&mut Vec<u8>),
) -> String {
    let folder = TempDir::new().unwrap();
    trial(write(&folder, name, content), read).refusal(damage)
}

fn records(path: &Path) -> Result<Skipped> {
    DataFiles::open([path])?.records(&mut |_| Ok(()))
}

fn items(dataset: &impl Dataset) -> Result<()> {
    (0..dataset.len()).try_for_each(|index| {
        assert!(dataset.length(index).is_some());
        dataset.get(index).map(drop)
    })
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes.as_ref()).unwrap();
    gzip.finish().unwrap()
}

/// Puts `new` in place of the first `old`.
#[track_caller]
fn replace(bytes: &mut Vec<u8>, old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) {
    let old = old.as_ref();
    let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
    bytes.splice(at..at + old.len(), new.as_ref().iter().copied());
}
