use std::fmt::Debug;
use std::fs;

use emberloom_core::{Result, Seed};
use emberloom_data::bpe::{BpeTrainer, TrainedBpe};
use emberloom_data::{DataFiles, HfTokenizer, InMemory, TextSource};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Texts that tokenizers tend to change.
pub(crate) const AWKWARD: [&str; 9] = [
    "",
    " ",
    "  two leading, one trailing ",
    "tab\tand\r\nline ends\n\n",
    "a ▁ that is no space▁▁",
    "\u{E000}\u{E000}0\u{E000}1▁",
    "<0x41> <0x+A> <s>x</s> <unk><|endoftext|> y",
    "naïve 中文 😀 e\u{301} \0 \u{FFFD} \u{FEFF}",
    "it's 1,000.5 . don't",
];

/// Real code: some of this crate's.
pub(crate) fn code() -> Vec<String> {
    let folder = std::path::absolute("src/source").unwrap();
    let mut texts = Vec::new();
    let files = DataFiles::source_tree([folder]).unwrap();
    files
        .read(&mut |text| {
            texts.push(text.to_owned());
            Ok(())
        })
        .unwrap();
    texts
}

/// Lines of words that are made of syllables, of which most occur once.
pub(crate) fn babble(lines: usize, seed: u64) -> Vec<String> {
    let mut random = Seed::new(seed).random();
    let mut word = || {
        let syllables =
            (0..1 + random.below(5)).map(|_| (random.uniform().powi(2) * 500.0) as usize);
        let letters = syllables.flat_map(|it| [it % 20, 20 + it / 20 % 5, it / 100 * 3]);
        String::from_iter(letters.map(|letter| char::from(b'a' + letter as u8)))
    };
    (0..lines).map(|_| Vec::from_iter((0..50).map(|_| word())).join(" ")).collect()
}

pub(crate) fn try_train(trainer: BpeTrainer, texts: &[impl AsRef<str>]) -> Result<TrainedBpe> {
    trainer.train(&InMemory::new(Vec::from_iter(texts.iter().map(AsRef::as_ref))))
}

pub(crate) fn train(trainer: BpeTrainer, texts: &[impl AsRef<str>]) -> TrainedBpe {
    try_train(trainer, texts).unwrap()
}

pub(crate) fn saved(tokenizer: &HfTokenizer) -> TempDir {
    let folder = TempDir::new().unwrap();
    tokenizer.save(&folder).unwrap();
    folder
}

/// Its `tokenizer.json`.
pub(crate) fn file(tokenizer: &HfTokenizer) -> Value {
    let folder = saved(tokenizer);
    serde_json::from_slice(&fs::read(folder.path().join("tokenizer.json")).unwrap()).unwrap()
}

/// The tokens of `text`, between spaces.
pub(crate) fn spelled(tokenizer: &HfTokenizer, text: &str) -> String {
    let reference: tokenizers::Tokenizer = file(tokenizer).to_string().parse().unwrap();
    let ids = tokenizer.encode_prompt(text).unwrap();
    Vec::from_iter(ids.iter().map(|&id| reference.id_to_token(id).unwrap())).join(" ")
}

pub(crate) fn like(tokenizer: &Value, vocab_size: usize) -> BpeTrainer {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("old.json"), tokenizer.to_string()).unwrap();
    BpeTrainer::like(folder.path().join("old.json"), vocab_size).unwrap()
}

pub(crate) fn added(id: u32, token: &str, special: bool) -> Value {
    json!({"id": id, "content": token, "single_word": false, "lstrip": false, "rstrip": false,
           "normalized": false, "special": special})
}

/// The stages of Llama 2's tokenizer, untrained, with special tokens at ids that will not last.
pub(crate) fn llama2() -> Value {
    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let frame = json!([{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]);
    json!({
        "added_tokens": [added(902, "</s>", true), added(900, "<unk>", true), added(901, "<s>", true)],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")]},
        "pre_tokenizer": null,
        "post_processor": {"type": "TemplateProcessing", "single": frame, "pair": frame,
            "special_tokens": {"<s>": {"id": "<s>", "ids": [901], "tokens": ["<s>"]}}},
        "decoder": {"type": "Sequence", "decoders": [replace("▁", " "), {"type": "ByteFallback"},
            {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
        "model": {"type": "BPE", "unk_token": "<unk>", "fuse_unk": true, "byte_fallback": true,
            "vocab": {}, "merges": []},
    })
}

#[track_caller]
pub(crate) fn assert_error<T: Debug>(result: Result<T>, phrase: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(phrase), "{message:?} lacks {phrase:?}");
}

#[track_caller]
pub(crate) fn assert_notes(trained: &TrainedBpe, phrase: &str) {
    assert!(trained.report.to_string().contains(phrase), "{} lacks {phrase:?}", trained.report);
}
