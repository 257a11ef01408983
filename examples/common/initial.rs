//! The model that `--init` names.

use std::path::Path;

use emberloom::burn::tensor::Device;
use emberloom::{Error, LanguageModel, Pretrained, Result};

/// Loads it, unless the run's export in `out` would replace it. A resume needs it again.
pub(crate) fn load(init: &Path, out: &Path, device: &Device) -> Result<Pretrained> {
    if init.canonicalize().is_ok_and(|init| out.join("model").canonicalize().ok() == Some(init)) {
        let problem = "the run's export would replace it; choose another --out";
        return Err(Error::setting("--init", init.display(), problem));
    }
    Pretrained::load(init, device)
}

/// `--max-length`, or else as much of `default` as the model can read.
pub(crate) fn max_length(
    flag: Option<usize>,
    default: usize,
    model: &impl LanguageModel,
) -> Result<usize> {
    let most = model.max_length();
    match flag {
        Some(length) if length > most => Err(Error::setting(
            "--max-length",
            length,
            format!("the model reads at most {most} tokens"),
        )),
        _ => Ok(flag.unwrap_or(default.min(most))),
    }
}
