use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use emberloom_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

/// Where a [`MockDataset`](super::MockDataset) gets its lengths and ids, in Megatron's JSON form.
///
/// | `mode` | Lengths | Ids | Keys |
/// |---|---|---|---|
/// | `distribution` | Lognormal | 1, 2, 3, ... | The lognormal's |
/// | `file` | From a CSV file | 1, 2, 3, ... | `path` |
/// | `verification` | Lognormal | From an indexed corpus | `data_path`, and the lognormal's |
///
/// The lognormal's keys are all optional: `type` (only `lognormal`), `min_seq_len`, `max_seq_len`,
/// `mean_seq_len` and `lognormal_sigma`. The default is `{"mode": "distribution"}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MockConfig(pub(super) Mode);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "lowercase", deny_unknown_fields)]
pub(super) enum Mode {
    Distribution(Drawn),
    File { path: PathBuf },
    Verification(Drawn),
}

/// The keys of the two modes that draw their lengths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Drawn {
    #[serde(rename = "type", default)]
    family: Family,
    pub(super) min_seq_len: Option<usize>,
    pub(super) max_seq_len: Option<usize>,
    pub(super) mean_seq_len: Option<f64>,
    pub(super) lognormal_sigma: Option<f64>,
    pub(super) data_path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Family {
    #[default]
    Lognormal,
}

impl Default for MockConfig {
    fn default() -> Self {
        Self(Mode::Distribution(Drawn::default()))
    }
}

/// Reads the file at this path if there is one, and else the text itself as JSON.
impl FromStr for MockConfig {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |json: &str| {
            serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|error| {
                Error::new(ErrorKind::InvalidSetting, format_args!("invalid mock config: {error}"))
            })
        };
        let path = Path::new(text);
        if path.exists() {
            let json = fs::read_to_string(path).map_err(|error| Error::io("read", path, error))?;
            parse(&json).map_err(|error| error.context(path.display()))
        } else if text.trim_start().starts_with('{') {
            parse(text)
        } else {
            let problem = "it is neither an existing file nor a JSON object";
            Err(Error::setting("the mock config", format_args!("{text:?}"), problem))
        }
    }
}
