//! Tokenizers and their chat templates.

use std::path::{Path, PathBuf};

use emberloom_core::{Result, TokenSample};
use emberloom_data::bpe::BpeTrainer;
use emberloom_data::chat::{Conversation, Message, ToolCall};
use emberloom_data::smiles::SmilesTokenizer;
use emberloom_data::{HfTokenizer, InMemory, Tokenizer};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::Trial;
use crate::{byte_tokenizer, replace, trial, write};

const TEMPLATE: &str = include_str!("../chat_support/tools.jinja");
const TEXT: &str = "a ab  é 12";

/// Damage may leave a tokenizer that loads and then refuses a text. By then it has no file to name.
fn load_and_use(file: &Path) -> Result<TokenSample> {
    let tokenizer = HfTokenizer::load(file.parent().unwrap())?;
    assert!(tokenizer.vocab_size() < 1 << 24, "a model would get a row for each id");
    let call = Message::assistant("").with_tool_call(ToolCall::new("f", r#"{"x": 1}"#).unwrap());
    let turns = [Message::user("a"), call, Message::tool("b"), Message::assistant("ab")];
    let chat = Conversation::new(turns).with_tools([r#"{"name": "f"}"#]).unwrap();
    let used = tokenizer.encode(TEXT).and_then(|ids| tokenizer.decode(&ids));
    used.and_then(|_| tokenizer.encode_chat(&chat)).map_err(|error| error.context(file.display()))
}

/// A tokenizer with so few tokens that most damage lands on its stages.
fn small(folder: &TempDir, model: Value) -> PathBuf {
    let end = json!({"id": 1, "content": "</s>", "special": true, "normalized": false,
                     "single_word": false, "lstrip": false, "rstrip": false});
    let frame = json!([{"Sequence": {"id": "A", "type_id": 0}},
                       {"SpecialToken": {"id": "</s>", "type_id": 0}}]);
    let tokenizer = json!({
        "added_tokens": [end],
        "normalizer": {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "},
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"},
        "post_processor": {"type": "TemplateProcessing", "single": frame, "pair": [],
            "special_tokens": {"</s>": {"id": "</s>", "ids": [1], "tokens": ["</s>"]}}},
        "decoder": {"type": "Strip", "content": "▁", "start": 1, "stop": 0},
        "model": model,
    });
    write(folder, "tokenizer.json", tokenizer.to_string())
}

fn bpe() -> Value {
    let vocab = json!({"<unk>": 0, "</s>": 1, "▁": 2, "a": 3, "b": 4, "ab": 5});
    json!({"type": "BPE", "unk_token": "<unk>", "vocab": vocab, "merges": [["a", "b"]]})
}

#[test]
fn each_kind_of_model() {
    let pieces = json!([["<unk>", 0], ["</s>", 0], ["▁", -1.5], ["a", -2], ["ab", -3]]);
    let word_piece = json!({"type": "WordPiece", "unk_token": "<unk>", "vocab": bpe()["vocab"],
        "continuing_subword_prefix": "##", "max_input_chars_per_word": 100});
    for model in [bpe(), word_piece, json!({"type": "Unigram", "unk_id": 0, "vocab": pieces})] {
        let folder = TempDir::new().unwrap();
        trial(small(&folder, model), load_and_use).run();
    }
}

#[test]
fn a_byte_level_tokenizer() {
    let folder = byte_tokenizer::folder(json!({"eos_token": "</s>"}));
    trial(folder.path().join("tokenizer.json"), load_and_use).cases(64).run();
}

#[test]
fn the_files_beside_a_tokenizer() {
    let config = json!({"eos_token": {"content": "</s>"}, "model_max_length": 2048,
        "chat_template": [{"name": "default", "template": "{% for m in messages %}{{ m.content[:20] }}\n{% endfor %}"}]});
    for (name, content) in [
        ("tokenizer_config.json", config.to_string()),
        ("special_tokens_map.json", json!({"eos_token": "</s>"}).to_string()),
        ("chat_template.jinja", TEMPLATE.to_owned()),
        (
            "additional_chat_templates/tool_use.jinja",
            TEMPLATE.replace("tojson }}", "tojson(indent=2) }}"),
        ),
    ] {
        let folder = TempDir::new().unwrap();
        let tokenizer = small(&folder, bpe());
        let read = move || load_and_use(&tokenizer);
        Trial::new(write(&folder, name, content), read).naming(&folder).run();
    }
}

#[test]
fn a_broken_template_is_blamed_on_its_own_file() {
    let inline = json!({"chat_template": "{% if"}).to_string();
    for (name, content) in [("chat_template.jinja", "{% if"), ("tokenizer_config.json", &inline)] {
        let folder = TempDir::new().unwrap();
        write(&folder, name, content);
        let error = HfTokenizer::load(small(&folder, bpe())).unwrap_err().to_string();
        assert!(error.contains(&format!("{name}: the chat template is broken")), "{error}");
    }
}

#[test]
fn a_cut_decoder_and_a_huge_id_are_plain_errors() {
    let folder = TempDir::new().unwrap();
    let trial = trial(small(&folder, bpe()), load_and_use);
    let error = trial.refusal(|bytes| replace(bytes, r#""start":"#, r#""start""#));
    assert!(error.contains("tokenizer.json: expected `:` at line 1"), "{error}");
    let error = trial.refusal(|bytes| replace(bytes, r#""ab":5"#, r#""ab":4294967295"#));
    assert!(error.contains(r#""ab" has the id 4294967295, but there are 6 tokens"#), "{error}");
}

#[test]
fn a_stage_that_panics_in_use_gives_an_error() {
    let folder = TempDir::new().unwrap();
    let trial = trial(small(&folder, bpe()), load_and_use);
    // The trie of this map ends after its root.
    let map = r#""type":"Precompiled","precompiled_charsmap":"BAAAAAAAAAA=""#;
    for (old, new) in [(r#""stop":0"#, r#""stop":9"#), (r#""type":"Replace""#, map)] {
        let error = trial.refusal(|bytes| replace(bytes, old, new));
        assert!(error.contains("the tokenizer is damaged"), "{error}");
    }
}

#[test]
fn a_broken_frame_is_refused_before_any_training() {
    let folder = TempDir::new().unwrap();
    let trial = trial(small(&folder, bpe()), |file| BpeTrainer::like(file, 300));
    let error = trial.refusal(|bytes| replace(bytes, r#"{"</s>":{"#, r#"{"<.s>":{"#));
    assert!(error.contains("the tokenizer is damaged"), "{error}");
}

#[test]
fn a_smiles_tokenizer() {
    let folder = TempDir::new().unwrap();
    SmilesTokenizer::fit(&InMemory::new(["CCO", "c1ccccc1Cl"])).unwrap().save(&folder).unwrap();
    trial(folder.path().join("tokenizer.json"), |file| {
        let tokenizer = SmilesTokenizer::load(file)?;
        drop(tokenizer.encode("CCCl").and_then(|ids| tokenizer.decode(&ids)));
        Ok(())
    })
    .run();
}

#[test]
fn a_tokenizer_to_train_another_like() {
    let folder = TempDir::new().unwrap();
    trial(small(&folder, bpe()), |file| {
        drop(BpeTrainer::like(file, 300)?.threads(1).train(&InMemory::new([TEXT])));
        Ok(())
    })
    .run();
}
