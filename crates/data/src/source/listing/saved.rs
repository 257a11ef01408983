//! Lists the folders that Hugging Face's `save_to_disk` writes.

use std::fs;
use std::path::{Path, PathBuf};

use emberloom_core::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Skipped;

#[derive(Deserialize)]
struct DatasetDict {
    splits: Vec<String>,
}

#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    shards: Vec<Shard>,
}

#[derive(Deserialize)]
struct Shard {
    filename: String,
}

/// The Arrow files of the data set in `folder`, or `None` if it is another kind of folder.
///
/// Of several splits only `train` is read, so that test data is not trained on. The list comes from
/// `state.json`, since `map` leaves caches of other rows in the same folder.
pub(super) fn shards(folder: &Path, skipped: &mut Skipped) -> Result<Option<Vec<PathBuf>>> {
    let mut folder = folder.to_owned();
    let dictionary = folder.join("dataset_dict.json");
    if dictionary.is_file() {
        let DatasetDict { splits } = parse(&dictionary)?;
        let Some(split) = splits.iter().find(|&split| split == "train" || splits.len() == 1) else {
            let folder = folder.display();
            return Err(Error::data(format!(
                "{folder} has the splits {splits:?} and no \"train\"; give the folder of one"
            )));
        };
        splits.iter().skip(1).for_each(|_| skipped.count("splits other than train"));
        folder.push(split);
    } else if !["state.json", "dataset_info.json"].iter().all(|name| folder.join(name).is_file()) {
        return Ok(None);
    }
    let State { shards } = parse(&folder.join("state.json"))?;
    Ok(Some(shards.iter().map(|shard| folder.join(&shard.filename)).collect()))
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).map_err(|error| Error::io("read", path, error))?;
    serde_json::from_slice(&bytes).map_err(|error| Error::data(error).context(path.display()))
}
