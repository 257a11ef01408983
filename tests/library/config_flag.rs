//! The examples' `--config`.

use std::fs;

use serde_json::{Value, json};

use crate::example::{Workspace, printed};
use crate::support::*;

const SMILES: &str = "
data = ['molecules.smi', 'absent.smi']
layers = 1
width = 16
tokens-per-step = 256
eval_every = 0
steps = 3
lr = 2e-3
samples = 0
tensorboard = true
";

fn with_file(name: &str, text: &str) -> Workspace {
    let workspace = Workspace::new();
    fs::write(workspace.path(name), text).unwrap();
    workspace
}

/// The flags of `smiles_gpt` that a run has recorded.
fn recorded(workspace: &Workspace, run: &str) -> Value {
    let mut run: Value = emberloom::read_settings(workspace.path(run).join("run.json")).unwrap();
    run["program"]["smiles_gpt"].take()
}

#[test]
fn a_file_gives_the_run_that_its_flags_give() {
    let workspace = with_file("run.toml", &SMILES.replace(", 'absent.smi'", ""));
    let flags = "--data molecules.smi --layers 1 --width 16 --tokens-per-step 256 --eval-every 0 \
                 --steps 3 --lr 2e-3 --samples 0 --tensorboard --out run";
    printed(&workspace, "smiles_gpt", flags, 0);
    fs::rename(workspace.path("run"), workspace.path("typed")).unwrap();
    printed(&workspace, "smiles_gpt", "--config run.toml --out run", 0);
    assert_same_run(&workspace.path("run"), &workspace.path("typed"));
    assert_eq!(recorded(&workspace, "run"), recorded(&workspace, "typed"));
    assert_eq!(recorded(&workspace, "run")["tensorboard"], true);
}

#[test]
fn the_command_line_wins() {
    let workspace = with_file("run.toml", SMILES);
    let resolved = |out: &str, flags: &str, keys: &[&str]| {
        printed(&workspace, "smiles_gpt", &format!("{flags} --config run.toml --out {out}"), 0);
        Value::from_iter(keys.iter().map(|key| recorded(&workspace, out)[key].take()))
    };
    assert!(printed(&workspace, "smiles_gpt", "--config run.toml", 1).contains("absent.smi"));
    let flags = "--data molecules.smi --epochs 1 --stop-after 1 --lr 0.5 --tensorboard=false";
    assert_eq!(
        resolved("a", flags, &["data", "length", "lr", "tensorboard", "width"]),
        json!([["molecules.smi"], {"steps": null, "epochs": 1, "minutes": null}, 0.5, false, 16])
    );
    let flags = r#"--mock {"mode":"distribution"} --max-length 16"#;
    assert_eq!(resolved("b", flags, &["data", "layers"]), json!([[], 1]));
    let refusal = printed(&workspace, "smiles_gpt", "--config run.toml --epochs 1 --minutes 1", 2);
    assert!(refusal.contains("'--epochs <N>' cannot be used with '--minutes"), "{refusal}");
}

#[test]
fn a_typed_flag_does_not_change_what_a_file_has_the_command_do() {
    let mock = "mock = { mode = 'distribution' }\nsteps = 1e4\nmax_length = 16\ndevice = 'cuda'";
    let workspace = with_file("mock.toml", mock);
    let plan = printed(&workspace, "smiles_gpt", "--config mock.toml --dry-run --hardware H100", 0);
    assert!(plan.contains("mock samples") && plan.contains("10,000 steps"), "{plan}");

    fs::write(workspace.path("generate.toml"), "generate = 'run'").unwrap();
    for flags in [
        "--config mock.toml --prompt CC",
        "--config mock.toml --column smiles",
        "--config generate.toml --workers 0",
        "--data molecules.smi --vocab-size 64",
    ] {
        assert!(printed(&workspace, "smiles_gpt", flags, 2).contains("cannot be used with"));
    }
}

#[test]
fn required_flags_may_come_from_the_file_and_paths_are_as_typed() {
    let workspace = Workspace::new();
    let file = json!({
        "data": "molecules.smi", "vocab_size": 120, "kind": "smiles", "out": "t.json",
        "special-tokens": ["--first", "a b"],
    });
    fs::create_dir(workspace.path("configs")).unwrap();
    fs::write(workspace.path("configs/t.json"), format!("\u{feff}{file}")).unwrap();
    printed(&workspace, "train_tokenizer", "--config configs/t.json", 0);
    let tokenizer = emberloom::HfTokenizer::load(workspace.path("t.json")).unwrap();
    assert!(["--first", "a b"].iter().all(|token| tokenizer.token_id(token).is_some()));

    fs::write(workspace.path("empty.toml"), "").unwrap();
    assert!(printed(&workspace, "train_tokenizer", "--config empty.toml", 2).contains("required"));
}

#[test]
fn every_example_names_the_file_and_the_key_that_is_wrong() {
    let workspace = Workspace::new();
    for (name, text, phrase) in [
        ("smiles_gpt", "stepz = 1", "stepz: there is no such flag; the nearest is --steps"),
        ("smiles_gpt", "[training]\nsteps = 1", "training: "),
        ("smiles_gpt", "config = 'a.toml'", "config: no such flag can be set in a file"),
        ("smiles_gpt", "help = true", "help: no such flag can be set in a file"),
        ("smiles_gpt", "lr = nan", "lr: it must be a string, a finite number"),
        ("smiles_gpt", "keep_best = 'yes'", "keep_best: invalid value 'yes'"),
        ("smiles_gpt", "save_every = 1\nsave-every = 1", "another key names the same flag"),
        ("code_dllm", "device = 'tpu'", "device: invalid value 'tpu'"),
        ("code_dllm", "init = 'm'\nwidth = 8", "cannot be used with"),
        ("chat_sft", "seed = [1, 2]", "seed: the argument '--seed <N>' cannot be used multiple"),
        ("chat_sft", "data = [['a']]", "data: it must be a string"),
        ("image_to_sequence", "steps = 1.5", "steps: invalid value '1.5'"),
        ("image_to_sequence", "steps = 1\nepochs = 1", "cannot be used with"),
        ("train_tokenizer", "\nout = here", "line 2: "),
    ] {
        fs::write(workspace.path("a.toml"), text).unwrap();
        let refusal = printed(&workspace, name, "--config a.toml", 2);
        assert!(refusal.starts_with("error: a.toml") && refusal.contains(phrase), "{refusal}");
    }
    assert!(printed(&workspace, "chat_sft", "--config b.toml", 2).contains("cannot read b.toml"));
    assert!(
        printed(&workspace, "chat_sft", "--config b.toml --help", 0).contains("--config <FILE>")
    );
    assert!(!workspace.path("runs").exists());
}
