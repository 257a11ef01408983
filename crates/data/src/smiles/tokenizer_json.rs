//! The SMILES tokenizer in Hugging Face's format.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use emberloom_core::{Error, Result, durable};
use serde_json::{Value, json};
use tokenizers::decoders::fuse::Fuse;
use tokenizers::models::wordlevel::WordLevel;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::processors::template::TemplateProcessing;
use tokenizers::{AddedToken, SplitDelimiterBehavior, Tokenizer};

use super::lexer::PATTERN;
use super::tokenizer::{END, PAD, SPECIAL, START, UNKNOWN};

const FILE: &str = "tokenizer.json";

pub(super) fn write(ids: &HashMap<String, u32>, folder: &Path) -> Result<()> {
    let text = build(ids).and_then(|tokenizer| tokenizer.to_string(true)).map_err(Error::other)?;
    durable::replace(&folder.join(FILE), text)?;
    let config = json!({
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": START,
        "eos_token": END,
        "pad_token": PAD,
        "unk_token": UNKNOWN,
        "clean_up_tokenization_spaces": false,
        "model_input_names": ["input_ids", "attention_mask"],
    });
    durable::replace(&folder.join("tokenizer_config.json"), format!("{config:#}\n"))
}

fn build(ids: &HashMap<String, u32>) -> tokenizers::Result<Tokenizer> {
    let model = WordLevel::builder()
        .vocab(ids.clone().into_iter().collect())
        .unk_token(UNKNOWN.into())
        .build()?;
    let split =
        Split::new(SplitPattern::Regex(PATTERN.into()), SplitDelimiterBehavior::Isolated, false)?;
    let template = TemplateProcessing::builder()
        .try_single(format!("{START} $A {END}"))?
        .special_tokens(vec![(START, ids[START]), (END, ids[END])])
        .build()?;
    let mut tokenizer = Tokenizer::new(model);
    tokenizer
        .with_pre_tokenizer(Some(split))
        .with_post_processor(Some(template))
        .with_decoder(Some(Fuse::new()));
    tokenizer.add_special_tokens(SPECIAL.map(|token| AddedToken::from(token, true)))?;
    Ok(tokenizer)
}

/// The tokens in the order of their ids.
pub(super) fn read(path: &Path) -> Result<Vec<String>> {
    let path = if path.is_dir() { path.join(FILE) } else { path.to_owned() };
    let bytes = fs::read(&path).map_err(|error| Error::io("read", &path, error))?;
    parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
        .map_err(|why| Error::data(format!("{} is not a SMILES tokenizer: {why}", path.display())))
}

fn parse(bytes: &[u8]) -> tokenizers::Result<Vec<String>> {
    let found: Value = serde_json::from_slice(bytes)?;
    let ids: HashMap<String, u32> = serde_json::from_value(found["model"]["vocab"].clone())
        .map_err(|_| "it has no vocabulary of tokens and ids")?;
    if let Some(token) = SPECIAL.iter().find(|&&token| !ids.contains_key(token)) {
        return Err(format!("it lacks the token {token}").into());
    }
    let mut tokens: Vec<(u32, String)> =
        ids.iter().map(|(token, &id)| (id, token.clone())).collect();
    tokens.sort_unstable();
    if !tokens.iter().map(|(id, _)| *id as usize).eq(0..tokens.len()) {
        return Err("its ids have a gap or a repeat".into());
    }
    // Anything else in the file that shapes the ids would be ignored by our encoder.
    let expected = serde_json::to_value(build(&ids)?)?;
    for part in
        ["/normalizer", "/pre_tokenizer", "/model/type", "/post_processor/single", "/added_tokens"]
    {
        if found.pointer(part).unwrap_or(&Value::Null)
            != expected.pointer(part).unwrap_or(&Value::Null)
        {
            return Err(format!("its {:?} differs", &part[1..]).into());
        }
    }
    Ok(tokens.into_iter().map(|(_, token)| token).collect())
}
