//! What belongs to a whole process: its environment and its warnings.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use emberloom_data::hub::Hub;

use crate::server::Server;
use crate::warnings::assert_warns;
use crate::{ID, SHARD, contents};

const IN_CHILD: &str = "EMBERLOOM_TEST_HUB_CHILD";

/// The test starts itself again, since a process with threads cannot change its variables.
#[test]
fn a_program_follows_its_environment_and_warns() {
    if env::var_os(IN_CHILD).is_some() {
        let warnings = [
            "there is no path acme/thing, so it is taken for a data set",
            "for their format, such as data/more.zip",
        ];
        let files = assert_warns(&warnings, || Hub::from_env().resolve(Path::new(ID)));
        assert_eq!(contents(files), [SHARD]);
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
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(server.requests("/revision/").len(), 1);
    }
    assert!(server.cache.path().join("hub/datasets--acme--thing/refs/main").is_file());
}
