//! Tokens, redirects, and servers that fail.

use emberloom_core::ErrorKind;
use walkdir::WalkDir;

use crate::server::{Fault, Server};
use crate::{ID, SHARD, contents, refused};

const BUSY: Fault = Fault::Status(503, "Retry-After: 0");

#[track_caller]
fn assert_nothing_is_kept(server: &Server) {
    for entry in WalkDir::new(server.cache.path()).into_iter().map(Result::unwrap) {
        let is_lock = entry.path().extension().is_some_and(|extension| extension == "lock");
        assert!(entry.file_type().is_dir() || is_lock, "{entry:?}");
    }
}

#[test]
fn the_token_follows_a_rename_but_does_not_go_to_storage() {
    let server = Server::with(&[SHARD, "README.md"]);
    server.state().token = Some("hf_secret");
    let hub = server.hub().token("hf_secret");
    assert_eq!(contents(hub.dataset_files("acme/old")), [SHARD]);
    assert_eq!(server.requests("/blob/").len(), 1);
    for request in server.requests("") {
        assert_eq!(request.authorization.is_none(), request.to_storage, "{request:?}");
    }
    assert!(!format!("{hub:?}").contains("hf_secret"));
}

#[test]
fn a_refusal_says_what_to_do_and_is_not_repeated() {
    let server = Server::with(&[SHARD]);
    refused(server.hub().dataset_files("acme/thing@v9"), "it has no such revision");
    server.fail("/revision/", [Fault::Status(403, "X-Error-Code: GatedRepo")]);
    refused(server.hub().dataset_files(ID), "it is gated: accept its terms");
    server.state().token = Some("hf_secret");
    refused(server.hub().dataset_files(ID), "or it is private: set HF_TOKEN");
    let error = server.hub().token("hf_wrong").dataset_files(ID).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidSetting);
    assert!(error.to_string().contains("check that the access token is valid"), "{error}");
    assert_eq!(server.requests("").len(), 4);
}

#[test]
fn failures_that_pass_are_retried_at_every_stage() {
    let server = Server::with(&[SHARD, "README.md"]);
    server.fail("/revision/", [Fault::HangUp, Fault::Status(429, "RateLimit: \"api\";r=0;t=0")]);
    server.fail("cursor=", [Fault::Cut(5), BUSY]);
    server.fail("/resolve/", [BUSY]);
    server.fail("/blob/", [Fault::Status(500, "")]);
    assert_eq!(contents(server.hub().dataset_files(ID)), [SHARD]);
    assert_eq!(server.requests("cursor=").len(), 3);
}

#[test]
fn retries_end_and_the_error_holds_no_signature() {
    let server = Server::with(&[SHARD]);
    server.fail("/blob/", [BUSY; 9]);
    let message = refused(server.hub().retries(2).dataset_files(ID), "503 Service Unavailable");
    assert!(message.contains(SHARD) && !message.contains("secret"), "{message}");
    assert_eq!(server.requests("/blob/").len(), 3);
    assert_nothing_is_kept(&server);
}

#[test]
fn a_broken_download_continues_where_it_stopped() {
    let server = Server::with(&[SHARD]);
    server.fail("/blob/", [Fault::Cut(4), Fault::Cut(6), Fault::IgnoreRange]);
    assert_eq!(contents(server.hub().retries(0).dataset_files(ID)), [SHARD]);
    let starts: Vec<_> = server.requests("/blob/").iter().map(|request| request.start).collect();
    assert_eq!(starts, [None, Some(4), Some(10)]);
}

#[test]
fn wrong_content_is_never_kept() {
    for (faults, expected) in [
        (vec![Fault::Body("TRAIN.parquet")], "its SHA-256 is"),
        (vec![Fault::Body("train.parquet, and more")], "sent more than its 13 bytes"),
        (vec![Fault::Body("train"), Fault::Body("")], "it ends after 5 of 13 bytes"),
        (vec![Fault::Cut(5), Fault::HangUp], "cannot get"),
        (vec![Fault::Status(206, "Content-Range: bytes 3-12/13")], "sent from byte 3"),
    ] {
        let server = Server::with(&["train.parquet"]);
        server.fail("/blob/", faults);
        refused(server.hub().retries(0).dataset_files(ID), expected);
        assert_nothing_is_kept(&server);
        assert_eq!(contents(server.hub().dataset_files(ID)), ["train.parquet"]);
    }
}

#[test]
fn answers_that_make_no_sense_are_errors() {
    let no_hash = r#"[{"type": "file", "path": "a.csv", "size": 1, "oid": "../b"}]"#;
    for (part, fault, expected) in [
        ("/revision/", Fault::Body("<html>"), "does not answer as the Hub's API does"),
        ("/revision/", Fault::Body(r#"{"sha": "../a"}"#), "for a commit"),
        ("/revision/", Fault::Status(302, "Location: main"), "redirects more than 10 times"),
        ("/tree/", Fault::Status(200, "Link: <?recursive=true>; rel=next"), "run in a circle"),
        ("/tree/", Fault::Body(no_hash), "which is not a hash"),
    ] {
        let server = Server::with(&[SHARD]);
        server.fail(part, vec![fault; 11]);
        refused(server.hub().dataset_files(ID), expected);
        assert_nothing_is_kept(&server);
    }
}

#[test]
fn a_listed_path_cannot_lead_out_of_the_cache() {
    let outside = tempfile::Builder::new().prefix("outside").tempdir().unwrap();
    let server = Server::with(&[outside.path().join("a.csv").to_str().unwrap()]);
    refused(server.hub().dataset_files(ID), "which is not a safe path");
    assert_nothing_is_kept(&server);
}
