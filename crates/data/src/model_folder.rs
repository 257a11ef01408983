//! Finds a model's files on disk, once they have been fetched if need be.

use std::io;
use std::path::{Path, PathBuf};

use emberloom_core::{Error, ErrorKind, Result};

/// The folder that `path_or_id` is, or that holds the files of the Hub's model of that id.
///
/// Of such a model it fetches the configs, the tokenizer and the safetensors weights, all from one
/// commit. That needs the feature `hub`.
#[doc(hidden)]
pub fn locate_model(path_or_id: &Path) -> Result<PathBuf> {
    cfg_select! {
        feature = "hub" => { crate::hub::Hub::from_env().locate_model(path_or_id) }
        _ => { on_disk(path_or_id) }
    }
}

/// `path`, if it is a folder.
pub(crate) fn on_disk(path: &Path) -> Result<PathBuf> {
    let advice = cfg_select! {
        feature = "hub" => { "give a model's folder, or its id on the Hub as `owner/name`" }
        _ => { "give a model's folder; an id on the Hub needs the feature `hub`" }
    };
    match path.metadata() {
        Ok(found) if found.is_dir() => Ok(path.to_owned()),
        Ok(_) => {
            let problem = "that is a file; give the folder that holds config.json and the weights";
            Err(Error::setting("the model", path.display(), problem))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let message = format!("there is no folder {}; {advice}", path.display());
            Err(Error::new(ErrorKind::Io, message))
        }
        Err(error) => Err(Error::io("read", path, error)),
    }
}
