use std::path::{Path, PathBuf};

use emberloom_core::Result;

use super::HfTokenizer;

impl HfTokenizer {
    /// Like [`load`](Self::load), but what is not on disk and has the form `owner/name` is fetched
    /// from the Hugging Face Hub, with a warning that says so. That needs the feature `hub`.
    pub fn from_pretrained(path_or_id: impl AsRef<Path>) -> Result<Self> {
        Self::load(locate(path_or_id.as_ref())?)
    }
}

/// Where the tokenizer is on disk, once it has been fetched if need be.
pub(crate) fn locate(path_or_id: &Path) -> Result<PathBuf> {
    cfg_select! {
        feature = "hub" => { crate::hub::Hub::from_env().resolve_model(path_or_id, &super::files::FILES) }
        _ => { Ok(path_or_id.to_owned()) }
    }
}
