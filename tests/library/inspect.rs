//! The `inspect` example's output, on files that are small enough to check by eye.

use std::fs;

use serde_json::{Value, json};

use crate::example::{Workspace, example};

/// The JSON lines on stdout.
fn lines(workspace: &Workspace, arguments: &str) -> Vec<Value> {
    let output = workspace
        .program(example("inspect"))
        .args(arguments.split(' '))
        .arg("--json")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

fn printed(workspace: &Workspace, arguments: &str, code: i32) -> String {
    crate::example::printed(workspace, "inspect", arguments, code)
}

fn with_files() -> Workspace {
    let workspace = Workspace::new();
    let words = ["<|im_start|>", "<|im_end|>", "user", "assistant", "hi", "ho", "?"];
    let vocabulary: serde_json::Map<_, _> =
        words.iter().zip(0..).map(|(word, id)| (word.to_string(), json!(id))).collect();
    let special = |id: usize| json!({ "id": id, "content": words[id], "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false });
    let tokenizer = json!({
        "added_tokens": [special(0), special(1)],
        "pre_tokenizer": { "type": "WhitespaceSplit" },
        "model": { "type": "WordLevel", "vocab": vocabulary, "unk_token": "?" },
    });
    let files = [
        ("tokenizer.json", tokenizer.to_string()),
        ("tokenizer_config.json", json!({ "eos_token": words[1] }).to_string()),
        ("texts.csv", "id,text\n1,hi ho\n2,\n".to_owned()),
        ("chat.jsonl", json!({ "instruction": "hi", "output": "ho" }).to_string()),
        ("lengths.csv", "5\n4\n6\n3\n".to_owned()),
    ];
    files.iter().for_each(|(name, content)| fs::write(workspace.path(name), content).unwrap());
    workspace
}

#[test]
fn records_are_texts_or_messages_and_skips_are_counted() {
    let workspace = with_files();
    let chat = json!({ "messages": [{ "role": "user", "content": "hi" }, { "role": "assistant", "content": "ho" }] });
    assert_eq!(
        lines(&workspace, "records --data texts.csv chat.jsonl"),
        [json!({ "text": "hi ho" }), chat]
    );
    assert_eq!(lines(&workspace, "records --smiles --data molecules.smi").len(), 200);
    let summary = printed(&workspace, "records --data texts.csv", 0);
    assert!(summary.contains("blank records: 1") && summary.contains("4 to 7"), "{summary}");
}

#[test]
fn tokens_mark_the_answer_and_its_end() {
    let workspace = with_files();
    let expected = [
        json!({ "ids": [4, 5, 1], "trained": [0, 1, 1] }),
        json!({ "ids": [0, 2, 4, 1, 0, 3, 5, 1], "trained": [0, 0, 0, 0, 0, 0, 1, 1] }),
    ];
    assert_eq!(lines(&workspace, "tokens --data texts.csv chat.jsonl --tokenizer ."), expected);
    assert!(
        printed(&workspace, "tokens --data chat.jsonl --tokenizer .", 0)
            .contains("«ho <|im_end|>»")
    );
}

#[test]
fn a_plan_lists_groups_and_too_small_a_capacity_is_refused() {
    let workspace = with_files();
    let expected = json!({ "steps": [[[0, 2, [2, 3]], [2, 2, [0, 1]]]] });
    assert_eq!(
        lines(&workspace, "plan --lengths lengths.csv --dp 2 --cp 2 --capacity 5"),
        [expected]
    );
    assert!(
        printed(&workspace, "plan --lengths lengths.csv --dp 2 --capacity 9", 0)
            .contains("100.0% full")
    );

    let mock = r#"--mock {"mode":"file","path":"lengths.csv"}"#;
    assert!(
        printed(&workspace, &format!("plan {mock} --dp 1 --capacity 4 --max-length 4"), 0)
            .contains("4 at most")
    );
    for (source, scheduler) in
        [("--lengths lengths.csv", ""), (mock, ""), (mock, " --scheduler default_dynamic_cp")]
    {
        let refusal =
            printed(&workspace, &format!("plan {source} --dp 2 --capacity 2{scheduler}"), 1);
        assert!(refusal.contains("the capacity is 2"), "{refusal}");
    }
}

#[test]
fn a_path_that_is_taken_for_a_hub_id_says_so() {
    let refusal = printed(&Workspace::new(), "records --data dta/train", 1);
    assert!(
        refusal.contains(if cfg!(feature = "hub") {
            "no path dta/train exists"
        } else {
            "dta/train"
        }),
        "{refusal}"
    );
}
