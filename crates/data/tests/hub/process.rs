//! What belongs to a whole process: its environment and its warnings.

use std::fmt::Debug;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use emberloom_data::hub::Hub;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::server::Server;
use crate::{ID, SHARD, contents};

const IN_CHILD: &str = "EMBERLOOM_TEST_HUB_CHILD";

struct PrintWarnings;

impl Subscriber for PrintWarnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, message: &dyn Debug| eprintln!("{message:?}"));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// The test starts itself again, since a process with threads cannot change its variables.
#[test]
fn a_program_follows_its_environment_and_warns() {
    if env::var_os(IN_CHILD).is_some() {
        tracing::subscriber::set_global_default(PrintWarnings).unwrap();
        assert_eq!(contents(Hub::from_env().resolve(Path::new(ID))), [SHARD]);
        return;
    }
    let server = Server::with(&[SHARD, "data/more.zip"]);
    server.state().configs = serde_json::json!([{"data_files": "data/*"}]);
    server.state().token = Some("hf_secret");
    fs::write(server.cache.path().join("token"), "hf_secret\n").unwrap();
    for offline in ["0", "1"] {
        let output = Command::new(env::current_exe().unwrap())
            .args(["a_program_follows_its_environment", "--nocapture"])
            .env_clear()
            .envs([(IN_CHILD, "1"), ("HF_HUB_OFFLINE", offline)])
            .env("HF_ENDPOINT", server.endpoint() + "/")
            .env("HF_HOME", server.cache.path())
            .output()
            .unwrap();
        let warnings = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{warnings}");
        assert!(warnings.contains("there is no path acme/thing, so it is taken for a data set"));
        assert!(warnings.contains("for their format, such as data/more.zip"));
        assert_eq!(server.requests("/revision/").len(), 1);
    }
    assert!(server.cache.path().join("hub/datasets--acme--thing/refs/main").is_file());
}
