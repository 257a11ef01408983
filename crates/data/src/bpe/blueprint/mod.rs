//! All of a tokenizer but its vocabulary.

mod kinds;
mod like;
mod post_processor;

use emberloom_core::{Error, Result, unwind};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use tokenizers::{AddedToken, Tokenizer};

pub use self::kinds::BpeKind;
use super::vocabulary::Vocabulary;
use crate::HfTokenizer;
use crate::tokenizer::Config;

/// What merges start from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Symbols {
    Bytes,
    Characters,
    /// Those of SMILES.
    Atoms,
}

#[derive(Clone, Debug)]
pub(super) struct Blueprint {
    stages: Stages,
    options: ModelOptions,
    /// In the order of their ids.
    added: Vec<AddedToken>,
    config: Config,
    pub(super) symbols: Symbols,
    /// Where it had to differ from the tokenizer that it is like.
    pub(super) notes: Vec<String>,
}

/// As in `tokenizer.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Stages {
    normalizer: Value,
    pre_tokenizer: Value,
    post_processor: Value,
    decoder: Value,
}

#[derive(Clone, Debug, Default, Serialize)]
struct ModelOptions {
    unk_token: Option<String>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    fuse_unk: bool,
    byte_fallback: bool,
}

impl Blueprint {
    /// Puts `tokens` before all others.
    pub(super) fn lead_with(&mut self, tokens: &[String]) -> Result<()> {
        for token in tokens.iter().rev() {
            if token.chars().count() < 2 {
                let problem = "it needs two characters or more, to be told from text";
                return Err(Error::setting("a special token", format!("{token:?}"), problem));
            }
            let known = self.added.iter().position(|added| added.content == *token);
            let known = known.map(|place| self.added.remove(place).special(true));
            self.added.insert(0, known.unwrap_or_else(|| AddedToken::from(token, true)));
        }
        Ok(())
    }

    pub(super) fn inner_prefix(&self) -> &str {
        self.options.continuing_subword_prefix.as_deref().unwrap_or_default()
    }

    pub(super) fn end_suffix(&self) -> &str {
        self.options.end_of_word_suffix.as_deref().unwrap_or_default()
    }

    pub(super) fn has_byte_fallback(&self) -> bool {
        self.options.byte_fallback
    }

    /// The added tokens and any byte tokens, which come before the alphabet.
    pub(super) fn first_tokens(&self, longest: usize) -> Vocabulary {
        let mut vocabulary = Vocabulary::new(longest, self.inner_prefix());
        let bytes = (0..=u8::MAX).filter(|_| self.has_byte_fallback());
        let added = self.added.iter().map(|token| token.content.clone());
        for token in added.chain(bytes.map(|byte| format!("<0x{byte:02X}>"))) {
            vocabulary.add(&token);
        }
        vocabulary
    }

    /// A tokenizer to split text with. It knows no special token, since text that spells one is text.
    pub(super) fn without_vocabulary(&self) -> Result<Tokenizer> {
        let mut plain = self.clone();
        plain.added.retain(|token| !token.special);
        let json = plain.json(&self.first_tokens(0))?;
        unwind::catch(|| Tokenizer::from_bytes(json).map_err(Error::data))
    }

    pub(super) fn build(&self, vocabulary: Vocabulary) -> Result<HfTokenizer> {
        let json = self.json(&vocabulary)?;
        drop(vocabulary);
        self.load(json)
    }

    pub(super) fn load(&self, json: String) -> Result<HfTokenizer> {
        HfTokenizer::new(json, self.config.clone())
    }

    /// A text that differs whenever the blueprint leads to another `tokenizer.json`.
    pub(super) fn outline(&self) -> Result<String> {
        Ok(format!("{:?} {}", self.symbols, self.json(&self.first_tokens(0))?))
    }

    fn json(&self, vocabulary: &Vocabulary) -> Result<String> {
        #[derive(Serialize)]
        struct File<'a> {
            version: &'static str,
            truncation: (),
            padding: (),
            added_tokens: Vec<Added<'a>>,
            #[serde(flatten)]
            stages: Stages,
            model: Model<'a>,
        }

        #[derive(Serialize)]
        struct Added<'a> {
            id: Option<u32>,
            #[serde(flatten)]
            token: &'a AddedToken,
        }

        #[derive(Serialize)]
        #[serde(tag = "type", rename = "BPE")]
        struct Model<'a> {
            #[serde(flatten)]
            options: &'a ModelOptions,
            #[serde(serialize_with = "by_id")]
            vocab: &'a Vocabulary,
            merges: Vec<[&'a str; 2]>,
        }

        fn by_id<S: Serializer>(vocabulary: &&Vocabulary, to: S) -> Result<S::Ok, S::Error> {
            to.collect_map(vocabulary.tokens().iter().map(|token| &**token).zip(0u32..))
        }

        let mut stages = self.stages.clone();
        post_processor::visit(&mut stages.post_processor, &mut |token, id| {
            *id = vocabulary.id(token).into();
        });
        let added =
            self.added.iter().map(|token| Added { id: vocabulary.id(&token.content), token });
        let spell =
            |&(left, right)| [left, right].map(|id: u32| &*vocabulary.tokens()[id as usize]);
        let merges = vocabulary.merges().iter().map(spell).collect();
        let model = Model { options: &self.options, vocab: vocabulary, merges };
        let added_tokens = added.collect();
        let file =
            File { version: "1.0", truncation: (), padding: (), added_tokens, stages, model };
        serde_json::to_string_pretty(&file).map_err(Error::other)
    }
}

/// The stages of a normalizer, pre-tokenizer or decoder, out of any sequences.
pub(super) fn stages(part: &Value) -> Vec<&Value> {
    match ["normalizers", "pretokenizers", "decoders"].iter().find_map(|key| part[key].as_array()) {
        Some(sequence) => sequence.iter().flat_map(stages).collect(),
        None => Vec::from_iter(Some(part).filter(|part| !part.is_null())),
    }
}
