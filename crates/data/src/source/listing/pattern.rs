//! Expands patterns such as `data/**/*.jsonl`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use emberloom_core::{Error, Result};
use glob::MatchOptions;

/// What `path` matches, sorted by name. A path that exists stands for itself.
pub(super) fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let pattern = path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists());
    let Some(pattern) = pattern else { return Ok(vec![path.to_owned()]) };
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let matches = glob::glob_with(pattern, options)
        .map_err(|error| Error::setting("the pattern", pattern, error.msg))?;
    let mut paths = matches
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| Error::io("list", path, std::io::Error::other(error)))?;
    if paths.is_empty() {
        return Err(Error::setting("the pattern", pattern, "no file matches it"));
    }
    // `**/*` matches a folder and also what is in it, which must not be read twice.
    let matched: HashSet<PathBuf> = paths.iter().cloned().collect();
    paths.retain(|path| !path.ancestors().skip(1).any(|folder| matched.contains(folder)));
    paths.sort();
    super::splits::report_mixed(path, &paths);
    Ok(paths)
}
