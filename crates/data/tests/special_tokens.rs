//! Naming and adding special tokens, and what a saved tokenizer keeps.

#[path = "chat_support/bytes.rs"]
mod bytes;
mod python;

use std::fs;

use bytes::{folder, tokenizer};
use emberloom_data::chat::{Conversation, Message};
use emberloom_data::{HfTokenizer, Tokenizer};
use serde_json::{Value, json};
use tempfile::TempDir;

fn saved(tokenizer: &HfTokenizer) -> TempDir {
    let folder = TempDir::new().unwrap();
    tokenizer.save(&folder).unwrap();
    folder
}

#[test]
fn a_new_token_takes_the_next_id_and_survives_a_save() {
    let plain = tokenizer();
    let next = plain.vocab_size() as u32;
    let masked = plain.clone().with_special_token("mask_token", "<M>").unwrap();
    assert_eq!((plain.mask_id(), masked.mask_id()), (None, Some(next)));
    assert_eq!(masked.vocab_size(), plain.vocab_size() + 1);
    assert_ne!(masked.fingerprint(), plain.fingerprint());
    // No data can spell a mask.
    assert_eq!(masked.encode("a <M>").unwrap(), plain.encode("a <M>").unwrap());

    let again = masked.clone().with_special_token("mask_token", "<M>").unwrap();
    assert_eq!(again.fingerprint(), masked.fingerprint());
    let padded = masked.with_special_token("pad_token", "<P>").unwrap();
    let loaded = HfTokenizer::load(saved(&padded)).unwrap();
    assert_eq!((loaded.mask_id(), loaded.pad_id()), (Some(next), Some(next + 1)));
    assert_eq!(loaded.fingerprint(), padded.fingerprint());
}

#[test]
fn a_known_token_keeps_its_id() {
    for token in ["<|im_end|>", "<|i"] {
        let named = tokenizer().with_special_token("mask_token", token).unwrap();
        assert_eq!(named.mask_id(), tokenizer().token_id(token));
        assert_eq!(named.vocab_size(), tokenizer().vocab_size());
    }
}

#[test]
fn earlier_settings_stay_and_the_template_knows_the_name() {
    let named = tokenizer().with_chat_template("{{ mask_token }}{{ messages[0].content }}");
    let named = named.unwrap().parse_special_tokens(true);
    let named = named.with_special_token("mask_token", "<M>").unwrap();
    let ids = named.encode_chat_prompt(&Conversation::new([Message::user("<M>")])).unwrap();
    assert_eq!(ids, [named.mask_id().unwrap(); 2]);
}

#[test]
fn a_name_or_token_that_would_not_load_again_is_refused() {
    for (name, token, fault) in [("mask", "<M>", "end in `_token`"), ("mask_token", "", "empty")] {
        let error = tokenizer().with_special_token(name, token).unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}

#[test]
fn a_save_keeps_the_end_token_and_the_settings_of_transformers() {
    let config = json!({"eos_token": "</s>", "model_max_length": 512, "padding_side": "left",
                        "tokenizer_class": "GPT2Tokenizer", "add_bos_token": false});
    let source = folder(config);
    let legacy = json!({"eos_token": "</s>",
                        "additional_special_tokens": [{"content": "<|im_start|>"}, "<|im_end|>"]});
    fs::write(source.path().join("special_tokens_map.json"), legacy.to_string()).unwrap();
    let changed = HfTokenizer::load(&source).unwrap().with_end_token("<|im_end|>").unwrap();
    changed.save(&source).unwrap();
    assert_eq!(HfTokenizer::load(&source).unwrap().end_id(), changed.token_id("<|im_end|>"));

    let config = fs::read(source.path().join("tokenizer_config.json")).unwrap();
    let config: Value = serde_json::from_slice(&config).unwrap();
    assert_eq!(config["model_max_length"], 512);
    assert_eq!(config["padding_side"], "left");
    assert_eq!(config["additional_special_tokens"], json!(["<|im_start|>", "<|im_end|>"]));
    assert_eq!(config["tokenizer_class"], "PreTrainedTokenizerFast");
    assert_eq!(config.get("add_bos_token"), None);
}

#[test]
#[ignore = "needs EMBERLOOM_PYTHON and EMBERLOOM_TEST_TOKENIZER"]
fn python_gives_our_ids_and_finds_the_settings() {
    let smol = HfTokenizer::load(python::required("EMBERLOOM_TEST_TOKENIZER")).unwrap();
    let ours = smol.with_end_token("<|endoftext|>").unwrap().parse_special_tokens(true);
    let ours = ours.with_special_token("mask_token", "<M>").unwrap();
    // The vocabulary has this one, as a plain token.
    let ours = ours.with_special_token("sep_token", "===").unwrap();
    let (folder, texts) = (saved(&ours), ["def <M>(a):<M><M> b <M\n<|endoftext|>", "a ==== b"]);
    let attributes = json!({
        "mask_token_id": 49152,
        "sep_token_id": ours.token_id("==="),
        "eos_token_id": 0,
        "model_max_length": 8192,
        "extra_special_tokens": ["<|im_start|>", "<|im_end|>"],
    });

    let content = json!({"folders": [folder.path()], "texts": texts, "attributes": attributes});
    let [answers]: [Vec<(Vec<u32>, String)>; 1] = python::ask("tokenizer_oracle.py", &content);
    assert_eq!(answers, texts.map(|text| (ours.encode_prompt(text).unwrap(), text.to_owned())));
}
