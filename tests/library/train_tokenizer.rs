//! The `train_tokenizer` example as a process, which is the only way to see its peak memory.

use std::fs;

use emberloom::Seed;
use emberloom::prelude::*;

use crate::example::{self, Workspace};

fn printed(workspace: &Workspace, flags: &str, code: i32) -> String {
    example::printed(workspace, "train_tokenizer", flags, code)
}

#[test]
fn it_writes_a_tokenizer_and_ends_with_its_figures() {
    let workspace = Workspace::new();
    let flags = "--data molecules.smi --vocab-size 200 --kind smiles --out new/tokenizer.json";
    let output = printed(&workspace, flags, 0);
    for phrase in ["counting words", "learning merges", "bytes per token on", "peak memory"] {
        assert!(output.contains(phrase), "{output}");
    }
    assert_eq!(HfTokenizer::load(workspace.path("new")).unwrap().vocab_size(), 200);

    printed(&workspace, "--data molecules.smi --vocab-size 50 --like new --out like.json", 0);
    assert_eq!(HfTokenizer::load(workspace.path("like.json")).unwrap().vocab_size(), 50);
}

#[test]
fn a_mistake_is_named_and_nothing_is_written() {
    let workspace = Workspace::new();
    fs::write(workspace.path("empty.txt"), "").unwrap();
    for (flags, code, phrase) in [
        ("--data empty.txt --vocab-size 300", 1, "no records in empty.txt"),
        ("--data molecules.smi --vocab-size 9", 1, "the vocabulary size is 9"),
        ("--data missing.txt --vocab-size 300 --memory-mb 8", 1, "needs at least"),
        ("--data molecules.smi --vocab-size 300 --like missing.json", 1, "no missing.json"),
        (
            "--data molecules.smi --vocab-size 300 --kind words",
            2,
            "byte_level, qwen2, sentencepiece",
        ),
    ] {
        let output = printed(&workspace, &format!("{flags} --out new.json"), code);
        assert!(output.contains(phrase) && !workspace.path("new.json").exists(), "{output}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn one_line_of_50_mb_and_ever_new_words_stay_within_the_budget() {
    let (workspace, mut random) = (Workspace::new(), Seed::new(0).random());
    let mut letters = |symbols: &[u8], len| -> Vec<u8> {
        (0..len).map(|_| symbols[random.below(symbols.len())]).collect()
    };
    fs::write(workspace.path("line.txt"), letters(b"abcdefghijklmnop", 50_000_000)).unwrap();
    let lines = letters(b"abcdefghijklmno ", 40_000_000);
    fs::write(workspace.path("words.txt"), Vec::from_iter(lines.chunks(999)).join(&b'\n')).unwrap();

    for (file, budget, note) in [("line.txt", 128, "were cut"), ("words.txt", 64, "did not fit")] {
        let flags = format!("--data {file} --memory-mb {budget} --kind sentencepiece");
        let output = printed(&workspace, &format!("{flags} --vocab-size 2000 --out new.json"), 0);
        assert!(example::peak_memory(&output) <= budget && output.contains(note), "{output}");
    }
    let flags = "--data line.txt --memory-mb 52 --vocab-size 300 --out new.json";
    assert!(printed(&workspace, flags, 0).contains("over the budget. A record is held whole"));
}
