//! Tells data from the files that describe it, or the code beside it.

use std::path::Path;

use super::words;
use crate::source::input::extension;

/// The names of notes of any type, with spaces between them.
const STEMS: &str = "dataset_info dataset_infos licence license readme";
/// The words that mark a text file as a note wherever they are in its name.
const PROSE_WORDS: &str = "changelog cmakelists copying licence licences license licenses md5sums \
    readme requirements sha256sums";
/// The whole names of other such text files.
const PROSE_STEMS: &str = "authors citation constraints contributors copyright notice robots";
/// The names of `.json` files that hold settings or totals.
const JSON_STEMS: &str = "composer config croissant datapackage dataset-metadata dataset_dict \
    info jsconfig manifest meta metadata package package-lock state statistics stats tsconfig";

/// Whether a file is about the data or the code beside it.
pub(crate) fn is_note(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let stem = name.split('.').next().unwrap_or_default();
    let among = |names: &str, name: &str| names.split(' ').any(|known| known == name);
    among(STEMS, stem)
        || match extension(path).as_str() {
            "" | "txt" | "text" | "md" | "rst" => {
                among(PROSE_STEMS, stem)
                    || among(PROSE_WORDS, stem)
                    || words(&name).any(|word| among(PROSE_WORDS, word))
            }
            "json" => among(JSON_STEMS, stem),
            _ => false,
        }
}
