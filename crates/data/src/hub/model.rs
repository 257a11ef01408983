//! Which files of a repository make a model.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use emberloom_core::{Error, Result};
use serde::Deserialize;

use super::id::stays_inside;
use super::repository::Repository;
use crate::tokenizer::FILES as TOKENIZER_FILES;

const CONFIG: &str = "config.json";
const GENERATION_CONFIG: &str = "generation_config.json";
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const PICKLES: [&str; 2] = ["pytorch_model.bin", "pytorch_model.bin.index.json"];

/// The folder with the model's configs, tokenizer and weights.
pub(super) fn fetch(repository: &Repository<'_>) -> Result<PathBuf> {
    let is_sharded = !repository.has(WEIGHTS);
    if is_sharded && !repository.has(INDEX) {
        return Err(no_weights(repository));
    }
    // First, so that no weights are downloaded that could not be loaded.
    repository.file(CONFIG)?;
    let weights = if is_sharded {
        shards(&repository.file(INDEX)?).map_err(|error| error.context(INDEX))?
    } else {
        BTreeSet::from([WEIGHTS.to_owned()])
    };
    if let Some(name) = weights.iter().find(|name| !repository.has(name)) {
        return Err(repository.lacks(name));
    }
    let names = [CONFIG, GENERATION_CONFIG].into_iter().chain(TOKENIZER_FILES);
    repository.folder_with(&Vec::from_iter(names.chain(weights.iter().map(String::as_str))))
}

fn no_weights(repository: &Repository<'_>) -> Error {
    match PICKLES.into_iter().find(|name| repository.has(name)) {
        Some(name) => Error::data(format!(
            "its weights are in PyTorch's own format ({name}), but only safetensors can be read; \
             load it in Transformers, and give the folder that `save_pretrained` writes"
        )),
        None => repository.lacks(&format!("{WEIGHTS} or {INDEX}")),
    }
}

/// The files that an index names.
fn shards(index: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }

    let bytes = fs::read(index).map_err(|error| Error::io("read", index, error))?;
    let Index { weight_map } = serde_json::from_slice(&bytes).map_err(Error::data)?;
    let shards = BTreeSet::from_iter(weight_map.into_values());
    match shards.iter().find(|name| !stays_inside(name)) {
        Some(name) => Err(Error::data(format!("the shard {name:?} is outside the model's folder"))),
        None if shards.is_empty() => Err(Error::data("it names no shard")),
        None => Ok(shards),
    }
}
