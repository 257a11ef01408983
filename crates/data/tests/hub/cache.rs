//! What the cache holds, and when it is enough.

use std::{fs, thread};

use emberloom_data::hub::HubId;

use crate::server::{Fault, Server, sha256};
use crate::{ID, SHARD, contents, refused};

#[test]
fn the_cache_has_the_usual_layout() {
    let server = Server::with(&[SHARD]);
    let files = server.hub().dataset_files(HubId::new(ID).revision("refs/pr/1")).unwrap();
    let (folder, commit) =
        (server.cache.path().join("datasets--acme--thing"), server.state().commit());
    assert_eq!(files, [folder.join("snapshots").join(&commit).join(SHARD)]);
    assert_eq!(fs::read_to_string(folder.join("refs/refs/pr/1")).unwrap(), commit);
    #[cfg(unix)]
    assert_eq!(
        fs::read_link(&files[0]).unwrap().to_str().unwrap(),
        format!("../../../blobs/{}", sha256(SHARD))
    );
}

#[test]
fn a_file_is_downloaded_once_over_threads_runs_and_commits() {
    let server = Server::with(&["train-a.parquet"]);
    let files = || contents(server.hub().dataset_files(ID));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(files(), ["train-a.parquet"]));
        }
    });
    server.state().files.insert("train-b.parquet".into(), "new".into());
    assert_eq!(files(), ["train-a.parquet", "new"]);
    assert_eq!(server.requests("/blob/").len(), 2);

    let pinned = HubId::new(ID).revision(&server.state().commit());
    server.state().requests.clear();
    assert_eq!(contents(server.hub().dataset_files(pinned)).len(), 2);
    assert!(server.requests("").is_empty());
}

#[test]
fn a_cached_file_that_was_cut_or_lost_is_downloaded_again() {
    let server = Server::with(&[SHARD]);
    let blob = fs::canonicalize(&server.hub().dataset_files(ID).unwrap()[0]).unwrap();
    fs::write(&blob, "cut").unwrap();
    assert_eq!(contents(server.hub().dataset_files(ID)), [SHARD]);
    fs::remove_file(&blob).unwrap();
    assert_eq!(contents(server.hub().dataset_files(ID)), [SHARD]);
}

#[test]
fn offline_mode_makes_no_request_and_never_gives_part_of_a_split() {
    let server = Server::with(&["test.csv", "train-a.csv", "train-b.csv"]);
    let offline = server.hub().offline(true);
    refused(offline.dataset_files(ID), "unset HF_HUB_OFFLINE");
    let files = server.hub().dataset_files(ID).unwrap();
    server.state().requests.clear();

    assert_eq!(offline.dataset_files(ID).unwrap(), files);
    refused(offline.dataset_files("acme/thing::test"), "test.csv: it is not cached");
    fs::remove_file(fs::canonicalize(&files[1]).unwrap()).unwrap();
    refused(offline.dataset_files(ID), "train-b.csv: it is not cached");
    assert!(server.requests("").is_empty());
}

#[test]
fn the_last_whole_commit_serves_while_the_hub_is_down() {
    let server = Server::with(&[SHARD]);
    server.hub().dataset_files(ID).unwrap();
    server.state().files.insert(SHARD.into(), "new".into());
    server.fail("/blob/", [Fault::Status(403, "")]);
    refused(server.hub().dataset_files(ID), "403 Forbidden");
    server.fail("/revision/", [Fault::HangUp]);
    assert_eq!(contents(server.hub().dataset_files(ID)), [SHARD]);
}

#[test]
fn a_model_gives_the_files_that_it_has() {
    let server = Server::with(&["config.json", "model.safetensors", "tokenizer.json"]);
    let names = ["tokenizer.json", "config.json", "chat_template.jinja"];
    let folder = server.hub().model_files(ID, &names).unwrap();
    assert_eq!(fs::read_to_string(folder.join("tokenizer.json")).unwrap(), "tokenizer.json");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    refused(server.hub().model_files(ID, &["vocab.txt"]), r#"none of the files ["vocab.txt"]"#);
    refused(server.hub().model_files(ID, &["../a"]), "a path inside the repository");

    let offline = server.hub().offline(true);
    assert_eq!(offline.model_files(ID, &names).unwrap(), folder);
    refused(offline.model_files(ID, &["config.json", "model.safetensors"]), "it is not cached");

    // What remains is the cache as `huggingface_hub` leaves it.
    fs::remove_dir_all(server.cache.path().join("models--acme--thing/.emberloom")).unwrap();
    assert_eq!(offline.model_files(ID, &names).unwrap(), folder);
    refused(offline.model_files(ID, &["model.safetensors"]), "it is not cached");
}
