//! The examples' `--generate`, and the loading of a checkpoint's weights.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use emberloom::burn::tensor::Device;
use emberloom::load_weights;
use emberloom::prelude::*;

use crate::code_dllm::with_code;
use crate::example::{Workspace, example, printed};
use crate::support::*;

/// What an example that succeeds prints on stdout.
#[track_caller]
fn stdout(workspace: &Workspace, name: &str, flags: &str) -> String {
    let output = workspace.program(example(name)).args(flags.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// When each thing under `folder` was last changed.
fn changes(folder: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let own = (folder.to_owned(), folder.metadata().unwrap().modified().unwrap());
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.flat_map(|entry| changes(&entry.unwrap().path())).chain([own]).collect()
}

/// Trains into `run` by a file, and generates by the same file, which must change nothing on disk.
/// Returns what each has printed.
#[track_caller]
fn train_and_generate(workspace: &Workspace, name: &str, file: &str) -> [String; 2] {
    fs::write(workspace.path("run.toml"), format!("out = 'run'\nseed = 5\n{file}")).unwrap();
    let trained = stdout(workspace, name, "--config run.toml");
    let before = changes(&workspace.path("run"));
    let generated = stdout(workspace, name, "--config run.toml --generate run");
    assert_eq!(changes(&workspace.path("run")), before);
    assert!(!generated.is_empty() && !workspace.path("runs").exists());
    [trained, generated]
}

#[test]
fn smiles_gpt_repeats_the_runs_molecules() {
    let workspace = Workspace::new();
    let file = "data = 'molecules.smi'\nlayers = 1\nwidth = 16\nsteps = 2\nsamples = 6";
    let [_, molecules] = train_and_generate(&workspace, "smiles_gpt", file);
    assert_eq!(molecules, fs::read_to_string(workspace.path("run/samples.smi")).unwrap());
    let judged = printed(&workspace, "smiles_gpt", "--config run.toml --generate run", 0);
    assert!(judged.contains("novelty 0.") || judged.contains("novelty 1."), "{judged}");

    fs::remove_file(workspace.path("molecules.smi")).unwrap();
    let generate = |more| format!("--generate run/model --samples 6 --device cpu {more}");
    let sample = |more| stdout(&workspace, "smiles_gpt", &generate(more));
    assert_eq!(sample("--seed 5"), molecules);
    assert_ne!(sample("--seed 6"), molecules);
    assert_eq!(sample("--prompt CC(").lines().filter(|it| it.starts_with("CC(")).count(), 6);
    let greedy = sample("--temperature 0 --precision f32");
    assert_eq!(greedy, greedy.split_inclusive('\n').next().unwrap().repeat(6));
    let long = format!("--prompt {}", "C".repeat(500));
    for (more, phrase) in [("--prompt [U]", "not in the vocabulary"), (&long, "at most")] {
        let refusal = printed(&workspace, "smiles_gpt", &generate(more), 1);
        assert!(refusal.contains("--prompt") && refusal.contains(phrase), "{refusal}");
    }

    #[cfg(feature = "mpi")]
    {
        let flags = generate("--seed 5");
        let mut command = crate::mpi::mpirun(&workspace, 2, &example("smiles_gpt"), &flags);
        assert_eq!(String::from_utf8(command.output().unwrap().stdout).unwrap(), molecules);
    }
}

#[test]
fn a_run_that_has_gone_on_since_its_export_gives_its_newest_weights() {
    let workspace = Workspace::new();
    let train = "--data molecules.smi --layers 1 --width 16 --steps 30 --samples 20 --out run";
    stdout(&workspace, "smiles_gpt", &format!("{train} --stop-after 1"));
    fs::rename(workspace.path("run/model"), workspace.path("early")).unwrap();
    stdout(&workspace, "smiles_gpt", train);
    fs::remove_dir_all(workspace.path("run/model")).unwrap();
    fs::rename(workspace.path("early"), workspace.path("run/model")).unwrap();

    let generate =
        |from| stdout(&workspace, "smiles_gpt", &format!("--generate {from} --samples 20"));
    assert_eq!(generate("run"), fs::read_to_string(workspace.path("run/samples.smi")).unwrap());
    assert_ne!(generate("run"), generate("run/model"));
    let refusal = |name, from| printed(&workspace, name, &format!("--generate {from}"), 1);
    assert!(refusal("smiles_gpt", "run/checkpoints/step-00000030").contains("its run's folder"));
    assert!(refusal("chat_sft", "run").contains("no chat template"));

    let checkpoints = workspace.path("run/checkpoints");
    fs::write(checkpoints.join("step-00000030/state.json"), "").unwrap();
    assert!(refusal("smiles_gpt", "run").contains("--generate run/model takes"));
    fs::remove_dir_all(&checkpoints).unwrap();
    fs::create_dir(&checkpoints).unwrap();
    fs::write(checkpoints.join(".DS_Store"), "").unwrap();
    assert_eq!(generate("run"), generate("run/model"));
}

#[test]
fn code_dllm_repeats_the_runs_code_and_completions() {
    let workspace = with_code(200);
    fs::write(workspace.path("problems.jsonl"), r#"{"task_id": "T/0", "prompt": "x ="}"#).unwrap();
    let file = "data = 'code'\nlayers = 1\nwidth = 16\nvocab_size = 300\nmax_length = 64\n\
                steps = 2\nnew_tokens = 8\nhumaneval = 'problems.jsonl'";
    let [trained, generated] = train_and_generate(&workspace, "code_dllm", file);
    assert_eq!(generated, trained);
    let [ours, runs] = ["completions.jsonl", "run/completions.jsonl"]
        .map(|file| fs::read_to_string(workspace.path(file)).unwrap());
    assert_eq!(ours, runs);

    let write = |more| stdout(&workspace, "code_dllm", &format!("--generate run/model {more}"));
    assert_eq!(write("--seed 5 --new-tokens 8"), trained);
    let filled = write("--prompt before --suffix after --samples 1 --algorithm entropy");
    assert!(filled.starts_with("before") && filled.ends_with("after\n\n"), "{filled}");
    write("--samples 0 --humaneval problems.jsonl --completions other.jsonl");
    assert!(workspace.path("other.jsonl").is_file());
    assert!(printed(&workspace, "code_dllm", "--generate causal", 1).contains("a causal model"));
}

#[test]
fn chat_sft_repeats_the_runs_answers() {
    let workspace = with_code(9);
    let file = "init = 'causal'\nsteps = 1\nsamples = 2\nnew_tokens = 8\ntemperature = 1";
    let [trained, generated] = train_and_generate(&workspace, "chat_sft", file);
    assert_eq!(generated, String::from_iter(trained.split("--- after training\n").skip(1)));
    let answer = stdout(&workspace, "chat_sft", "--generate run/model --prompt Hello");
    assert!(answer.starts_with("<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"));
    assert_eq!(answer.matches("Hello").count(), 1);
}

#[test]
fn image_to_sequence_repeats_the_runs_readings() {
    let workspace = Workspace::new();
    let [trained, generated] = train_and_generate(&workspace, "image_to_sequence", "steps = 2");
    assert_eq!(generated, trained);
    assert_eq!(["drawn: ", "read: "].map(|word| generated.matches(word).count()), [2, 2]);
}

#[test]
fn training_flags_and_folders_without_a_model_are_refused() {
    let workspace = Workspace::new();
    fs::create_dir(workspace.path("begun")).unwrap();
    fs::write(workspace.path("begun/run.json"), "{}").unwrap();
    for (name, own, lack) in [
        ("smiles_gpt", "--width=8", "has exported no model"),
        ("code_dllm", "--data=code", "has exported no model"),
        ("chat_sft", "--keep-best", "has exported no model"),
        ("image_to_sequence", "--save-every=1", "there is no checkpoint in begun"),
    ] {
        for flag in ["--steps=1", "--out=run", own] {
            let refusal = printed(&workspace, name, &format!("--generate begun {flag}"), 2);
            assert!(refusal.contains("cannot be used with"), "{refusal}");
        }
        assert!(printed(&workspace, name, "--generate begun", 1).contains(lack));
        assert!(printed(&workspace, name, "--generate absent", 1).contains("absent"));
    }
}

#[test]
fn weights_load_from_a_run_or_from_one_of_its_checkpoints() {
    let folder = tempfile::tempdir().unwrap();
    let (run, rows) = (folder.path(), [vec![1, 2, 3]]);
    let train_to = |step| {
        let loader =
            Loader::new(measured(samples(20, 0)), PackingCollator::new(), Budget::Tokens(64));
        let learner = Learner::new(tiny_gpt(), CausalLm::new(), loader, steps(2).stop_after(step));
        logits(&learner.run(run).unwrap().model, &rows)
    };
    let trained = [1, 2].map(train_to);
    let loaded = [&checkpoints(run)[0], run].map(|it| load_weights(tiny_gpt(), it).unwrap());
    assert_ne!(trained[0], trained[1]);
    assert_eq!(loaded.map(|model| logits(&model, &rows)), trained);

    for (config, phrase) in [
        (tiny_config().width(12), "but the model has"),
        (tiny_config().layers(1), "which the model lacks"),
        (tiny_config().layers(3), "it has no tensor"),
    ] {
        let other = config.init(0, &Device::flex()).unwrap();
        assert_error(load_weights(other, run), &["step-00000002", phrase]);
    }
    fs::write(checkpoints(run)[1].join("state.json"), "{}").unwrap();
    assert_error(load_weights(tiny_gpt(), run), &["state.json does not match"]);
    assert_eq!(saved_steps(run), [1, 2]);
}
