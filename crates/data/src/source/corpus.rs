//! Finds Megatron corpora, and reads their sequences as records.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use emberloom_core::{Dataset, Result};

use super::Skipped;
use super::selection::Sink;
use crate::Record;
use crate::megatron::IndexedDataset;

pub(crate) const INDEX: &str = "idx";
pub(crate) const TOKENS: &str = "bin";
pub(super) const SIGNATURE: &[u8] = b"MMIDIDX";

/// The `.idx` file of the corpus whose prefix, `.bin` file or `.idx` file is `path`.
pub(crate) fn index_of(path: &Path) -> Option<PathBuf> {
    let index = if !path.exists() {
        path.with_added_extension(INDEX)
    } else if path.extension().is_some_and(|end| end == INDEX || end == TOKENS) {
        path.with_extension(INDEX)
    } else {
        return None;
    };
    // Other programs write `.idx` files too, such as the offsets of lines in `a.jsonl.idx`.
    Some(index).filter(|index| index.is_file() && (tokens_of(index).is_file() || is_signed(index)))
}

/// The `.bin` file that goes with `index`.
pub(super) fn tokens_of(index: &Path) -> PathBuf {
    index.with_extension(TOKENS)
}

fn is_signed(index: &Path) -> bool {
    let mut head = [0; SIGNATURE.len()];
    File::open(index).and_then(|mut file| file.read_exact(&mut head)).is_ok() && head == SIGNATURE
}

pub(super) fn read(index: &Path, sink: &mut Sink<'_>, skipped: &mut Skipped) -> Result<()> {
    let corpus = IndexedDataset::open(index)?;
    if corpus.is_empty() {
        skipped.count("empty files");
    }
    for number in 0..corpus.len() {
        let sample = corpus.get(number)?;
        match sample.len() {
            0 => skipped.count("empty pieces"),
            // The first token is never a target.
            1 => skipped.count("pieces with nothing to learn"),
            _ => sink(Record::Tokens(sample)).map_err(|error| {
                error.context(format_args!("{}, sequence {number}", tokens_of(index).display()))
            })?,
        }
    }
    Ok(())
}
