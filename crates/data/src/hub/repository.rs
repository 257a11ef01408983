//! One revision of a repository, from the Hub where it can be asked and else from the cache.

use std::path::PathBuf;

use emberloom_core::{Error, ErrorKind, Result};

use super::cache::Cache;
use super::client::{Client, Failure};
use super::download::download;
use super::id::{HubId, Kind, stays_inside};
use super::listing::{Head, Listing, RemoteFile, is_hash};
use super::url::Segment;
use super::{Hub, split};

pub(super) struct Repository<'a> {
    id: &'a HubId,
    kind: Kind,
    cache: Cache,
    /// `None` in offline mode.
    client: Option<Client>,
    commit: Option<String>,
    /// `None` if the Hub was not asked, and the cache is empty or was filled by another program.
    listing: Option<Listing>,
}

impl<'a> Repository<'a> {
    pub(super) fn open(hub: &Hub, kind: Kind, id: &'a HubId) -> Result<Self> {
        id.check(kind)?;
        let cache = Cache::new(&hub.cache_folder, kind, &id.name);
        let commit = cache.commit(id.revision_or_main());
        let listing = commit.as_ref().and_then(|commit| cache.listing(commit));
        let client = (!hub.offline).then(|| Client::new(hub)).transpose()?;
        let mut repository = Self { id, kind, cache, client, commit, listing };
        repository.refresh()?;
        Ok(repository)
    }

    /// Moves to the commit that the revision names now.
    fn refresh(&mut self) -> Result<()> {
        let Some(client) = &self.client else { return Ok(()) };
        let (name, revision) = (&self.id.name, self.id.revision_or_main());
        if is_hash(revision) && self.listing.is_some() {
            return Ok(());
        }
        let api = format!("api/{}/{name}", self.kind.plural());
        // With a copy at hand, a machine without a network should not sit through the retries.
        let cached = self.listing.is_some()
            || self.kind == Kind::Model
                && self.commit.as_ref().is_some_and(|commit| self.cache.snapshot(commit).is_dir());
        let asker = if cached { &client.impatient() } else { client };
        let head = match Head::fetch(asker, &api, revision) {
            Err(Failure::Transient(error, _)) if cached => {
                tracing::warn!("{error}; using the cached {name}, which may be out of date");
                return Ok(());
            }
            head => head?,
        };
        let commit = head.sha.clone();
        let listing = self.cache.listing(&commit).map_or_else(|| head.list(client, &api), Ok)?;
        (self.commit, self.listing) = (Some(commit), Some(listing));
        Ok(())
    }

    /// The files of the split that the id names.
    pub(super) fn split_files(&self) -> Result<Vec<PathBuf>> {
        let listing = self.listing.as_ref().ok_or_else(|| self.not_cached())?;
        let files = split::select(listing, self.id.config.as_deref(), self.id.split.as_deref())?;
        self.fetch(listing, &files)
    }

    /// The snapshot's folder, with those of `names` that the repository has.
    pub(super) fn folder_with(&self, names: &[&str]) -> Result<PathBuf> {
        if let Some(name) = names.iter().find(|name| !stays_inside(name)) {
            let problem = "it must be a path inside the repository";
            return Err(Error::setting("a file's name", format_args!("{name:?}"), problem));
        }
        let Some(listing) = &self.listing else { return self.unlisted_folder_with(names) };
        let files: Vec<&RemoteFile> =
            listing.files.iter().filter(|file| names.contains(&file.path.as_str())).collect();
        if files.is_empty() {
            return Err(Error::data(format!("it has none of the files {names:?}")));
        }
        self.fetch(listing, &files)?;
        Ok(self.cache.snapshot(&listing.commit))
    }

    /// Whether the commit has the file, as far as is known without a listing.
    pub(super) fn has(&self, name: &str) -> bool {
        match &self.listing {
            Some(listing) => listing.file(name).is_some(),
            None => self.unlisted_file(name).is_some(),
        }
    }

    /// One file that tells which others to fetch. The revision stays at its commit in the cache.
    pub(super) fn file(&self, name: &str) -> Result<PathBuf> {
        let Some(listing) = &self.listing else {
            return self.unlisted_file(name).ok_or_else(|| self.lacks(name));
        };
        self.fetch_one(&listing.commit, listing.file(name).ok_or_else(|| self.lacks(name))?)
    }

    /// The error for a file that it does not [have](Self::has).
    pub(super) fn lacks(&self, name: &str) -> Error {
        match self.listing {
            Some(_) => Error::data(format!("it has no {name}")),
            None => self.not_cached().context(name),
        }
    }

    fn unlisted_file(&self, name: &str) -> Option<PathBuf> {
        Some(self.cache.snapshot(self.commit.as_ref()?).join(name)).filter(|path| path.is_file())
    }

    /// A snapshot that another program left.
    fn unlisted_folder_with(&self, names: &[&str]) -> Result<PathBuf> {
        let commit = self.commit.as_ref().ok_or_else(|| self.not_cached())?;
        let folder = self.cache.snapshot(commit);
        let (found, mut missing): (Vec<&str>, Vec<&str>) =
            names.iter().partition(|name| folder.join(name).is_file());
        if found.is_empty() {
            return Err(self.not_cached());
        }
        missing.retain(|name| !self.cache.is_known_absent(commit, name));
        if !missing.is_empty() {
            tracing::warn!("{} may have {missing:?} too, but they are not cached", self.id);
        }
        Ok(folder)
    }

    fn fetch(&self, listing: &Listing, files: &[&RemoteFile]) -> Result<Vec<PathBuf>> {
        let commit = &listing.commit;
        let paths = files.iter().map(|file| self.fetch_one(commit, file)).collect::<Result<_>>()?;
        // Last, so that an update that fails leaves the earlier commit in use offline.
        if self.client.is_some() {
            self.cache.set_listing(listing)?;
            self.cache.set_commit(self.id.revision_or_main(), commit)?;
        }
        Ok(paths)
    }

    fn fetch_one(&self, commit: &str, file: &RemoteFile) -> Result<PathBuf> {
        let cached = self.cache.file(commit, file, |sink| {
            let client = self.client.as_ref().ok_or_else(|| self.not_cached())?;
            tracing::info!("downloading {} of {} ({} bytes)", file.path, self.id, file.size);
            download(client, &client.url(&self.address(commit, file))?, file, sink)
        });
        cached.map_err(|error| error.context(&file.path))
    }

    fn address(&self, commit: &str, file: &RemoteFile) -> String {
        let prefix = if self.kind == Kind::Dataset { "datasets/" } else { "" };
        let path: Vec<_> = file.path.split('/').map(|part| Segment(part).to_string()).collect();
        format!("{prefix}{}/resolve/{commit}/{}", self.id.name, path.join("/"))
    }

    fn not_cached(&self) -> Error {
        let reason = match self.client {
            Some(_) => "the Hub cannot be reached",
            None => "offline mode is on; unset HF_HUB_OFFLINE to download it",
        };
        let folder = self.cache.folder().display();
        Error::new(ErrorKind::Io, format_args!("it is not cached in {folder}, and {reason}"))
    }
}
