//! Which files of a model are fetched.

use std::fs;
use std::path::{Path, PathBuf};

use emberloom_core::Result;
use serde_json::json;

use crate::server::{Fault, Server};
use crate::warnings::assert_warns;
use crate::{ID, refused};

const INDEX: &str = "model.safetensors.index.json";

fn locate(server: &Server) -> Result<PathBuf> {
    server.hub().locate_model(Path::new(ID))
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names = Vec::from_iter(entries.map(|it| it.unwrap().file_name().display().to_string()));
    names.sort();
    names
}

fn sharded(second: &str) -> Server {
    let server = Server::with(&["config.json", "a.safetensors", "b.safetensors", "c.safetensors"]);
    let index = json!({"weight_map": {"x": "a.safetensors", "y": second, "z": "a.safetensors"}});
    server.state().files.insert(INDEX.into(), index.to_string());
    server
}

#[test]
fn only_the_configs_the_tokenizer_and_the_weights_are_fetched() {
    let wanted = [
        "chat_template.jinja",
        "config.json",
        "generation_config.json",
        "model.safetensors",
        "tokenizer.json",
        "tokenizer_config.json",
    ];
    let others = [INDEX, "README.md", "onnx/config.json", "pytorch_model.bin"];
    let server = Server::with(&[&wanted[..], &others].concat());
    let folder = assert_warns(&["taken for a model on the Hub"], || locate(&server)).unwrap();
    assert_eq!(names(&folder), wanted);
    assert_eq!(server.requests("/resolve/").len(), wanted.len());
}

#[test]
fn shards_come_from_the_commit_of_their_index() {
    let server = sharded("b.safetensors");
    let folder = assert_warns(&["taken for a model on the Hub"], || locate(&server)).unwrap();
    assert_eq!(names(&folder), ["a.safetensors", "b.safetensors", "config.json", INDEX]);
    assert_eq!(server.requests("/revision/").len(), 1);

    server.state().files.insert("b.safetensors".into(), "new".into());
    server.fail("b.safetensors", [Fault::Status(403, "")]);
    refused(locate(&server), "403 Forbidden");
    let offline = || server.hub().offline(true).locate_model(Path::new(ID));
    assert_eq!(offline().unwrap(), folder);

    // What remains is the cache as `huggingface_hub` leaves it.
    fs::remove_dir_all(server.cache.path().join("models--acme--thing/.emberloom")).unwrap();
    assert_eq!(offline().unwrap(), folder);
    fs::remove_file(folder.join("b.safetensors")).unwrap();
    refused(offline(), "b.safetensors: it is not cached");
}

#[test]
fn a_model_that_cannot_be_loaded_is_refused_before_its_weights_are_fetched() {
    let with_index = |text: &str| {
        let server = sharded("b.safetensors");
        server.state().files.insert(INDEX.into(), text.into());
        server
    };
    for (server, fault) in [
        (sharded("../b.safetensors"), "outside the model's folder"),
        (sharded("/b.safetensors"), "outside the model's folder"),
        (sharded("d.safetensors"), "it has no d.safetensors"),
        (with_index("{}"), "index.json: missing field `weight_map`"),
        (with_index(r#"{"weight_map": {}}"#), "it names no shard"),
        (Server::with(&["config.json", "pytorch_model.bin"]), "only safetensors can be read"),
        (Server::with(&["config.json", "model.gguf"]), "it has no model.safetensors or"),
        (Server::with(&["model.safetensors"]), "it has no config.json"),
    ] {
        refused(locate(&server), fault);
        assert!(server.requests("/resolve/").iter().all(|it| it.path.ends_with(".json")));
    }
}

#[test]
fn a_path_must_be_a_folder_and_makes_no_request() {
    let server = Server::with(&[]);
    let (hub, folder) = (server.hub(), server.cache.path());
    assert_eq!(assert_warns(&[], || emberloom_data::locate_model(folder)).unwrap(), folder);
    fs::write(folder.join("config.json"), "{}").unwrap();
    refused(hub.locate_model(&folder.join("config.json")), "that is a file");
    refused(hub.locate_model(&folder.join("missing")), "there is no folder");
    refused(hub.locate_model(Path::new("gpt2")), "as `owner/name`");
    assert!(server.requests("").is_empty());
}
