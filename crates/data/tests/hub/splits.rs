//! Which files an id, or a path that may be one, stands for.

use std::path::Path;

use serde_json::json;

use crate::server::Server;
use crate::warnings::assert_warns;
use crate::{ID, SHARD, contents, refused};

#[test]
fn only_the_splits_files_are_downloaded_from_every_page() {
    let train: Vec<_> = (0..5).map(|n| format!("data/train-0000{n}-of-00005.parquet")).collect();
    let mut paths = vec!["README.md", "data/test_sft-00000-of-00001-ab12.parquet", "train.csv"];
    paths.extend(train.iter().map(String::as_str));
    let server = Server::with(&paths);
    assert_eq!(contents(server.hub().dataset_files(ID)), train);
    assert_eq!((server.requests("/tree/").len(), server.requests("/resolve/").len()), (5, 5));
    assert_eq!(contents(server.hub().dataset_files("acme/thing::test_sft")), [paths[1]]);
    refused(server.hub().dataset_files("acme/thing::dev"), r#"one of ["test_sft", "train"]"#);
}

#[test]
fn without_a_card_the_names_tell_the_splits() {
    let cases: [(&[&str], &str, &[&str]); 7] = [
        (&["a #1.jsonl", "b.JSONL.gz", "dataset_infos.json"], "", &["a #1.jsonl", "b.JSONL.gz"]),
        (&["my_train2.csv", "constraint.csv", "test.csv"], "", &["my_train2.csv"]),
        (&["train.txt", "dev.txt"], "::validation", &["dev.txt"]),
        (&["train/test.arrow", "train/state.json", "test/a.arrow"], "", &["train/test.arrow"]),
        (&["train.csv", "train.parquet"], "", &["train.parquet"]),
        (&["en/train.csv", "english/train.csv"], ":en", &["en/train.csv"]),
        (&["a.txt", "README.txt", ".hidden/b.txt", "__MACOSX/a.txt"], ":default", &["a.txt"]),
    ];
    for (paths, suffix, expected) in cases {
        let server = Server::with(paths);
        assert_eq!(contents(server.hub().dataset_files(format!("{ID}{suffix}"))), expected);
    }
    refused(Server::with(&["load.py", "a.zip"]).hub().dataset_files(ID), "it has no data files");
    refused(Server::with(&["test.csv"]).hub().dataset_files(ID), r#"one of ["test"]"#);
}

#[test]
fn a_card_names_the_configs_and_their_files() {
    let server =
        Server::with(&["en/a.csv", "en/b.csv", "en/x/c.csv", "fr/train.csv", "fr/val.csv"]);
    server.state().configs = json!([
        {"config_name": "en", "data_files": [
            {"split": "train", "path": ["en/b.csv", "en/*"]},
            {"split": "held", "path": "en/**/c.csv"},
            {"split": "gone", "path": "de/*"},
        ]},
        {"config_name": "fr", "data_dir": "fr"},
        {"config_name": 2019, "data_files": "./en/a.csv"},
        {"config_name": "two", "data_dir": "en", "data_files": ["a.csv", "b.csv"]},
    ]);
    let files = |suffix| server.hub().dataset_files(format!("{ID}{suffix}"));
    assert_eq!(contents(files(":en")), ["en/b.csv", "en/a.csv"]);
    assert_eq!(contents(files(":en:held")), ["en/x/c.csv"]);
    assert_eq!(contents(files(":fr:validation")), ["fr/val.csv"]);
    assert_eq!(contents(files(":2019")), ["en/a.csv"]);
    assert_eq!(contents(files(":two")), ["en/a.csv", "en/b.csv"]);
    refused(files(":en:gone"), "its card names de/*");
    refused(files(":en:test"), r#"one of ["gone", "held", "train"]"#);
    refused(files(":de"), "the config is de");
    refused(files(""), r#"not given, but it must be one of ["en", "fr", "2019", "two"]"#);

    server.state().configs[1]["default"] = json!(true);
    assert_eq!(contents(files("")), ["fr/train.csv"]);
    server.state().configs = json!("en");
    refused(files(""), "the `configs` of its card are bad");
}

#[test]
fn a_path_or_a_glob_is_given_back_without_a_request() {
    let server = Server::with(&[SHARD]);
    // Tests run in the crate's folder, where `src/hub` has the form of an id.
    for spec in [
        "src/hub",
        "thing",
        "acme/train.jsonl",
        "acme/train.CSV.gz",
        "acme/train.pq",
        "acme/*",
        "acme/thing:*",
        "acme/thing/",
        "./thing",
        "../thing",
        "/acme/thing",
        "acme/thing/more",
        "",
    ] {
        assert_eq!(server.hub().resolve(Path::new(spec)).unwrap(), [Path::new(spec)]);
    }
    assert!(server.requests("").is_empty());
}

#[test]
fn a_mistyped_path_is_not_taken_for_an_id_in_silence() {
    let server = Server::with(&[SHARD]);
    assert_eq!(contents(server.hub().resolve(Path::new(ID))), [SHARD]);
    for hub in [server.hub(), server.hub().offline(true)] {
        let message = refused(hub.resolve(Path::new("src/hbu")), "no path src/hbu exists either");
        assert!(message.starts_with("the Hub data set src/hbu: "), "{message}");
    }
}

#[test]
fn a_bad_id_is_refused_without_a_request() {
    let server = Server::with(&[SHARD]);
    for id in ["", "a/b/c", "../b", "a/b--c", "a/caf\u{e9}", "a b/c"] {
        refused(server.hub().dataset_files(id), "an id is `owner/name`");
    }
    refused(server.hub().dataset_files("a/b@../c"), "the revision is ../c");
    refused(server.hub().model_files("a/b:en", &["a"]), "a model has no config");
    refused(server.hub().endpoint("127.0.0.1").dataset_files(ID), "the endpoint is 127.0.0.1");
    assert!(server.requests("").is_empty());
}

#[test]
fn notes_are_left_out_unless_the_card_names_them() {
    let server = Server::with(&["a.json", "metadata.json", "stats.json"]);
    assert_eq!(contents(server.hub().dataset_files(ID)), ["a.json"]);
    let server = Server::with(&["a.json", "metadata.json", "stats.json"]);
    server.state().configs = json!([{"data_files": ["metadata.json", "*.json"]}]);
    assert_eq!(contents(server.hub().dataset_files(ID)), ["metadata.json", "a.json"]);
}

#[test]
fn files_of_no_split_are_not_left_out_in_silence() {
    let server = Server::with(&["train.csv", "test.csv", "extra.csv"]);
    let warning = "left out 1 data files that belong to no split, such as extra.csv";
    assert_eq!(
        contents(assert_warns(&[warning], || server.hub().dataset_files(ID))),
        ["train.csv"]
    );
}
