//! Takes a blueprint from a tokenizer that exists.

use std::path::Path;

use emberloom_core::{Error, Result};
use serde::Deserialize;
use tokenizers::AddedToken;

use super::{Blueprint, ModelOptions, Stages, Symbols, post_processor, stages};
use crate::bpe::vocabulary::is_byte_token;
use crate::tokenizer::{Config, read_tokenizer};

/// What is kept of `tokenizer.json`. The old vocabulary is passed over, and takes no memory.
#[derive(Deserialize)]
struct File {
    #[serde(default)]
    added_tokens: Vec<Added>,
    #[serde(flatten)]
    stages: Stages,
    model: Model,
}

#[derive(Deserialize)]
struct Added {
    id: u32,
    #[serde(flatten)]
    token: AddedToken,
}

#[derive(Deserialize)]
struct Model {
    r#type: Option<String>,
    unk_token: Option<String>,
    /// Unigram's way to name it.
    unk_id: Option<u32>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    fuse_unk: Option<bool>,
    byte_fallback: Option<bool>,
}

impl Blueprint {
    pub(in crate::bpe) fn like(path: &Path) -> Result<Self> {
        let (file, json, config) = read_tokenizer(path)?;
        let blueprint = serde_json::from_str(&json).map_err(Error::data).and_then(|parsed| {
            let blueprint = Self::keep(parsed, config);
            // What would fail to load must fail now, and not after the training.
            blueprint.build(blueprint.first_tokens(0)).map(|_| blueprint)
        });
        blueprint.map_err(|error| error.context(format_args!("{} is no tokenizer", file.display())))
    }

    fn keep(File { mut added_tokens, stages: mut kept, model }: File, config: Config) -> Self {
        let mut notes = Vec::new();
        if let Some(other) = model.r#type.filter(|name| name != "BPE") {
            notes.push(format!(
                "the tokenizer that it is like has a {other} model, but this has BPE"
            ));
        }
        let has = |part, name: &str| stages(part).iter().any(|stage| stage["type"] == name);
        let is_bytes = has(&kept.pre_tokenizer, "ByteLevel") || has(&kept.normalizer, "ByteLevel");
        let decodes_bytes = has(&kept.decoder, "ByteFallback");
        let byte_fallback = !is_bytes && (decodes_bytes || model.byte_fallback == Some(true));
        if byte_fallback && !decodes_bytes {
            notes
                .push("its decoder has no ByteFallback, so byte tokens come back as <0x..>".into());
        }

        let by_id = added_tokens.iter().find(|added| Some(added.id) == model.unk_id);
        let mut unk_token = model.unk_token.or_else(|| Some(by_id?.token.content.clone()));
        // Without one, `tokenizers` drops the characters that the alphabet lacks.
        if unk_token.is_none() && !is_bytes && !byte_fallback {
            let token = config.tokens.get("unk_token").map_or("<unk>", String::as_str);
            notes.push(format!("{token} stands for characters that the alphabet lacks"));
            unk_token = Some(token.into());
        }

        added_tokens.sort_by_key(|added| added.id);
        let mut added: Vec<_> = added_tokens.into_iter().map(|added| added.token).collect();
        // As added tokens, they would be found in text and left out of decoded text.
        added.retain(|token| !(byte_fallback && is_byte_token(&token.content)));
        let mut named = Vec::from_iter(unk_token.clone());
        post_processor::visit(&mut kept.post_processor, &mut |token, _| named.push(token.into()));
        for token in named.iter().chain(config.tokens.values()) {
            if !added.iter().any(|added| added.content == *token) {
                added.push(AddedToken::from(token, true));
            }
        }

        let options = ModelOptions {
            unk_token,
            continuing_subword_prefix: model.continuing_subword_prefix,
            end_of_word_suffix: model.end_of_word_suffix,
            fuse_unk: model.fuse_unk.unwrap_or(false),
            byte_fallback,
        };
        let symbols = if is_bytes { Symbols::Bytes } else { Symbols::Characters };
        Self { stages: kept, options, added, config, symbols, notes }
    }
}
