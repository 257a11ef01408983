//! Files that were written in each released format still open. The fixtures are never written again.

use std::fs;
use std::path::PathBuf;

use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::{Control, Event, TokenStore};

use crate::example::{Workspace, finish, printed};
use crate::support::*;

fn fixture(name: &str) -> PathBuf {
    std::path::absolute("tests/fixtures").unwrap().join(name)
}

/// A workspace whose `run` has this checkpoint of step 3.
fn with_checkpoint(name: &str) -> Workspace {
    let workspace = Workspace::new();
    copy_files(&fixture(name), &workspace.path("run/checkpoints/step-00000003"));
    workspace
}

#[test]
fn a_version_1_token_store_opens() {
    let store = TokenStore::open(fixture("v1/molecules.tokens")).unwrap();
    assert_eq!((store.len(), store.tokens(), store.longest()), (6, 46, 11));
    assert_eq!(store.get(0).unwrap().tokens(), [1, 9, 9, 12, 2]);
}

#[test]
fn a_version_1_checkpoint_resumes() {
    assert_resumes("v1/step-00000003");
}

#[test]
fn a_version_2_checkpoint_of_three_ranks_resumes() {
    assert_resumes("v2/step-00000003");
}

/// The fixtures were made with these settings.
const AS_SAVED: &str = "--precision f32 --optimizer adamw --decay cosine --lr-floor 0.1";

fn assert_resumes(checkpoint: &str) {
    let workspace = with_checkpoint(checkpoint);
    let [unbroken, resumed] = ["unbroken", "run"].map(|out| {
        let mut command = workspace
            .command("--layers 1 --width 4 --heads 1 --tokens-per-step 16 --steps 6 --lr 0.05");
        command
            .args(AS_SAVED.split(' '))
            .args(["--samples", "0", "--out", out, "--data"])
            .arg(fixture("v1/molecules.smi"));
        assert!(!finish(&mut command, 0).contains("changed"));
        series(&workspace.path(out), "loss")
    });
    assert_near(&resumed, &unbroken[3..], 1e-4);
}

#[test]
fn a_version_1_checkpoint_of_a_diffusion_model_resumes() {
    let workspace = with_checkpoint("v1/diffusion-step-00000003");
    fs::copy(fixture("v1/molecules.smi"), workspace.path("text.txt")).unwrap();
    let [unbroken, resumed] = ["unbroken", "run"].map(|out| {
        let sizes = "--layers 1 --width 4 --heads 2 --vocab-size 262 --tokens-per-step 16";
        let flags = format!(
            "--data text.txt {sizes} {AS_SAVED} --steps 6 --lr 0.05 --samples 0 --out {out}"
        );
        assert!(!printed(&workspace, "code_dllm", &flags, 0).contains("changed"));
        series(&workspace.path(out), "loss")
    });
    assert_near(&resumed, &unbroken[3..], 1e-4);
}

#[test]
fn a_version_2_checkpoint_with_muon_and_a_best_validation_resumes() {
    let workspace = with_checkpoint("v2/muon-best-step-00000003");
    let [unbroken, resumed] = ["unbroken", "run"].map(|out| {
        let rows = |ids: [u32; 4]| measured(vec![TokenSample::new(ids.into()); 2]);
        let model = Gpt2Config::new(5, 4).layers(1).width(4).heads(1).init(0, &Device::flex());
        let loader = Loader::new(rows([1, 2, 3, 4]), PackingCollator::new(), Budget::Samples(2));
        let settings = steps(30).eval_every(3).keep_best(true).patience(2);
        let settings = settings.schedule(Schedule::new(0.05).warmup_steps(2));
        let has_no_changes = |event: &Event<'_>| {
            assert!(!matches!(event, Event::Notice { message, .. } if message.contains("changed")));
            Ok(Control::Continue)
        };
        // The validation set contradicts the training set, so the first validation is the best.
        let learner = Learner::new(model.unwrap(), CausalLm::new(), loader, settings)
            .optimizer(Muon::new())
            .validation(rows([1, 4, 3, 2]))
            .callback(has_no_changes);
        let outcome = learner.run(workspace.path(out)).unwrap();
        assert_eq!((outcome.model_step, outcome.step), (3, 9));
        series(&workspace.path(out), "loss")
    });
    assert_near(&resumed, &unbroken[3..], 1e-4);
}
