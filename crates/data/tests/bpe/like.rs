//! New vocabularies for tokenizers that exist.

use std::fs;

use emberloom_data::bpe::{BpeKind, BpeTrainer};
use emberloom_data::chat::{Conversation, Message};
use emberloom_data::{HfTokenizer, Tokenizer};
use serde_json::json;

use crate::support::*;

#[test]
fn an_untrained_llama_keeps_its_stages_and_gets_its_bytes() {
    let trained = train(like(&llama2(), 1000), &code());
    assert_notes(&trained, "split at word starts");
    let (old, new) = (llama2(), file(&trained.tokenizer));
    for stage in ["normalizer", "pre_tokenizer", "decoder"] {
        assert_eq!(new[stage], old[stage]);
    }
    let ids = ["<unk>", "<s>", "</s>", "<0x00>", "<0xFF>"].map(|it| trained.tokenizer.token_id(it));
    assert_eq!(ids, [0, 1, 2, 3, 258].map(Some));
    assert_eq!(trained.tokenizer.vocab_size(), 1000);
    assert!(trained.tokenizer.token_id("▁▁▁▁").is_some());
    assert_eq!(spelled(&trained.tokenizer, "let 😀"), "<s> ▁let ▁ <0xF0> <0x9F> <0x98> <0x80>");
}

#[test]
fn byte_tokens_follow_the_decoder_and_are_never_added_tokens() {
    let mut old = llama2();
    old["model"] = json!({"type": "BPE", "vocab": {}, "merges": []});
    old["added_tokens"][0] = added(902, "<0xC3>", true);
    let tokenizer = train(like(&old, 300), &["ab"]).tokenizer;
    assert_eq!(spelled(&tokenizer, "é"), "<s> ▁ <0xC3> <0xA9>");
    assert_eq!(file(&tokenizer)["added_tokens"].as_array().unwrap().len(), 2);
}

#[test]
fn every_kind_of_post_processor_gets_the_new_ids() {
    let bert = json!({"type": "BertProcessing", "cls": ["[CLS]", 101], "sep": ["[SEP]", 102]});
    for post_processor in [json!({"type": "Sequence", "processors": [bert]}), bert] {
        let old = json!({
            "added_tokens": [added(100, "[UNK]", true), added(102, "[SEP]", true)],
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": post_processor,
            "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": false},
            "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
                      "max_input_chars_per_word": 100, "vocab": {"[UNK]": 100}},
        });
        let trained = train(like(&old, 100).min_frequency(2), &["sing ring"]);
        assert_notes(&trained, "a WordPiece model");
        assert_eq!(spelled(&trained.tokenizer, "ring z"), "[CLS] r ##ing [UNK]");
        let ids = trained.tokenizer.encode("sing").unwrap();
        assert_eq!(trained.tokenizer.decode(&ids).unwrap(), "[CLS] sing [SEP]");
    }
}

#[test]
fn a_suffix_marks_the_ends_of_words() {
    let model = json!({"type": "BPE", "end_of_word_suffix": "</w>", "vocab": {}, "merges": []});
    let old = json!({"pre_tokenizer": {"type": "Whitespace"}, "model": model});
    let trained = train(like(&old, 100).min_frequency(2), &["low slow lower"]);
    assert_notes(&trained, "<unk> stands for");
    assert_eq!(spelled(&trained.tokenizer, "slow lows ?"), "s low</w> lo w s</w> <unk>");
}

#[test]
fn an_added_token_that_is_not_special_is_cut_out_before_counting() {
    let mut old = llama2();
    old["added_tokens"][0] = added(902, "<tool>", false);
    let tokenizer = train(like(&old, 400), &["ab<tool>ab<tool>"]).tokenizer;
    assert_eq!(spelled(&tokenizer, "ab<tool>"), "<s> ▁ab <tool>");
    assert_eq!(tokenizer.token_id("t"), None);
}

#[test]
fn the_chat_template_and_the_named_tokens_are_kept() {
    let first = BpeTrainer::new(BpeKind::ByteLevel, 300).special_tokens(["<stop>"]);
    let template = "{% for turn in messages %}{{ turn.content }}{{ eos_token }}{% endfor %}";
    let first = train(first, &["abc"]).tokenizer.with_end_token("<stop>").unwrap();
    let folder = saved(&first.with_chat_template(template).unwrap());

    let second = train(BpeTrainer::like(&folder, 300).unwrap(), &["xyz"]).tokenizer;
    let second = HfTokenizer::load(saved(&second)).unwrap();
    let chat = second.encode_chat(&Conversation::new([Message::assistant("xyz")])).unwrap();
    assert_eq!(chat.tokens(), [second.token_id("xyz").unwrap(), 0]);

    // A file of another name has nothing to do with the folder's tokenizer.
    fs::write(folder.path().join("other.json"), llama2().to_string()).unwrap();
    let other = BpeTrainer::like(folder.path().join("other.json"), 300).unwrap();
    assert_eq!(train(other, &["xyz"]).tokenizer.token_id("<stop>"), None);

    // Saved over another tokenizer, one leaves nothing of it.
    train(BpeTrainer::new(BpeKind::Smiles, 200), &["CC"]).tokenizer.save(&folder).unwrap();
    assert!(!folder.path().join("chat_template.jinja").exists());
}

#[test]
fn a_file_that_is_no_tokenizer_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.json");
    assert_error(BpeTrainer::like(&path, 300), "old.json");
    let unknown_stage = json!({"normalizer": {"type": "Nothing"}, "model": {}});
    for content in ["{".into(), "{}".into(), unknown_stage.to_string()] {
        fs::write(&path, content).unwrap();
        assert_error(BpeTrainer::like(&path, 300), "old.json is no tokenizer");
    }
}
