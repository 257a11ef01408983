mod chat;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use emberloom_core::{Error, ErrorKind, Fingerprint, Result, TokenSample};

use super::files::{Config, read_tokenizer, tokenizer_in, write_tokenizer};
use super::pipeline::{Pipeline, contained};
use super::{Encoded, Rejection, Tokenizer, added, locate, unused_marks};
use crate::Record;
use crate::chat::{ChatTemplate, TrainOn};

/// Raised when the same files and settings come to give other ids or masks.
const RULES_VERSION: u64 = 1;

const START: &str = "bos_token";
const END: &str = "eos_token";
const USUAL_ENDS: [&str; 4] = ["<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"];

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
    /// The text of `tokenizer.json`.
    json: Arc<str>,
    config: Config,
    template: Arc<ChatTemplate>,
    parse_special_tokens: bool,
    train_on: TrainOn,
}

impl HfTokenizer {
    /// Loads a folder that holds `tokenizer.json`, or that file.
    ///
    /// Special tokens and the chat template come from `tokenizer_config.json` and
    /// `chat_template.jinja` beside it. Without a template, chats are written in ChatML.
    ///
    /// What is not on disk and has the form `owner/name` is fetched from the Hugging Face Hub, with
    /// a warning that says so. That needs the feature `hub`.
    pub fn load(path_or_id: impl AsRef<Path>) -> Result<Self> {
        let (file, json, config) = read_tokenizer(&locate(path_or_id.as_ref())?)?;
        Self::new(json, config).map_err(|error| error.context(file.display()))
    }

    pub(crate) fn new(json: String, config: Config) -> Result<Self> {
        let named = config.tokens.values().map(String::as_str);
        let pipeline = contained(|| Pipeline::new(json.as_bytes(), named))?;
        for (name, token) in
            config.tokens.iter().filter(|(name, _)| [START, END].contains(&&name[..]))
        {
            if pipeline.inner.token_to_id(token).is_none() {
                return Err(Error::data(format!(
                    "{name} is {token:?}, but the vocabulary lacks it"
                )));
            }
        }
        let (template, tool_template) = (config.template.clone(), config.tool_template.clone());
        Ok(Self {
            pipeline: Arc::new(pipeline),
            json: json.into(),
            template: Arc::new(ChatTemplate::new(template, tool_template, &config.tokens)?),
            config,
            parse_special_tokens: false,
            train_on: TrainOn::default(),
        })
    }

    /// Writes `tokenizer.json`, `tokenizer_config.json` and any chat template into `folder`, for
    /// [`load`](Self::load) and for Transformers' `AutoTokenizer.from_pretrained`.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.save_file(tokenizer_in(folder.as_ref()))
    }

    /// Writes the file that `tokenizers` loads. If it is named `tokenizer.json`, this is
    /// [`save`](Self::save) into its folder.
    pub fn save_file(&self, file: impl AsRef<Path>) -> Result<()> {
        write_tokenizer(file.as_ref(), &self.json, &self.config)
    }

    /// Ends texts with this special token. It is also what a chat template knows as `eos_token`.
    pub fn with_end_token(mut self, token: &str) -> Result<Self> {
        if !self.pipeline.special.contains(token) {
            let token = format!("{token:?}");
            return Err(Error::setting("the end token", token, "there is no such special token"));
        }
        self.config.tokens.insert(END.into(), token.into());
        Ok(Self { template: Arc::new(self.template.with_tokens(&self.config.tokens)?), ..self })
    }

    /// Makes `token` special, under a `name` that Transformers and chat templates know, such as
    /// `mask_token` or `pad_token`.
    ///
    /// If the vocabulary lacks the token, it gets the next free id. A model's embedding must then
    /// have [`vocab_size`](Tokenizer::vocab_size) rows.
    pub fn with_special_token(self, name: &str, token: &str) -> Result<Self> {
        if !name.ends_with("_token") {
            let problem = "it must end in `_token`, as `mask_token` does";
            return Err(Error::setting("a special token's name", format!("{name:?}"), problem));
        }
        if token.is_empty() {
            return Err(Error::setting(name, "empty", "a token needs a spelling"));
        }
        let id = self.token_id(token).unwrap_or(self.vocab_size() as u32);
        let Self { json, mut config, parse_special_tokens, train_on, .. } = self;
        config.tokens.insert(name.into(), token.into());
        let named = Self::new(added::with_special(&json, token, id)?, config)?;
        // `tokenizers` numbers added tokens from the count of the others, whatever the file says.
        if named.token_id(token) != Some(id) {
            let problem = "no token can be added, since the vocabulary's ids have gaps; name one \
                           that it has";
            return Err(Error::setting(name, format!("{token:?}"), problem));
        }
        Ok(Self { parse_special_tokens, train_on, ..named })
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

    /// The id of the token that ends a text: `eos_token`, or else the one that the tokenizer adds,
    /// or else a special token with a usual spelling, such as `<|endoftext|>` or `</s>`.
    pub fn end_id(&self) -> Option<u32> {
        let usual = || USUAL_ENDS.into_iter().find(|token| self.pipeline.special.contains(token));
        let added = self.pipeline.suffix.last().copied();
        self.named_id(END).or(added).or_else(|| self.token_id(usual()?))
    }

    /// The id of the padding token, `pad_token`.
    pub fn pad_id(&self) -> Option<u32> {
        self.named_id("pad_token")
    }

    /// The id of the token that hides another from a diffusion model, `mask_token`.
    pub fn mask_id(&self) -> Option<u32> {
        self.named_id("mask_token")
    }

    /// The id of a token, spelled as in the vocabulary.
    pub fn token_id(&self, token: &str) -> Option<u32> {
        self.pipeline.inner.token_to_id(token)
    }

    /// Whether `id` is that of a special token.
    pub fn is_special(&self, id: u32) -> bool {
        self.pipeline
            .inner
            .id_to_token(id)
            .is_some_and(|token| self.pipeline.special.contains(&token))
    }

    /// The ids of a text with no start or end token, such as what follows a hole to fill.
    pub fn encode_middle(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.encode_prompt(text)?.split_off(self.pipeline.prefix.len()))
    }

    /// The ids of a text for a model to continue: with the start token, if the tokenizer adds one,
    /// and without an end token.
    pub fn encode_prompt(&self, text: &str) -> Result<Vec<u32>> {
        contained(|| self.open_text(text).map_err(|rejection| rejection.cause))
    }

    /// The text of `ids`, with special tokens spelled out.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let inner = &self.pipeline.inner;
        match ids.iter().find(|&&id| inner.id_to_token(id).is_none()) {
            Some(id) => Err(Error::data(format!("the vocabulary has no token with id {id}"))),
            None => contained(|| inner.decode(ids, false).map_err(Error::data)),
        }
    }

    pub(crate) fn json(&self) -> &str {
        &self.json
    }

    fn named_id(&self, name: &str) -> Option<u32> {
        self.token_id(self.config.tokens.get(name)?)
    }

    /// The start tokens that `ids` lack.
    fn missing_prefix(&self, ids: &[u32]) -> &[u32] {
        if ids.starts_with(&self.pipeline.prefix) { &[] } else { &self.pipeline.prefix }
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
            self.counting_unknowns(Encoded::new(ids))
        }))
    }

    fn counting_unknowns(&self, mut encoded: Encoded) -> Encoded {
        // GPT-2 and others name their end token as the unknown one too.
        let unknown = self
            .pipeline
            .unknown
            .filter(|&id| ![self.start_id(), self.end_id()].contains(&Some(id)));
        let tokens = encoded.outcome.iter().flat_map(TokenSample::tokens);
        for _ in tokens.filter(|&&id| Some(id) == unknown) {
            encoded.omitted.count("pieces of text that became the unknown token");
        }
        encoded
    }
}

fn marked(cause: Error) -> Rejection {
    Rejection { reason: "records full of noncharacters", cause }
}

impl Tokenizer for HfTokenizer {
    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(contained(|| self.text(text))?.into_sample()?.tokens().to_vec())
    }

    fn vocab_size(&self) -> usize {
        self.pipeline.vocab_size
    }

    fn fingerprint(&self) -> Fingerprint {
        let mut builder = Fingerprint::builder();
        builder.number(RULES_VERSION).part(Fingerprint::of(&*self.json));
        builder.part(self.template.fingerprint());
        builder.number(self.parse_special_tokens.into()).number(self.train_on as u64);
        for (name, token) in &self.config.tokens {
            builder.bytes(name).bytes(token);
        }
        builder.finish()
    }

    fn encode_record(&self, record: &Record) -> Result<Encoded> {
        match record {
            Record::Text(text) => contained(|| self.text(text)),
            Record::Chat(chat) => contained(|| self.chat(chat)),
            Record::Tokens(sample) => Ok(Encoded::new(sample.clone())),
        }
    }
}

impl fmt::Debug for HfTokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HfTokenizer")
            .field("vocab_size", &self.vocab_size())
            .field("tokens", &self.config.tokens)
            .field("parse_special_tokens", &self.parse_special_tokens)
            .field("train_on", &self.train_on)
            .finish_non_exhaustive()
    }
}
