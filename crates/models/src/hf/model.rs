use std::path::Path;

use burn::Tensor;
use burn::module::Module;
use burn::tensor::Device;
use emberloom_compute::Footprint;
use emberloom_core::{Error, Result, Settings};
use serde_json::{Map, Value};

use super::import::import;
use super::{CONFIG, ExportFormat, Fields, export};
use crate::{Gpt2, Gpt2Config, LanguageModel, Llama, LlamaConfig, Pass, Prediction, checks};

/// Any model that can be loaded from Hugging Face's format, and written to it.
#[derive(Module, Debug)]
#[non_exhaustive]
pub enum HfModel {
    /// `model_type` is `gpt2`.
    Gpt2(Gpt2),
    /// `model_type` is `llama` or `qwen2`.
    Llama(Llama),
}

/// Evaluates `$body` on whichever model it is.
macro_rules! on_model {
    ($any:expr, $model:pat => $body:expr) => {
        match $any {
            HfModel::Gpt2($model) => $body,
            HfModel::Llama($model) => $body,
        }
    };
}

impl HfModel {
    /// Loads `config.json` and the safetensors in `folder`, sharded or not, as f32.
    ///
    /// A config that cannot be honoured is refused by the field's name, and so are weights that it
    /// has no place for. Dropout is left out, with a warning.
    pub fn load(folder: impl AsRef<Path>, device: &Device) -> Result<Self> {
        let (folder, config) = (folder.as_ref(), folder.as_ref().join(CONFIG));
        let (fields, in_config) =
            (Fields::read(&config)?, |it: Error| it.context(config.display()));
        let loaded = match &*model_type(&fields).map_err(in_config)? {
            "gpt2" => {
                let config = Gpt2Config::from_fields(&fields).map_err(in_config)?;
                import(config, folder, device).map(|(model, origin)| (Self::Gpt2(model), origin))
            }
            name => {
                let config =
                    LlamaConfig::from_fields(&fields, name == "qwen2").map_err(in_config)?;
                import(config, folder, device).map(|(model, origin)| (Self::Llama(model), origin))
            }
        };
        let (mut loaded, origin) = loaded.map_err(|error| error.context(folder.display()))?;
        on_model!(&mut loaded, model => model.config.origin = Some(origin));
        Ok(loaded)
    }

    /// The fields of a `generation_config.json`, if there is one, and the ids at which it and
    /// the `config.json` beside it stop.
    #[doc(hidden)]
    pub fn read_generation_config(&self, path: &Path) -> Result<(Map<String, Value>, Vec<u32>)> {
        let stop_ids = |fields: &Fields, path: &Path| {
            fields.ids("eos_token_id", self.vocab_size()).map_err(|it| it.context(path.display()))
        };
        let config = &path.with_file_name(CONFIG);
        let fields = if path.exists() { Fields::read(path)? } else { Map::new().into() };
        let ids = [stop_ids(&fields, path)?, stop_ids(&Fields::read(config)?, config)?];
        Ok((fields.0, ids.concat()))
    }

    /// Writes `config.json` and the weights into `folder`, for Transformers'
    /// `AutoModelForCausalLM.from_pretrained`, in place of any model that is there.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.export_as(folder, &ExportFormat::new())
    }

    /// As [`export`](Self::export), in another type or in shards.
    pub fn export_as(&self, folder: impl AsRef<Path>, format: &ExportFormat) -> Result<()> {
        on_model!(self, model => export(model, folder.as_ref(), format))
    }

    /// The number of rows in the embedding, which may be more than a tokenizer has tokens.
    pub fn vocab_size(&self) -> usize {
        on_model!(self, model => model.config.vocab_size)
    }

    /// The model with at least `vocab_size` tokens. A new one starts as the mean of the old ones.
    pub fn grow_vocabulary(self, vocab_size: usize) -> Result<Self> {
        if vocab_size <= self.vocab_size() {
            return Ok(self);
        }
        checks::parameters(vocab_size as f64 * self.output_weight().dims()[1] as f64)?;
        Ok(on_model!(self, model => model.grown(vocab_size).into()))
    }

    /// The same weights, with outputs that stand for something else. This turns a causal model
    /// into the start of a diffusion model.
    #[must_use]
    pub fn predicting(mut self, prediction: Prediction) -> Self {
        on_model!(&mut self, model => model.config = model.config.clone().prediction(prediction));
        self
    }

    /// Records a tokenizer's special ids in the export, where they are given.
    #[doc(hidden)]
    pub fn special_ids(
        mut self,
        start: Option<u32>,
        end: Option<u32>,
        pad: Option<u32>,
    ) -> Result<Self> {
        checks::special_ids([start, end, pad], self.vocab_size())?;
        on_model!(&mut self, model => {
            let config = &mut model.config;
            config.start_id = start.or(config.start_id);
            config.end_id = end.or(config.end_id);
            config.pad_id = pad.or(config.pad_id);
        });
        Ok(self)
    }
}

fn model_type(fields: &Fields) -> Result<String> {
    fields.require("model_type", &["gpt2", "llama", "qwen2"].map(Value::from))?;
    fields.require("quantization_config", &[])?;
    // It names code that stands in for Transformers' own.
    fields.require("auto_map", &[])?;
    fields.get("model_type")?.ok_or_else(|| Error::setting("model_type", "missing", "it is needed"))
}

impl From<Gpt2> for HfModel {
    fn from(model: Gpt2) -> Self {
        Self::Gpt2(model)
    }
}

impl From<Llama> for HfModel {
    fn from(model: Llama) -> Self {
        Self::Llama(model)
    }
}

impl LanguageModel for HfModel {
    fn hidden(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>> {
        on_model!(self, model => model.hidden(pass))
    }

    fn output_weight(&self) -> Tensor<2> {
        on_model!(self, model => model.output_weight())
    }

    fn max_length(&self) -> usize {
        on_model!(self, model => model.max_length())
    }

    fn prediction(&self) -> Prediction {
        on_model!(self, model => model.prediction())
    }

    fn settings(&self) -> Settings {
        on_model!(self, model => model.settings())
    }

    fn footprint(&self) -> Option<Footprint> {
        on_model!(self, model => model.footprint())
    }

    fn drops_unread_rows(&self) -> bool {
        on_model!(self, model => model.drops_unread_rows())
    }
}
