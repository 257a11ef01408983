//! The `code_dllm` and `chat_sft` examples as processes.

use std::fs;

use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::{Prediction, Seed};
use serde_json::{Value, json};

use crate::example::{Workspace, printed};
use crate::support::*;

const SMALL: &str = "--layers 1 --width 16 --heads 2 --vocab-size 300";
const SHORT: &str = "--tokens-per-step 512 --max-length 64";

/// A workspace with a folder of `code`, of which one file has about `tokens` tokens, and a small
/// causal model in `causal`.
pub(crate) fn with_code(tokens: usize) -> Workspace {
    let (workspace, mut random) = (Workspace::new(), Seed::new(0).random());
    fs::create_dir(workspace.path("code")).unwrap();
    for (number, lines) in [tokens / 4, 9, 20, 3, 0].into_iter().enumerate() {
        let text = String::from_iter((0..lines).map(|_| format!("x = {}\n", random.below(10))));
        fs::write(workspace.path(&format!("code/{number}.py")), text).unwrap();
    }
    let model = LlamaConfig::new(257, 128).layers(1).width(16).init(0, &Device::flex()).unwrap();
    Pretrained::new(model, byte_tokenizer()).unwrap().export(workspace.path("causal")).unwrap();
    workspace
}

fn exported(workspace: &Workspace, run: &str) -> Pretrained {
    Pretrained::load(workspace.path(run).join("model"), &Device::flex()).unwrap()
}

#[test]
fn a_long_file_and_the_end_of_an_epoch_pass_without_a_warning() {
    let workspace = with_code(60_000);
    let flags = format!("--data code {SMALL} {SHORT} --epochs 2 --out run");
    let output = printed(&workspace, "code_dllm", &flags, 0);
    assert!(!output.to_lowercase().contains("warn"), "{output}");
    assert!(output.contains("empty files: 1") && output.contains("of 3 documents"), "{output}");
    assert!(series(&workspace.path("run"), "tokens").iter().sum::<f64>() > 120_000.0);
    assert_eq!(series(&workspace.path("run"), "valid_loss").len(), 1);
    assert_eq!(exported(&workspace, "run").model.prediction(), Prediction::Masked);
}

#[test]
fn it_resumes_exactly_and_refuses_another_loss() {
    let workspace = with_code(2000);
    let run = |more: &str, code| {
        let flags = format!(
            "--data code {SMALL} {SHORT} --steps 6 --batch-warmup-steps 4 --samples 0 {more}"
        );
        printed(&workspace, "code_dllm", &flags, code)
    };
    run("--out whole", 0);
    run("--out parts --stop-after 2", 0);
    assert!(run("--out parts --weighting open_dllm", 1).contains("weighting was \"elbo\""));
    assert!(run("--out parts --shift true", 1).contains("prediction was \"masked\""));
    run("--out parts --workers 0", 0);
    assert_same_run(&workspace.path("parts"), &workspace.path("whole"));
    assert!(series(&workspace.path("whole"), "tokens")[0] <= 200.0);
}

#[test]
fn it_converts_a_causal_model_and_completes_problems() {
    let workspace = with_code(2000);
    let problems = ["def f():\n".to_owned(), "# long\n".repeat(99)]
        .map(|prompt| json!({"task_id": format!("T/{}", prompt.len()), "prompt": prompt}));
    fs::write(workspace.path("problems.jsonl"), format!("{}\n{}", problems[0], problems[1]))
        .unwrap();
    let flags = "--data code --init causal --recipe open_dllm --steps 2 --humaneval problems.jsonl";
    let output = printed(&workspace, "code_dllm", &format!("{flags} {SHORT} --out run"), 0);
    assert!(output.contains("1 prompts were trimmed"), "{output}");

    let model = exported(&workspace, "run");
    assert_eq!(
        (model.mask_id().unwrap(), model.model.prediction()),
        (257, Prediction::MaskedShifted)
    );
    let lines = fs::read_to_string(workspace.path("run/completions.jsonl")).unwrap();
    let lines: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(Vec::from_iter(lines.iter().map(|line| &line["task_id"])), ["T/9", "T/693"]);
    assert!(
        lines.iter().all(|line| line["completion"].as_str().is_some_and(|it| !it.contains("<M>")))
    );

    for (more, phrase) in [
        ("--init causal --max-length 129 --out new", "reads at most 128 tokens"),
        ("--init causal --pad-answers 8 --out new", "not chats"),
        ("--init causal --max-length 32 --out run", "max_length was 64 and is now 32"),
        ("--init run/model --out run", "would replace it"),
    ] {
        let refusal = printed(&workspace, "code_dllm", &format!("--data code {more}"), 1);
        assert!(refusal.contains(phrase), "{refusal}");
    }
    printed(&workspace, "code_dllm", "--temperature=-1", 2);
    printed(&workspace, "code_dllm", "--init causal --width 32", 2);
}

#[test]
fn on_chats_it_pads_the_answers_and_exports_the_template() {
    let workspace = with_code(9);
    fs::write(workspace.path("chat.jsonl"), json!({"prompt": "q", "response": "a"}).to_string())
        .unwrap();
    let flags = "--data chat.jsonl --init causal --pad-answers 48 --samples 1 --out run";
    printed(&workspace, "code_dllm", flags, 0);
    assert_eq!(series(&workspace.path("run"), "tokens"), [48.0]);
    let model = exported(&workspace, "run");
    assert!(model.tokenizer.chat_template().is_some() && model.stop_ids() == [0, 259]);
}

#[test]
fn mock_tokens_train_both_examples() {
    let workspace = with_code(9);
    fs::write(workspace.path("lengths.csv"), "30\n200\n45\n12\n").unwrap();
    let mock =
        format!(r#"--mock {{"mode":"file","path":"lengths.csv"}} {SHORT} --steps 2 --samples 0"#);
    printed(&workspace, "code_dllm", &format!("{mock} {SMALL} --out diffusion"), 0);
    printed(&workspace, "chat_sft", &format!("{mock} --init causal --out chat"), 0);
    assert_eq!(["diffusion", "chat"].map(|run| series(&workspace.path(run), "loss").len()), [2, 2]);
}

#[test]
fn chat_sft_teaches_a_base_model_to_chat_without_data() {
    let workspace = with_code(9);
    let flags = "--init causal --steps 8 --lr 1e-2 --eval-every 4 --samples 1 --out run";
    let output = printed(&workspace, "chat_sft", flags, 0);
    for phrase in
        ["no --data", "--- before training\n<|im_start|>user\nWhat is", "--- after training"]
    {
        assert!(output.contains(phrase), "{output}");
    }
    let validation = series(&workspace.path("run"), "valid_loss");
    assert!(validation[1] < validation[0]);
    let model = exported(&workspace, "run");
    assert!(model.tokenizer.chat_template().is_some() && model.stop_ids() == [0, 258]);
}

#[test]
#[cfg(target_os = "linux")]
fn one_sample_of_16384_tokens_trains_in_under_a_gigabyte() {
    let workspace = Workspace::new();
    fs::write(workspace.path("lengths.csv"), "16384").unwrap();
    let mock = r#"--mock {"mode":"file","path":"lengths.csv"} --layers 2 --width 128"#;
    let flags = format!("{mock} --max-length 16384 --tokens-per-step 16384 --steps 1 --out run");
    let output = printed(&workspace, "code_dllm", &flags, 0);
    assert_eq!(series(&workspace.path("run"), "tokens"), [16384.0]);
    assert!(crate::example::peak_memory(&output) < 950, "{output}");
}
