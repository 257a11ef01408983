//! Runs the stages of a `tokenizer.json`, with a check that its model drops nothing.

use std::ops::Range;

use emberloom_core::{Error, Result, unwind};
use serde::de::IgnoredAny;
use tokenizers::{
    AddedToken, Encoding, Model, ModelWrapper, OffsetType, PreTokenizedString, PreTokenizer, Token,
};

use super::{Rejection, SpecialTokens};

/// A model gets a row for each id, so one wrong id could ask for more memory than there is.
const MAX_UNUSED_IDS: usize = 1 << 20;

pub(super) struct Pipeline {
    pub(super) inner: tokenizers::Tokenizer,
    pub(super) special: SpecialTokens,
    pub(super) vocab_size: usize,
    /// The ids that the tokenizer puts before and after a text.
    pub(super) prefix: Vec<u32>,
    pub(super) suffix: Vec<u32>,
    /// The id that the model gives to what its vocabulary lacks.
    pub(super) unknown: Option<u32>,
}

impl Pipeline {
    /// `named` are tokens, such as the end token, that are special even if `json` does not say so.
    pub(super) fn new<'a>(json: &[u8], named: impl Iterator<Item = &'a str>) -> Result<Self> {
        // `tokenizers` panics where the JSON of a decoder is cut or broken.
        serde_json::from_slice::<IgnoredAny>(json).map_err(Error::data)?;
        let mut inner = tokenizers::Tokenizer::from_bytes(json).map_err(Error::data)?;
        inner.with_padding(None).with_truncation(None).map_err(Error::data)?;
        let unmarked = named.filter(|token| {
            inner.token_to_id(token).is_some()
                && !inner.get_added_vocabulary().is_special_token(token)
        });
        let unmarked: Vec<_> = unmarked.map(|token| AddedToken::from(token, true)).collect();
        inner.add_special_tokens(unmarked).map_err(Error::data)?;

        let added = inner.get_added_tokens_decoder().into_iter().map(|(_, token)| token);
        let special = SpecialTokens::new(added.filter(|it| it.special).map(|it| it.content));
        let vocab_size = vocab_size(&inner)?;

        let text = Encoding::from_tokens(vec![Token::new(u32::MAX, "a".into(), (0, 1))], 0);
        let framed = inner.post_process(text, None, true).map_err(Error::data)?;
        let mut sides = framed.get_ids().split(|&id| id == u32::MAX).map(<[u32]>::to_vec);
        let (prefix, suffix) = (sides.next().unwrap_or_default(), sides.next().unwrap_or_default());
        let unknown = match inner.get_model() {
            ModelWrapper::BPE(model) => model.unk_token.as_ref(),
            ModelWrapper::WordPiece(model) => Some(&model.unk_token),
            ModelWrapper::WordLevel(model) => Some(&model.unk_token),
            ModelWrapper::Unigram(_) => None,
        };
        let unknown = unknown.and_then(|token| inner.token_to_id(token));
        Ok(Self { inner, special, vocab_size, prefix, suffix, unknown })
    }

    /// The ids of `text`, less every `mark`, with nothing added.
    pub(super) fn ids(&self, text: &str, mark: Option<char>) -> Result<Vec<u32>, Rejection> {
        Ok(self.encode(text, mark, OffsetType::None)?.get_ids().to_vec())
    }

    /// The same ids, each with its bytes in `text`.
    pub(super) fn placed_ids(
        &self,
        text: &str,
        mark: Option<char>,
    ) -> Result<(Vec<u32>, Vec<Range<usize>>), Rejection> {
        let encoding = self.encode(text, mark, OffsetType::Byte)?;
        let places = encoding.get_offsets().iter().map(|&(start, end)| start..end);
        Ok((encoding.get_ids().to_vec(), places.collect()))
    }

    fn encode(
        &self,
        text: &str,
        mark: Option<char>,
        offsets: OffsetType,
    ) -> Result<Encoding, Rejection> {
        let words = self.words(text, mark.filter(|&mark| text.contains(mark)));
        let encoding = words.and_then(|mut words| {
            words.tokenize(|word| {
                let tokens = self.inner.get_model().tokenize(word.get())?;
                // A BPE model without an unknown token passes over what it lacks in silence.
                if tokens.last().map_or(0, |token| token.offsets.1) < word.len() {
                    let start: String = word.get_original().chars().take(40).collect();
                    return Err(format!("its vocabulary lacks a character of {start:?}").into());
                }
                Ok(tokens)
            })?;
            words.into_encoding(None, 0, offsets)
        });
        encoding.map_err(|cause| Rejection {
            reason: "records with characters that the tokenizer lacks",
            cause: Error::data(format!("the tokenizer cannot encode this: {cause}")),
        })
    }

    fn words(&self, text: &str, mark: Option<char>) -> tokenizers::Result<PreTokenizedString> {
        let added = self.inner.get_added_vocabulary();
        let mut words = added.extract_and_normalize(self.inner.get_normalizer(), text);
        if let Some(mark) = mark {
            words.normalize(|piece| {
                piece.filter(|character| character != mark);
                Ok(())
            })?;
        }
        if let Some(splitter) = self.inner.get_pre_tokenizer() {
            splitter.pre_tokenize(&mut words)?;
        }
        Ok(words)
    }
}

/// Runs a part of `tokenizers`, which panics on some damaged files.
pub(super) fn contained<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    unwind::catch(|| Ok(call()))
        .unwrap_or_else(|panic| Err(Error::data(format!("the tokenizer is damaged ({panic})"))))
}

/// One more than the highest id.
fn vocab_size(tokenizer: &tokenizers::Tokenizer) -> Result<usize> {
    let vocabulary = tokenizer.get_vocab(true);
    let count = vocabulary.len();
    match vocabulary.into_iter().max_by_key(|&(_, id)| id) {
        Some((token, id)) if id as usize >= count + MAX_UNUSED_IDS => Err(Error::data(format!(
            "the tokenizer is damaged: {token:?} has the id {id}, but there are {count} tokens"
        ))),
        last => Ok(last.map_or(0, |(_, id)| id as usize + 1)),
    }
}
