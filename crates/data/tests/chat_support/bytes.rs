//! A small tokenizer in Hugging Face's format.

use std::fs;

use emberloom_data::HfTokenizer;
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

/// A folder with a byte-level tokenizer that puts `<s>` before a text, and lacks the character `~`.
/// Its few merges can join an answer to the white space around it.
pub(crate) fn folder(config: Value) -> TempDir {
    let special = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"];
    let merges = [["Ġ", "A"], ["A", "Ġ"], ["Ċ", "Ċ"], ["|", "i"], ["<", "|i"]];
    let mut bytes: Vec<_> = ByteLevel::alphabet().into_iter().filter(|&it| it != '~').collect();
    bytes.sort_unstable();
    let tokens = special.map(String::from).into_iter().chain(bytes.into_iter().map(String::from));
    let tokens = tokens.chain(merges.map(|pair| pair.concat()));
    let vocab: Map<_, _> = tokens.zip(0..).map(|(token, id)| (token, json!(id))).collect();
    let added = special.map(|token| {
        json!({"id": vocab[token], "content": token, "special": true, "normalized": false,
               "single_word": false, "lstrip": false, "rstrip": false})
    });
    let level = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true,
                       "use_regex": false});
    let frame = json!([{"SpecialToken": {"id": "<s>", "type_id": 0}},
                       {"Sequence": {"id": "A", "type_id": 0}}]);
    let tokenizer = json!({
        "added_tokens": added,
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "pre_tokenizer": level,
        "decoder": level,
        "post_processor": {"type": "TemplateProcessing", "single": frame, "pair": frame,
            "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}}},
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    });
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();
    fs::write(folder.path().join("tokenizer_config.json"), config.to_string()).unwrap();
    folder
}

/// That tokenizer, with no chat template.
pub(crate) fn tokenizer() -> HfTokenizer {
    let config = json!({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "pad_token": "</s>"});
    HfTokenizer::load(folder(config)).unwrap()
}
