use std::path::{Path, PathBuf};

use emberloom_core::Result;

/// Where the tokenizer is on disk, once it has been fetched if need be.
pub(crate) fn locate(path_or_id: &Path) -> Result<PathBuf> {
    cfg_select! {
        feature = "hub" => { crate::hub::Hub::from_env().resolve_model(path_or_id, &super::files::FILES) }
        _ => { Ok(path_or_id.to_owned()) }
    }
}
