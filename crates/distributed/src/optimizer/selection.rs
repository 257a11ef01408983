//! Selects parameters by texts that their names contain. Each falls to the first text that fits.

use emberloom_core::{Error, Result};

use super::Parameter;

/// The place among `texts` of the one that `parameter` falls to.
pub(super) fn position<'a>(
    mut texts: impl Iterator<Item = &'a str>,
    parameter: &Parameter,
) -> Option<usize> {
    texts.position(|text| parameter.name.contains(text))
}

/// Refuses a text that none of the `candidates` falls to. `kind` says what those are.
pub(super) fn require_each_used<'a>(
    setting: &str,
    texts: impl Iterator<Item = &'a str> + Clone,
    kind: &str,
    candidates: &[Parameter],
) -> Result<()> {
    for (index, text) in texts.clone().enumerate() {
        if !candidates.iter().any(|it| position(texts.clone(), it) == Some(index)) {
            let example = candidates.last().map(|it| format!("; their names are like {}", it.name));
            let problem = format!("no {kind} falls to it{}", example.unwrap_or_default());
            return Err(Error::setting(setting, format!("{text:?}"), problem));
        }
    }
    Ok(())
}
