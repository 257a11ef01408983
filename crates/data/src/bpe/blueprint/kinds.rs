//! The tokenizers that can be made from nothing.

use std::fmt;
use std::str::FromStr;

use emberloom_core::{Error, Result, choose};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokenizers::AddedToken;

use super::{Blueprint, ModelOptions, Stages, Symbols};
use crate::smiles::{END, PAD, START, UNKNOWN};
use crate::tokenizer::Config;

/// What a new tokenizer's tokens are made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BpeKind {
    /// Bytes, within the words of GPT-2's pattern. Texts end with `<|endoftext|>`.
    #[default]
    ByteLevel,
    /// Bytes, with the normalizer (NFC) and the pattern of Qwen2. Transformers splits text in that
    /// way for every Qwen2 model, whatever its `tokenizer.json` says.
    Qwen2,
    /// Characters, with `▁` for a space and bytes for what the alphabet lacks. Texts start with
    /// `<s>` and end with `</s>`.
    #[serde(rename = "sentencepiece")]
    SentencePiece,
    /// The atoms, bonds and ring labels of molecules, so that no token holds half of `Cl` or `[nH]`.
    /// The special tokens are those of [`SmilesTokenizer`](crate::smiles::SmilesTokenizer).
    Smiles,
}

impl FromStr for BpeKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let kinds = [Self::ByteLevel, Self::Qwen2, Self::SentencePiece, Self::Smiles];
        choose("the kind of tokenizer", &name.replace('-', "_"), kinds)
    }
}

impl fmt::Display for BpeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ByteLevel => "byte_level",
            Self::Qwen2 => "qwen2",
            Self::SentencePiece => "sentencepiece",
            Self::Smiles => "smiles",
        })
    }
}

impl From<BpeKind> for Blueprint {
    fn from(kind: BpeKind) -> Self {
        match kind {
            BpeKind::ByteLevel => byte_level(),
            BpeKind::Qwen2 => qwen2(),
            BpeKind::SentencePiece => sentencepiece(),
            BpeKind::Smiles => smiles(),
        }
    }
}

fn byte_level() -> Blueprint {
    let stage = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    let stages = Stages { pre_tokenizer: stage.clone(), decoder: stage, ..Stages::default() };
    blueprint(Symbols::Bytes, stages, &[("eos_token", "<|endoftext|>")])
}

fn qwen2() -> Blueprint {
    const PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    let mut blueprint = byte_level();
    let split = json!({"type": "Split", "pattern": {"Regex": PATTERN}, "behavior": "Isolated", "invert": false});
    let mut bytes = blueprint.stages.pre_tokenizer.take();
    bytes["use_regex"] = false.into();
    blueprint.stages.normalizer = json!({"type": "NFC"});
    blueprint.stages.pre_tokenizer = json!({"type": "Sequence", "pretokenizers": [split, bytes]});
    blueprint
}

/// Unlike Llama 2's, it puts no space before a text and escapes a `▁` that the text itself has,
/// since either would keep some texts from coming back as they were.
fn sentencepiece() -> Blueprint {
    const ESCAPE: &str = "\u{E000}";
    let (escaped_escape, escaped_space) = (&format!("{ESCAPE}0"), &format!("{ESCAPE}1"));
    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let normalizers =
        [replace(ESCAPE, &**escaped_escape), replace("▁", escaped_space), replace(" ", "▁")];
    let decoders = [
        replace("▁", " "),
        json!({"type": "ByteFallback"}),
        json!({"type": "Fuse"}),
        replace(escaped_space, "▁"),
        replace(escaped_escape, ESCAPE),
    ];
    let stages = Stages {
        normalizer: json!({"type": "Sequence", "normalizers": normalizers}),
        post_processor: template("<s>", None),
        decoder: json!({"type": "Sequence", "decoders": decoders}),
        ..Stages::default()
    };
    let named = [("unk_token", "<unk>"), ("bos_token", "<s>"), ("eos_token", "</s>")];
    let mut blueprint = blueprint(Symbols::Characters, stages, &named);
    blueprint.options.byte_fallback = true;
    blueprint
}

fn smiles() -> Blueprint {
    let (post_processor, decoder) = (template(START, Some(END)), json!({"type": "Fuse"}));
    let named =
        [("pad_token", PAD), ("bos_token", START), ("eos_token", END), ("unk_token", UNKNOWN)];
    blueprint(Symbols::Atoms, Stages { post_processor, decoder, ..Stages::default() }, &named)
}

fn blueprint(symbols: Symbols, stages: Stages, named: &[(&str, &str)]) -> Blueprint {
    let tokens = named.iter().map(|&(name, token)| (name.into(), token.into())).collect();
    let config = Config { tokens, ..Config::default() };
    let unk_token = config.tokens.get("unk_token").cloned();
    Blueprint {
        stages,
        options: ModelOptions { unk_token, ..ModelOptions::default() },
        added: named.iter().map(|&(_, token)| AddedToken::from(token, true)).collect(),
        config,
        symbols,
        notes: Vec::new(),
    }
}

/// A post-processor that puts these tokens around each text. Their ids are filled in later.
fn template(start: &str, end: Option<&str>) -> Value {
    let framed = |text, type_id| {
        let special = |token| json!({"SpecialToken": {"id": token, "type_id": type_id}});
        let text = json!({"Sequence": {"id": text, "type_id": type_id}});
        Vec::from_iter([special(start), text].into_iter().chain(end.map(special)))
    };
    let tokens = [start].into_iter().chain(end);
    let tokens = tokens.map(|token| (token, json!({"id": token, "ids": [0], "tokens": [token]})));
    json!({
        "type": "TemplateProcessing",
        "single": framed("A", 0),
        "pair": ([framed("A", 0), framed("B", 1)].concat()),
        "special_tokens": Value::from_iter(tokens),
    })
}
