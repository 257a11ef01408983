//! Cut and corrupted checkpoints, run folders and models: no panic, no hang, and no allocation that
//! an unchecked number has sized.

#[path = "../../crates/data/tests/corruption/harness.rs"]
mod harness;
mod models;
mod runs;
mod values;

use tempfile::TempDir;

/// In memory where that is possible, since thousands of cases would each wait for the disk.
fn scratch_folder() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}
