//! Which of a data set's files make up a split: those that its card names, or else by their names.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use emberloom_core::{Error, Result};
use glob::{MatchOptions, Pattern};

use super::card::Config;
use super::listing::{Listing, RemoteFile};
use crate::source::input::extension;
use crate::source::listing::notes::is_note;
use crate::source::listing::splits::splits_named;

/// The best first.
const FORMATS: [&str; 9] =
    ["parquet", "arrow", "jsonl", "ndjson", "json", "csv", "tsv", "smi", "txt"];

/// A file, and its path below the config's folder.
type Candidate<'a> = (&'a str, &'a RemoteFile);

pub(super) fn select<'a>(
    listing: &'a Listing,
    config: Option<&str>,
    split: Option<&str>,
) -> Result<Vec<&'a RemoteFile>> {
    let (config, split) = (Config::choose(&listing.configs, config)?, split.unwrap_or("train"));
    let (prefix, patterns) = (config.prefix(), config.patterns());
    let is_in_card = |path: &str| patterns.iter().any(|&(_, glob)| glob == path);
    let candidates: Vec<Candidate> = (listing.files.iter().filter(|file| !is_hidden(&file.path)))
        .filter_map(|file| Some((file.path.strip_prefix(&prefix)?, file)))
        .filter(|(path, _)| !is_note(Path::new(path)) || is_in_card(path))
        .collect();
    let readable: Vec<Candidate> =
        candidates.iter().copied().filter(|(path, _)| format_of(path).is_some()).collect();
    if readable.is_empty() {
        let place = if prefix.is_empty() { String::new() } else { format!(" under {prefix}") };
        return Err(Error::data(format!(
            "it has no data files{place}, which would end in one of {FORMATS:?}, perhaps with .gz \
             or .zst; a loading script is never run"
        )));
    }
    match &patterns[..] {
        [] => by_names(&readable, split).map(in_one_format),
        patterns => by_patterns(&candidates, patterns, split),
    }
}

/// The rank in `FORMATS` of a file's extension, less that of its compression.
fn format_of(path: &str) -> Option<usize> {
    let extension = extension(Path::new(path));
    FORMATS.iter().position(|&format| format == extension)
}

fn is_hidden(path: &str) -> bool {
    path.split('/').any(|part| part.starts_with('.') || part.starts_with("__"))
}

fn by_patterns<'a>(
    candidates: &[Candidate<'a>],
    patterns: &[(&str, &str)],
    split: &str,
) -> Result<Vec<&'a RemoteFile>> {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let mut files = Vec::new();
    for (_, glob) in patterns.iter().filter(|(name, _)| *name == split) {
        let bad = |problem: &str| Error::data(format!("its card names {glob}, but {problem}"));
        let pattern = Pattern::new(glob).map_err(|cause| bad(cause.msg))?;
        let matches = candidates.iter().filter(|(path, _)| pattern.matches_with(path, options));
        let (readable, others): (Vec<_>, Vec<_>) =
            matches.map(|&(_, file)| file).partition(|file| format_of(&file.path).is_some());
        if readable.is_empty() {
            return Err(bad("no data file in a known format matches that"));
        }
        report_left_out(&others);
        files.extend(readable);
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.path.as_str()));
    if files.is_empty() {
        return Err(no_such_split(split, patterns.iter().map(|&(name, _)| name)));
    }
    Ok(files)
}

/// The first rule that gives any file a split decides for all, as in the `datasets` library.
fn by_names<'a>(candidates: &[Candidate<'a>], split: &str) -> Result<Vec<&'a RemoteFile>> {
    let rules: [fn(&str) -> Option<&str>; 4] = [
        shard_split,
        |path| keyword_split(path.rsplit_once('/')?.0),
        |path| keyword_split(path.rsplit('/').next()?),
        |_| Some("train"),
    ];
    let label = |rule: fn(&str) -> Option<&str>| -> Vec<(&str, &RemoteFile)> {
        candidates.iter().filter_map(|&(path, file)| Some((rule(path)?, file))).collect()
    };
    let labelled = rules.into_iter().map(label).find(|files| !files.is_empty()).unwrap_or_default();
    let files: Vec<_> =
        labelled.iter().filter(|(name, _)| *name == split).map(|&(_, file)| file).collect();
    if files.is_empty() {
        return Err(no_such_split(split, labelled.iter().map(|&(name, _)| name)));
    }
    let known: HashSet<&str> = labelled.iter().map(|(_, file)| file.path.as_str()).collect();
    let mut others = candidates.iter().filter(|(_, file)| !known.contains(file.path.as_str()));
    if let Some((path, _)) = others.next() {
        let count = 1 + others.count();
        tracing::warn!("left out {count} data files that belong to no split, such as {path}");
    }
    Ok(files)
}

/// The `name` of `data/name-00000-of-00002.parquet`.
fn shard_split(path: &str) -> Option<&str> {
    let (split, number) = path.strip_prefix("data/")?.split_once("-of-")?.0.rsplit_once('-')?;
    let numbered = number.len() == 5 && number.bytes().all(|byte| byte.is_ascii_digit());
    (numbered && !split.contains('/')).then_some(split)
}

/// The split of the last word of `text` that names one.
fn keyword_split(text: &str) -> Option<&'static str> {
    splits_named(text).pop()
}

/// Keeps the commonest format, since the others tend to be copies or notes.
fn in_one_format(mut files: Vec<&RemoteFile>) -> Vec<&RemoteFile> {
    let count = |format| files.iter().filter(|file| format_of(&file.path) == Some(format)).count();
    let best = (0..FORMATS.len()).min_by_key(|&format| Reverse(count(format)));
    let others: Vec<_> = files.extract_if(.., |file| format_of(&file.path) != best).collect();
    report_left_out(&others);
    files
}

fn report_left_out(files: &[&RemoteFile]) {
    if let Some(first) = files.first() {
        let (count, path) = (files.len(), &first.path);
        tracing::warn!("left out {count} of the split's files for their format, such as {path}");
    }
}

fn no_such_split<'a>(split: &str, splits: impl Iterator<Item = &'a str>) -> Error {
    let splits = Vec::from_iter(BTreeSet::from_iter(splits));
    let problem = format!("it must be one of {splits:?}, as in `owner/name:config:split`");
    Error::setting("the split", split, problem)
}
