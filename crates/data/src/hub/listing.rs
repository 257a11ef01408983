//! What a repository holds at one commit, as the Hub's API tells it.

use std::collections::HashSet;

use emberloom_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::{Client, Failure, header};
use super::id::stays_inside;
use super::url::{Segment, Url};

const LARGEST_PAGE: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Listing {
    pub(super) commit: String,
    /// The `configs` of a data set's card, or null.
    pub(super) configs: Value,
    /// In the order of their paths.
    pub(super) files: Vec<RemoteFile>,
}

impl Listing {
    pub(super) fn file(&self, path: &str) -> Option<&RemoteFile> {
        self.files.iter().find(|file| file.path == path)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct RemoteFile {
    pub(super) path: String,
    pub(super) size: u64,
    /// Git's id of the file.
    oid: String,
    lfs: Option<LargeFile>,
}

#[derive(Serialize, Deserialize)]
struct LargeFile {
    oid: String,
}

impl RemoteFile {
    /// The Hub knows it only for the files that it keeps outside Git, which are the large ones.
    pub(super) fn sha256(&self) -> Option<&str> {
        self.lfs.as_ref().map(|lfs| lfs.oid.as_str())
    }

    /// The name of its content in the cache.
    pub(super) fn blob(&self) -> &str {
        self.sha256().unwrap_or(&self.oid)
    }

    /// Its path and its id become paths on disk, so they must not lead out of the cache.
    pub(super) fn check(&self) -> Result<()> {
        if !stays_inside(&self.path) {
            return Err(Error::data(format!("it lists {:?}, which is not a safe path", self.path)));
        }
        if !is_hash(self.blob()) {
            let (path, blob) = (&self.path, self.blob());
            return Err(Error::data(format!(
                "it lists {path} with the id {blob:?}, which is not a hash; a gated repository \
                 hides ids until you accept its terms and set HF_TOKEN"
            )));
        }
        Ok(())
    }
}

/// The commit that a revision names now.
#[derive(Deserialize)]
pub(super) struct Head {
    pub(super) sha: String,
    #[serde(default, rename = "cardData")]
    card: Value,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Entry {
    File(RemoteFile),
    #[serde(other)]
    Other,
}

impl Head {
    /// Asks the repository whose API is at the path `api`.
    pub(super) fn fetch(client: &Client, api: &str, revision: &str) -> Result<Self, Failure> {
        let url = client.url(&format!("{api}/revision/{}", Segment(revision)))?;
        let (head, _): (Self, _) = page(client, &url)?;
        if !is_hash(&head.sha) {
            return Err(Error::data(format!("{url} gives {:?} for a commit", head.sha)).into());
        }
        Ok(head)
    }

    /// Lists the commit's files.
    pub(super) fn list(self, client: &Client, api: &str) -> Result<Listing> {
        let mut next = Some(client.url(&format!("{api}/tree/{}?recursive=true", self.sha))?);
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        while let Some(url) = next {
            if !seen.insert(url.clone()) {
                return Err(Error::data(format!("the pages of {url} run in a circle")));
            }
            let entries: Vec<Entry>;
            (entries, next) = page(client, &url)?;
            for entry in entries {
                if let Entry::File(file) = entry {
                    files.push(file);
                }
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        Ok(Listing { commit: self.sha, configs: self.card["configs"].clone(), files })
    }
}

/// One answer of the API, and the address of the next page.
fn page<T: DeserializeOwned>(client: &Client, url: &Url) -> Result<(T, Option<Url>), Failure> {
    client.retry(|| {
        let (url, response) = client.get(url, 0)?;
        let next = header(&response, "link").and_then(next_link);
        let next = next.map(|link| url.follow(link)).transpose()?;
        let body = response.into_body().into_with_config().limit(LARGEST_PAGE).read_to_vec();
        let body = body.map_err(|cause| Failure::broken(&url, cause))?;
        let value = serde_json::from_slice(&body).map_err(|cause| {
            Error::data(format!("{url} does not answer as the Hub's API does: {cause}"))
        })?;
        Ok((value, next))
    })
}

/// The address marked `next` in `<a>; rel="prev", <b>; rel="next"`.
fn next_link(links: &str) -> Option<&str> {
    links.split('<').find_map(|link| {
        let (address, parameters) = link.split_once('>')?;
        let mut parameters = parameters.split([';', ',']).map(str::trim);
        parameters.any(|text| matches!(text, "rel=\"next\"" | "rel=next")).then_some(address)
    })
}

/// Whether `text` is a SHA-1 or a SHA-256, as commits and contents are named.
pub(super) fn is_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
}
