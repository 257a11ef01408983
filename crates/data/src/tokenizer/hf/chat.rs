//! Turns chats into ids, and finds the tokens of the answers.

use std::ops::Range;
use std::sync::Arc;

use emberloom_core::{Result, TokenSample};

use super::{HfTokenizer, contained, marked};
use crate::Encoded;
use crate::chat::{CHATML, ChatTemplate, Conversation, TrainOn, Transcript};

impl HfTokenizer {
    /// Writes chats with this Jinja template in place of the tokenizer's own.
    pub fn with_chat_template(mut self, template: impl Into<String>) -> Result<Self> {
        (self.config.template, self.config.tool_template) = (Some(template.into()), None);
        let template = ChatTemplate::new(self.config.template.clone(), None, &self.config.tokens)?;
        Ok(Self { template: Arc::new(template), ..self })
    }

    /// Unless it has a chat template, makes ChatML its own, with `<|im_start|>` and `<|im_end|>` as
    /// special tokens. So a model that learns to chat is saved with the template that it learnt.
    pub fn with_chatml_if_needed(self) -> Result<Self> {
        if self.chat_template().is_some() {
            return Ok(self);
        }
        // A template of a tokenizer's own writes the start token itself.
        let start = self.decode(&self.encode_prompt("")?)?;
        self.with_special_token("turn_start_token", "<|im_start|>")?
            .with_special_token("turn_end_token", "<|im_end|>")?
            .with_chat_template(start + CHATML)
    }

    /// The Jinja template that it writes chats with, unless it has none and falls back on ChatML.
    pub fn chat_template(&self) -> Option<&str> {
        self.config.template.as_deref()
    }

    /// The ids of a chat as its template writes it, and which of them are learned.
    ///
    /// [`encode_record`](crate::Tokenizer::encode_record) also tells what the template left out.
    pub fn encode_chat(&self, chat: &Conversation) -> Result<TokenSample> {
        contained(|| self.chat(chat))?.into_sample()
    }

    /// The ids of a chat followed by the start of the assistant's answer, for a model to continue.
    pub fn encode_chat_prompt(&self, chat: &Conversation) -> Result<Vec<u32>> {
        let transcript = self.transcript(chat)?;
        let ids = contained(|| {
            let ids = self.pipeline.ids(&transcript.prompt()?, Some(transcript.mark()));
            ids.map_err(|rejection| rejection.cause)
        })?;
        Ok([self.chat_prefix(&ids), &ids].concat())
    }

    /// A model's own template writes the start token that it wants, and ChatML writes none.
    fn chat_prefix(&self, ids: &[u32]) -> &[u32] {
        if self.template.is_fallback() { self.missing_prefix(ids) } else { &[] }
    }

    fn transcript(&self, chat: &Conversation) -> Result<Transcript<'_>> {
        Transcript::new(chat, &self.template, &self.pipeline.special, !self.parse_special_tokens)
    }

    pub(super) fn chat(&self, chat: &Conversation) -> Result<Encoded> {
        let transcript = match self.transcript(chat) {
            Ok(transcript) => transcript,
            Err(cause) => return Ok(marked(cause).into()),
        };
        let written = transcript.text().and_then(|text| Ok((transcript.omissions(&text)?, text)));
        let (omissions, text) = match written {
            Ok(written) => written,
            Err(cause) => return Ok(Encoded::skip("chats that the template refuses", cause)),
        };
        let (ids, places) = match self.pipeline.placed_ids(&text, Some(transcript.mark())) {
            Ok(placed) => placed,
            Err(rejection) => return Ok(rejection.into()),
        };
        let prefix = self.chat_prefix(&ids);
        let tokens = [prefix, &ids].concat();
        let sample = match self.train_on {
            TrainOn::Everything => TokenSample::new(tokens),
            TrainOn::Assistant => {
                let mut trained = vec![false; prefix.len()];
                let answers = match transcript.answers(&text, &omissions.silent) {
                    Ok(answers) => answers,
                    Err(cause) => return Ok(Encoded::skip("chats that cannot be masked", cause)),
                };
                trained.extend(self.within(&text, &answers, &ids, &places));
                TokenSample::with_mask(tokens, trained)?
            }
        };
        Ok(self.counting_unknowns(Encoded { outcome: Ok(sample), omitted: omissions.counts }))
    }

    /// For each token, whether it holds a part of one of `spans` of `text`, which are in order.
    fn within(
        &self,
        text: &str,
        spans: &[Range<usize>],
        ids: &[u32],
        places: &[Range<usize>],
    ) -> impl Iterator<Item = bool> {
        // A header's special token may swallow the white space that an answer starts with.
        let is_header = move |id, overlap: Range<usize>| {
            self.is_special(id)
                && text.get(overlap).is_some_and(|overlap| overlap.trim().is_empty())
        };
        ids.iter().zip(places).map(move |(&id, place)| {
            let span = spans.get(spans.partition_point(|span| span.end <= place.start));
            span.is_some_and(|span| {
                span.start <= place.start
                    || (span.start < place.end && !is_header(id, span.start..place.end))
            })
        })
    }
}
