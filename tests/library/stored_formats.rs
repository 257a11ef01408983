//! Files that were written in each released format still open. The fixtures are never written again.

use std::fs;
use std::path::{Path, PathBuf};

use emberloom::TokenStore;
use emberloom::prelude::*;

use crate::example::{Workspace, finish};
use crate::support::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

#[test]
fn a_version_1_token_store_opens() {
    let store = TokenStore::open(fixture("v1/molecules.tokens")).unwrap();
    assert_eq!((store.len(), store.tokens(), store.longest()), (6, 46, 11));
    assert_eq!(store.get(0).unwrap().tokens(), [1, 9, 9, 12, 2]);
}

#[test]
fn a_version_1_checkpoint_resumes() {
    let workspace = Workspace::new();
    let checkpoint = workspace.path("run/checkpoints/step-00000003");
    fs::create_dir_all(&checkpoint).unwrap();
    for file in fs::read_dir(fixture("v1/step-00000003")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), checkpoint.join(file.file_name())).unwrap();
    }
    let [unbroken, resumed] = ["unbroken", "run"].map(|out| {
        let mut command = workspace
            .command("--layers 1 --width 4 --heads 1 --tokens-per-step 16 --steps 6 --lr 0.05");
        command.args(["--samples", "0", "--out", out, "--data"]).arg(fixture("v1/molecules.smi"));
        assert!(!finish(&mut command, 0).contains("changed"));
        series(&workspace.path(out), "loss")
    });
    assert_near(&resumed, &unbroken[3..], 1e-4);
}
