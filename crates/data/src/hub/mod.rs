//! Data sets, models and tokenizers from the Hugging Face Hub.
//!
//! ```no_run
//! # use emberloom_data::hub::{Hub, HubId};
//! let hub = Hub::from_env();
//! let train = hub.dataset_files("roneneldan/TinyStories")?;
//! let valid = hub.dataset_files(HubId::new("roneneldan/TinyStories").split("validation"))?;
//! let folder = hub.model_files("HuggingFaceTB/SmolLM2-135M", &["tokenizer.json"])?;
//! # Ok::<(), emberloom_core::Error>(())
//! ```

mod cache;
mod card;
mod client;
mod download;
mod environment;
mod id;
mod listing;
mod model;
mod repository;

mod split;
mod url;

use std::fmt;
use std::path::{Path, PathBuf};

use emberloom_core::{Error, Result};

use self::environment::Token;
pub use self::id::HubId;
use self::id::Kind;
use self::repository::Repository;
use crate::model_folder;
use crate::source::corpus;

/// Downloads from the Hub into a cache that Hugging Face's own libraries can share.
///
/// A file is downloaded once, and appears in the cache only when it is whole and checked.
#[derive(Clone)]
pub struct Hub {
    endpoint: String,
    token: Token,
    cache_folder: PathBuf,
    offline: bool,
    retries: u32,
}

impl Hub {
    /// The Hub at huggingface.co, with no token, whatever the environment says.
    pub fn new(cache_folder: impl Into<PathBuf>) -> Self {
        Self {
            endpoint: "https://huggingface.co".to_owned(),
            token: Token::None,
            cache_folder: cache_folder.into(),
            offline: false,
            retries: 6,
        }
    }

    /// The Hub that Hugging Face's libraries would use.
    ///
    /// It follows `HF_ENDPOINT`, `HF_TOKEN` or else the token file, `HF_HUB_CACHE` or else
    /// `HF_HOME`, and `HF_HUB_OFFLINE`.
    pub fn from_env() -> Self {
        environment::hub(|name| std::env::var_os(name), std::env::home_dir())
    }

    /// Sets the server, such as a mirror. The token goes to its scheme, host and port alone.
    #[must_use]
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: url.into(), ..self }
    }

    /// Sets the access token, for private and gated repositories. An empty one sends none.
    #[must_use]
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Token::Given(token.into()), ..self }
    }

    /// Sets the folder that holds one folder for each repository.
    #[must_use]
    pub fn cache_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_folder: folder.into(), ..self }
    }

    /// Sets whether to use the cache alone, and make no request.
    #[must_use]
    pub fn offline(self, offline: bool) -> Self {
        Self { offline, ..self }
    }

    /// Sets how often in a row to repeat a request whose failure may pass. The default is 6.
    #[must_use]
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// The data files of one split of a data set, which is `train` unless `id` names another.
    ///
    /// Only those files are downloaded. They come in the order of their names, within each of the
    /// patterns that the data set's card gives.
    pub fn dataset_files(&self, id: impl Into<HubId>) -> Result<Vec<PathBuf>> {
        let id = id.into();
        Repository::open(self, Kind::Dataset, &id)
            .and_then(|repository| repository.split_files())
            .map_err(|error| error.context(format_args!("the Hub data set {id}")))
    }

    /// A folder that holds each of `names` that the model has, all from one commit.
    ///
    /// A name that the model lacks is passed over, so optional files can be asked for. It is an
    /// error if it lacks them all.
    pub fn model_files(&self, id: impl Into<HubId>, names: &[impl AsRef<str>]) -> Result<PathBuf> {
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        self.fetch_model(&id.into(), |repository| repository.folder_with(&names))
    }

    /// The files that a user means by `spec`, which is a path, a glob or a data set's id.
    ///
    /// It is taken for an id only if it has the form `owner/name` (see [`HubId`]), does not end as
    /// a data file's name does, and is not on disk. A warning then says so, and so does any error.
    /// Anything else is given back as it is.
    pub fn resolve(&self, spec: &Path) -> Result<Vec<PathBuf>> {
        fetch_if_id(spec, "data set", |id| self.dataset_files(id))
            .unwrap_or_else(|| Ok(vec![spec.to_owned()]))
    }

    /// The folder that a user means by `spec`, which is a path or a model's id, told apart as in
    /// [`resolve`](Self::resolve). Of a model on the Hub, it holds those of `names` that exist.
    pub(crate) fn resolve_model(&self, spec: &Path, names: &[impl AsRef<str>]) -> Result<PathBuf> {
        fetch_if_id(spec, "model", |id| self.model_files(id, names))
            .unwrap_or_else(|| Ok(spec.to_owned()))
    }

    /// [`locate_model`](crate::locate_model) on this Hub.
    #[doc(hidden)]
    pub fn locate_model(&self, spec: &Path) -> Result<PathBuf> {
        fetch_if_id(spec, "model", |id| self.fetch_model(&id, model::fetch))
            .unwrap_or_else(|| model_folder::on_disk(spec))
    }

    fn fetch_model(
        &self,
        id: &HubId,
        fetch: impl FnOnce(&Repository<'_>) -> Result<PathBuf>,
    ) -> Result<PathBuf> {
        Repository::open(self, Kind::Model, id)
            .and_then(|repository| fetch(&repository))
            .map_err(|error| error.context(format_args!("the Hub model {id}")))
    }
}

/// `None` if `spec` is a path.
fn fetch_if_id<T>(
    spec: &Path,
    kind: &str,
    fetch: impl FnOnce(HubId) -> Result<T>,
) -> Option<Result<T>> {
    let id =
        spec.to_str().map(HubId::from).filter(|id| id.is_unlike_a_path() && is_absent(spec))?;
    let spec = spec.display();
    tracing::warn!("there is no path {spec}, so it is taken for a {kind} on the Hub");
    Some(fetch(id).map_err(|error| {
        Error::new(error.kind(), format_args!("{error}; no path {spec} exists either"))
    }))
}

/// A broken link and a path that may not be read are on disk: their reader reports them. So is the
/// prefix of a Megatron corpus.
fn is_absent(path: &Path) -> bool {
    use std::io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    let error = path.symlink_metadata().err();
    error.is_some_and(|error| matches!(error.kind(), NotFound | NotADirectory | InvalidFilename))
        && corpus::index_of(path).is_none()
}

/// Leaves out the token.
impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("endpoint", &self.endpoint)
            .field("cache_folder", &self.cache_folder)
            .field("offline", &self.offline)
            .field("retries", &self.retries)
            .finish_non_exhaustive()
    }
}
