//! The files in which the Hub's cache notes what it holds.

#[path = "../hub/server.rs"]
#[expect(dead_code)]
mod server;

use std::fs;

use serde_json::json;

use self::server::Server;
use crate::harness::Trial;

const ID: &str = "acme/thing";

#[test]
fn a_cache_gives_the_same_files_or_none() {
    let server = Server::with(&["a/train-0.csv", "a/train-1.csv"]);
    server.state().configs = json!([{"config_name": "default", "data_files": "a/*.csv"}]);
    let expected = server.hub().dataset_files(ID).unwrap();
    let folder = server.cache.path().join("datasets--acme--thing");
    let listing = fs::read_dir(folder.join(".emberloom/v1")).unwrap().next().unwrap().unwrap();
    for file in [folder.join("refs/main"), listing.path()] {
        let (hub, expected) = (server.hub().offline(true), expected.clone());
        let read = move || hub.dataset_files(ID).map(|files| assert_eq!(files, expected));
        Trial::new(file, read).naming(&folder).run();
    }
}

#[test]
fn a_cached_index_of_shards() {
    const INDEX: &str = "model.safetensors.index.json";
    let server = Server::with(&["config.json", "a.safetensors"]);
    let index = json!({"weight_map": {"wte": "a.safetensors"}});
    server.state().files.insert(INDEX.into(), index.to_string());
    let folder = server.hub().locate_model(ID.as_ref()).unwrap();
    let hub = server.hub().offline(true);
    Trial::new(folder.join(INDEX), move || hub.locate_model(ID.as_ref())).naming(ID).run();
}
