//! A Hub on 127.0.0.1, and on a second port the storage server that it redirects to.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use emberloom_data::hub::Hub;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

const PAGE: usize = 2;

/// What goes wrong with one request.
#[derive(Clone)]
pub(crate) enum Fault {
    /// This status and these header lines, in place of the answer.
    Status(u16, &'static str),
    /// This body in place of the right one.
    Body(&'static str),
    /// The connection closes after so many bytes of the body.
    Cut(usize),
    /// The connection closes before any answer.
    HangUp,
    IgnoreRange,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub(crate) to_storage: bool,
    pub(crate) path: String,
    pub(crate) authorization: Option<String>,
    pub(crate) start: Option<usize>,
}

/// The repository `acme/thing`, which once was `acme/old`, as a data set and as a model.
#[derive(Default)]
pub(crate) struct State {
    pub(crate) files: BTreeMap<String, String>,
    pub(crate) configs: Value,
    pub(crate) token: Option<&'static str>,
    pub(crate) requests: Vec<Request>,
    faults: VecDeque<(&'static str, Fault)>,
    hub: String,
    storage: String,
}

pub(crate) struct Server {
    state: Arc<Mutex<State>>,
    pub(crate) cache: TempDir,
}

impl Server {
    /// Each file holds its own path. Those that end in `.parquet` lie on the storage server.
    pub(crate) fn with(paths: &[&str]) -> Self {
        crate::warnings::listen();
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [hub, storage] =
            listeners.each_ref().map(|l| format!("http://{}", l.local_addr().unwrap()));
        let files = paths.iter().map(|&path| (path.to_owned(), path.to_owned())).collect();
        let state = Arc::new(Mutex::new(State { files, hub, storage, ..State::default() }));
        for (listener, to_storage) in listeners.into_iter().zip([false, true]) {
            let state = state.clone();
            thread::spawn(move || {
                listener.incoming().for_each(|stream| serve(&state, stream.unwrap(), to_storage));
            });
        }
        Self { state, cache: tempfile::tempdir().unwrap() }
    }

    pub(crate) fn hub(&self) -> Hub {
        Hub::new(self.cache.path()).endpoint(self.endpoint())
    }

    pub(crate) fn endpoint(&self) -> String {
        self.state().hub.clone()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Spoils the next requests whose paths hold `part`.
    pub(crate) fn fail(&self, part: &'static str, faults: impl IntoIterator<Item = Fault>) {
        self.state().faults.extend(faults.into_iter().map(|fault| (part, fault)));
    }

    /// The requests so far whose paths hold `part`.
    pub(crate) fn requests(&self, part: &str) -> Vec<Request> {
        self.state().requests.iter().filter(|seen| seen.path.contains(part)).cloned().collect()
    }
}

pub(crate) fn sha256(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

fn serve(state: &Mutex<State>, mut stream: TcpStream, to_storage: bool) {
    let mut request = Request { to_storage, ..Request::default() };
    let lines = BufReader::new(&stream).lines().map(Result::unwrap);
    for line in lines.take_while(|line| !line.is_empty()) {
        let (name, value) = line.split_once(' ').unwrap();
        match name.to_lowercase().as_str() {
            "get" => request.path = value.trim_end_matches(" HTTP/1.1").to_owned(),
            "authorization:" => request.authorization = Some(value.to_owned()),
            "range:" => request.start = value["bytes=".len()..].trim_end_matches('-').parse().ok(),
            _ => {}
        }
    }
    let mut state = state.lock().unwrap();
    state.requests.push(request.clone());
    let due = state.faults.iter().position(|(part, _)| request.path.contains(part));
    let fault = due.and_then(|index| state.faults.remove(index)).map(|(_, fault)| fault);
    if let Some(Fault::IgnoreRange) = fault {
        request.start = None;
    }
    let (mut status, mut headers, mut body) = state.answer(&request);
    let mut sent = usize::MAX;
    match fault {
        Some(Fault::Status(code, lines)) => (status, headers) = (code, lines.to_owned()),
        Some(Fault::Body(other)) => body = other.to_owned(),
        Some(Fault::Cut(bytes)) => sent = bytes,
        Some(Fault::HangUp) => return,
        Some(Fault::IgnoreRange) | None => {}
    }
    let mut lines = vec![format!("HTTP/1.1 {status} X"), format!("Content-Length: {}", body.len())];
    lines.extend(headers.lines().chain(["Connection: close", ""]).map(str::to_owned));
    lines.push(body[..sent.min(body.len())].to_owned());
    // The client may leave without reading the body.
    drop(stream.write_all(lines.join("\r\n").as_bytes()));
}

type Answer = (u16, String, String);

impl State {
    pub(crate) fn commit(&self) -> String {
        sha256(&format!("{:?}{}", self.files, self.configs))[..40].to_owned()
    }

    fn answer(&self, request: &Request) -> Answer {
        let path = request.path.as_str();
        let empty = |status, header: &str| (status, header.to_owned(), String::new());
        if request.to_storage {
            let content = self.files.values().find(|content| path.contains(&sha256(content)));
            return ranged(content.unwrap(), request.start);
        }
        if path.contains("/acme/old/") {
            return empty(307, &format!("Location: {}", path.replace("/old/", "/thing/")));
        }
        let allowed =
            self.token.is_none_or(|t| request.authorization == Some(format!("Bearer {t}")));
        let Some((kind, rest)) = path.split_once("/acme/thing/").filter(|_| allowed) else {
            return empty(401, "X-Error-Message: Invalid username or password.");
        };
        let (action, rest) = rest.split_once('/').unwrap();
        let (revision, rest) = rest.split_once(['/', '?']).unwrap_or((rest, ""));
        if !["main", "refs%2Fpr%2F1", self.commit().as_str()].contains(&revision) {
            return empty(404, "X-Error-Code: RevisionNotFound");
        }
        match (kind, action) {
            ("/api/datasets" | "/api/models", "revision") => {
                let info = json!({"sha": self.commit(), "cardData": {"configs": self.configs}});
                (200, String::new(), info.to_string())
            }
            ("/api/datasets" | "/api/models", "tree") => self.tree(path),
            ("/datasets" | "", "resolve") => {
                match self.files.get(&rest.replace("%20", " ").replace("%23", "#")) {
                    Some(content) if rest.ends_with(".parquet") => {
                        let (storage, hash) = (&self.storage, sha256(content));
                        empty(302, &format!("Location: {storage}/blob/{hash}?Signature=secret"))
                    }
                    Some(content) => ranged(content, request.start),
                    None => empty(404, "X-Error-Code: EntryNotFound"),
                }
            }
            _ => empty(404, ""),
        }
    }

    fn tree(&self, path: &str) -> Answer {
        let (first, cursor) = path.split_once("&cursor=").unwrap_or((path, "0"));
        assert!(first.ends_with("?recursive=true"));
        let mut entries = vec![json!({"type": "directory", "path": "data", "oid": "0", "size": 0})];
        for (path, content) in &self.files {
            let (hash, size) = (sha256(content), content.len());
            let mut entry = json!({"type": "file", "path": path, "oid": hash[..40], "size": size});
            if path.ends_with(".parquet") {
                entry["lfs"] = json!({"oid": hash, "size": size, "pointerSize": 130});
            }
            entries.push(entry);
        }
        let start: usize = cursor.parse().unwrap();
        let end = entries.len().min(start + PAGE);
        let link = format!("Link: <{}{first}&cursor={end}>; rel=\"next\"", self.hub);
        let link = if end < entries.len() { link } else { String::new() };
        (200, link, json!(entries[start..end]).to_string())
    }
}

fn ranged(content: &str, start: Option<usize>) -> Answer {
    let Some(start) = start else { return (200, String::new(), content.to_owned()) };
    let range = format!("Content-Range: bytes {start}-{}/{}", content.len() - 1, content.len());
    (206, range, content[start..].to_owned())
}
