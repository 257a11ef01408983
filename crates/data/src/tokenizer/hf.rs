use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use emberloom_core::{Error, ErrorKind, Fingerprint, Result, TokenSample, durable, unwind};

use super::files::{Config, read_text};
use super::pipeline::Pipeline;
use super::{Encoded, Rejection, Tokenizer, unused_marks};
use crate::Record;
use crate::chat::{ChatTemplate, Conversation, TrainOn, Transcript};

/// Raised when the same files and settings come to give other ids or masks.
const RULES_VERSION: u64 = 1;

const START: &str = "bos_token";
const END: &str = "eos_token";

/// A tokenizer in Hugging Face's format, with its chat template. Clones share the vocabulary.
///
/// ```no_run
/// use emberloom_data::HfTokenizer;
/// use emberloom_data::chat::{Conversation, Message};
///
/// let tokenizer = HfTokenizer::load("SmolLM2-135M-Instruct")?;
/// let chat = Conversation::new([Message::user("2 + 2?"), Message::assistant("4")]);
/// let sample = tokenizer.encode_chat(&chat)?;
/// assert!(!sample.is_trained(0));
/// # emberloom_core::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct HfTokenizer {
    pipeline: Arc<Pipeline>,
    file: Fingerprint,
    /// Special tokens under the names that templates know, such as `eos_token`.
    tokens: BTreeMap<String, String>,
    template: Arc<ChatTemplate>,
    parse_special_tokens: bool,
    train_on: TrainOn,
}

impl HfTokenizer {
    /// Loads a folder that holds `tokenizer.json`, or that file.
    ///
    /// Special tokens and the chat template come from `tokenizer_config.json` and
    /// `chat_template.jinja` beside it. Without a template, chats are written in ChatML.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (folder, file) = match path.is_file() {
            true => (durable::folder_of(path), path.to_owned()),
            false => (path, path.join("tokenizer.json")),
        };
        let json = read_text(&file)?.ok_or_else(|| {
            let advice = "give the folder into which Transformers saved a fast tokenizer";
            Error::new(ErrorKind::Io, format!("there is no {}; {advice}", file.display()))
        })?;
        let Config { tokens, template, tool_template } = Config::read(folder)?;
        // `tokenizers` panics on some damaged files.
        let pipeline =
            unwind::catch(|| Pipeline::new(json.as_bytes(), tokens.values().map(String::as_str)))
                .map_err(|error| Error::data(error).context(file.display()))?;
        for (name, token) in tokens.iter().filter(|(name, _)| [START, END].contains(&&name[..])) {
            if pipeline.inner.token_to_id(token).is_none() {
                let message = format!("{name} is {token:?}, but the vocabulary lacks it");
                return Err(Error::data(message).context(folder.display()));
            }
        }
        let template = ChatTemplate::new(template, tool_template, &tokens)
            .map_err(|error| error.context(folder.display()))?;
        Ok(Self {
            pipeline: Arc::new(pipeline),
            file: Fingerprint::of(json),
            tokens,
            template: Arc::new(template),
            parse_special_tokens: false,
            train_on: TrainOn::default(),
        })
    }

    /// Writes chats with this Jinja template in place of the tokenizer's own.
    pub fn with_chat_template(self, template: impl Into<String>) -> Result<Self> {
        let template = ChatTemplate::new(Some(template.into()), None, &self.tokens)?;
        Ok(Self { template: Arc::new(template), ..self })
    }

    /// Ends texts with this special token. It is also what a chat template knows as `eos_token`.
    pub fn with_end_token(mut self, token: &str) -> Result<Self> {
        if !self.pipeline.special.contains(token) {
            let token = format!("{token:?}");
            return Err(Error::setting("the end token", token, "there is no such special token"));
        }
        self.tokens.insert(END.into(), token.into());
        Ok(Self { template: Arc::new(self.template.with_tokens(&self.tokens)?), ..self })
    }

    /// Whether text that spells a special token becomes that token, as in Transformers.
    ///
    /// By default it stays text, so that no data can end a document or forge a turn.
    #[must_use]
    pub fn parse_special_tokens(self, parse: bool) -> Self {
        Self { parse_special_tokens: parse, ..self }
    }

    /// Which tokens of a chat are learned. The default is the assistant's.
    #[must_use]
    pub fn train_on(self, train_on: TrainOn) -> Self {
        Self { train_on, ..self }
    }

    /// The id of the start token, `bos_token`.
    pub fn start_id(&self) -> Option<u32> {
        self.named_id(START).or(self.pipeline.prefix.first().copied())
    }

    /// The id of the token that ends a text, `eos_token`.
    pub fn end_id(&self) -> Option<u32> {
        self.named_id(END).or(self.pipeline.suffix.last().copied())
    }

    /// The id of the padding token, `pad_token`.
    pub fn pad_id(&self) -> Option<u32> {
        self.named_id("pad_token")
    }

    /// The id of a token, spelled as in the vocabulary.
    pub fn token_id(&self, token: &str) -> Option<u32> {
        self.pipeline.inner.token_to_id(token)
    }

    /// The ids of a text for a model to continue: with the start token, if the tokenizer adds one,
    /// and without an end token.
    pub fn encode_prompt(&self, text: &str) -> Result<Vec<u32>> {
        self.open_text(text).map_err(|rejection| rejection.cause)
    }

    /// The ids of a chat as its template writes it, and which of them are learned.
    ///
    /// [`encode_record`](Tokenizer::encode_record) also tells what the template left out.
    pub fn encode_chat(&self, chat: &Conversation) -> Result<TokenSample> {
        self.chat(chat)?.into_sample()
    }

    /// The ids of a chat followed by the start of the assistant's answer, for a model to continue.
    pub fn encode_chat_prompt(&self, chat: &Conversation) -> Result<Vec<u32>> {
        let transcript = self.transcript(chat)?;
        let ids = self.pipeline.ids(&transcript.prompt()?, Some(transcript.mark()));
        let ids = ids.map_err(|rejection| rejection.cause)?;
        Ok([self.chat_prefix(&ids), &ids].concat())
    }

    /// The text of `ids`, with special tokens spelled out.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let inner = &self.pipeline.inner;
        match ids.iter().find(|&&id| inner.id_to_token(id).is_none()) {
            Some(id) => Err(Error::data(format!("the vocabulary has no token with id {id}"))),
            None => inner.decode(ids, false).map_err(Error::data),
        }
    }

    fn named_id(&self, name: &str) -> Option<u32> {
        self.token_id(self.tokens.get(name)?)
    }

    /// The start tokens that `ids` lack.
    fn missing_prefix(&self, ids: &[u32]) -> &[u32] {
        if ids.starts_with(&self.pipeline.prefix) { &[] } else { &self.pipeline.prefix }
    }

    /// A model's own template writes the start token that it wants, and ChatML writes none.
    fn chat_prefix(&self, ids: &[u32]) -> &[u32] {
        if self.template.is_fallback() { self.missing_prefix(ids) } else { &[] }
    }

    fn open_text(&self, text: &str) -> Result<Vec<u32>, Rejection> {
        let special = &self.pipeline.special;
        let ids = if self.parse_special_tokens || special.find(text).next().is_none() {
            self.pipeline.ids(text, None)?
        } else {
            let [mark, _] = unused_marks(text).map_err(marked)?;
            self.pipeline.ids(&special.escape(text, mark), Some(mark))?
        };
        Ok([self.missing_prefix(&ids), &ids].concat())
    }

    fn text(&self, text: &str) -> Result<Encoded> {
        let end = self.end_id().ok_or_else(|| {
            let advice = "set eos_token in tokenizer_config.json, or call with_end_token";
            Error::new(ErrorKind::InvalidSetting, format!("there is no end token; {advice}"))
        })?;
        Ok(self.open_text(text).map_or_else(Encoded::from, |mut ids| {
            // The start token may be the end token too, and must not be taken for it.
            if ids.len() <= self.pipeline.prefix.len() || ids.last() != Some(&end) {
                ids.push(end);
            }
            Encoded::new(ids)
        }))
    }

    fn transcript(&self, chat: &Conversation) -> Result<Transcript<'_>> {
        Transcript::new(chat, &self.template, &self.pipeline.special, !self.parse_special_tokens)
    }

    fn chat(&self, chat: &Conversation) -> Result<Encoded> {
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
        Ok(Encoded { outcome: Ok(sample), omitted: omissions.counts })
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
            let token = self.pipeline.inner.id_to_token(id);
            token.is_some_and(|token| self.pipeline.special.contains(&token))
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

fn marked(cause: Error) -> Rejection {
    Rejection { reason: "records full of noncharacters", cause }
}

impl Tokenizer for HfTokenizer {
    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.text(text)?.into_sample()?.tokens().to_vec())
    }

    fn vocab_size(&self) -> usize {
        self.pipeline.vocab_size
    }

    fn fingerprint(&self) -> Fingerprint {
        let mut builder = Fingerprint::builder();
        builder.number(RULES_VERSION).part(self.file).part(self.template.fingerprint());
        builder.number(self.parse_special_tokens.into()).number(self.train_on as u64);
        for (name, token) in &self.tokens {
            builder.bytes(name).bytes(token);
        }
        builder.finish()
    }

    fn encode_record(&self, record: &Record) -> Result<Encoded> {
        match record {
            Record::Text(text) => self.text(text),
            Record::Chat(chat) => self.chat(chat),
            Record::Tokens(sample) => Ok(Encoded::new(sample.clone())),
        }
    }
}

impl fmt::Debug for HfTokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HfTokenizer")
            .field("vocab_size", &self.vocab_size())
            .field("tokens", &self.tokens)
            .field("parse_special_tokens", &self.parse_special_tokens)
            .field("train_on", &self.train_on)
            .finish_non_exhaustive()
    }
}
