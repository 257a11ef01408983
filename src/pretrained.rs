use std::path::Path;

use burn::tensor::Device;
use emberloom_core::{Error, ErrorKind, Result, durable};
use emberloom_data::chat::{Conversation, Message, TrainOn};
use emberloom_data::{HfTokenizer, Tokenizer, locate_model};
use emberloom_models::{ExportFormat, Generation, HfModel, Unmasking};
use serde_json::{Map, Value};

const GENERATION_CONFIG: &str = "generation_config.json";

/// A model with its tokenizer and the ids at which it stops: all of a Hugging Face folder.
///
/// ```no_run
/// # use emberloom::prelude::*;
/// let smol = Pretrained::load("HuggingFaceTB/SmolLM2-135M", &DeviceChoice::Auto.open()?)?;
/// let prompt = smol.tokenizer.encode_prompt("The capital of France is")?;
/// let ids = smol.generation().max_new_tokens(8).generate(&smol.model, &[prompt])?;
/// println!("{}", smol.text(&ids[0])?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Pretrained {
    /// Hand it to a learner, and put the trained one back.
    pub model: HfModel,
    /// It has no id that the model lacks.
    pub tokenizer: HfTokenizer,
    stop_ids: Vec<u32>,
    /// Transformers' settings for generation, which are only passed on.
    generation: Map<String, Value>,
}

impl Pretrained {
    /// A model that stops at the tokenizer's end token.
    pub fn new(model: impl Into<HfModel>, tokenizer: HfTokenizer) -> Result<Self> {
        let model = model.into();
        if tokenizer.vocab_size() > model.vocab_size() {
            let (tokens, rows) = (tokenizer.vocab_size(), model.vocab_size());
            let message =
                format!("the tokenizer has {tokens} tokens, but the model's vocab_size is {rows}");
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        let model =
            model.special_ids(tokenizer.start_id(), tokenizer.end_id(), tokenizer.pad_id())?;
        let stop_ids = Vec::from_iter(tokenizer.end_id());
        Ok(Self { model, tokenizer, stop_ids, generation: Map::new() })
    }

    /// Loads a GPT-2, Llama or Qwen2 from a folder. With the feature `hub`, what is not on disk and
    /// has the form `owner/name` is fetched from the Hugging Face Hub.
    pub fn load(folder_or_id: impl AsRef<Path>, device: &Device) -> Result<Self> {
        let folder = &locate_model(folder_or_id.as_ref())?;
        let (model, tokenizer) = (HfModel::load(folder, device)?, HfTokenizer::load(folder)?);
        let (generation, stop_ids) =
            model.read_generation_config(&folder.join(GENERATION_CONFIG))?;
        let loaded =
            Self::new(model, tokenizer).map_err(|error| error.context(folder.display()))?;
        Ok(Self { generation, ..loaded }.stopping_at(stop_ids))
    }

    /// Writes the model in f32, the tokenizer, its chat template and the stop ids into `folder`, for
    /// [`load`](Self::load) and for Transformers.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.export_as(folder, &ExportFormat::new())
    }

    /// As [`export`](Self::export), with the weights in another type or in smaller shards.
    pub fn export_as(&self, folder: impl AsRef<Path>, format: &ExportFormat) -> Result<()> {
        let (folder, mut generation) = (folder.as_ref(), self.generation.clone());
        self.model.export_as(folder, format)?;
        self.tokenizer.save(folder)?;
        // With this mark, Transformers would go by `config.json`, which has one stop id.
        generation.shift_remove("_from_model_config");
        let stop_ids = Some(&self.stop_ids[..]).filter(|ids| !ids.is_empty());
        generation.insert("eos_token_id".into(), stop_ids.into());
        generation.entry("bos_token_id").or_insert(self.tokenizer.start_id().into());
        durable::replace(
            &folder.join(GENERATION_CONFIG),
            format!("{:#}\n", Value::from(generation)),
        )
    }

    /// Makes `token` a special token under a `name` such as `mask_token`. If it is new, the
    /// embedding grows, unless it has rows to spare.
    pub fn with_special_token(self, name: &str, token: &str) -> Result<Self> {
        Self { tokenizer: self.tokenizer.with_special_token(name, token)?, ..self }.grown()
    }

    /// Prepares it for chats. Without a chat template it gets ChatML and its two tokens. It stops at
    /// the token that ends an answer.
    pub fn for_chat(self) -> Result<Self> {
        let tokenizer = self.tokenizer.with_chatml_if_needed()?;
        let chat = Conversation::new([Message::user("?"), Message::assistant("!")]);
        let sample = tokenizer.clone().train_on(TrainOn::Assistant).encode_chat(&chat)?;
        let last =
            (0..sample.len()).rfind(|&at| sample.is_trained(at)).map(|at| sample.tokens()[at]);
        let last = last.filter(|&id| tokenizer.is_special(id));
        Self { tokenizer, ..self }.stopping_at(last).grown()
    }

    /// The ids that end what the model writes.
    pub fn stop_ids(&self) -> &[u32] {
        &self.stop_ids
    }

    /// Generation that ends at the stop ids, and draws only ids that the tokenizer has.
    pub fn generation(&self) -> Generation {
        Generation::new().end_ids(self.stop_ids.clone()).vocab_size(self.tokenizer.vocab_size())
    }

    /// Diffusion decoding with the tokenizer's `mask_token`, which draws only ids that it has.
    pub fn unmasking(&self) -> Result<Unmasking> {
        Ok(Unmasking::new(self.mask_id()?).vocab_size(self.tokenizer.vocab_size()))
    }

    /// The id of the tokenizer's `mask_token`.
    pub fn mask_id(&self) -> Result<u32> {
        let lacking = || {
            Error::setting("mask_token", "unset", "diffusion needs it; call `with_special_token`")
        };
        self.tokenizer.mask_id().ok_or_else(lacking)
    }

    /// The text of generated `ids`, up to the first stop id.
    pub fn text(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode(ids.split(|id| self.stop_ids.contains(id)).next().unwrap_or(ids))
    }

    fn stopping_at(mut self, ids: impl IntoIterator<Item = u32>) -> Self {
        for id in ids {
            if !self.stop_ids.contains(&id) {
                self.stop_ids.push(id);
            }
        }
        self
    }

    fn grown(self) -> Result<Self> {
        Ok(Self { model: self.model.grow_vocabulary(self.tokenizer.vocab_size())?, ..self })
    }
}
