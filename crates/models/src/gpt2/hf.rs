//! GPT-2 in Transformers' files.

use std::path::Path;

use burn::tensor::Device;
use emberloom_core::Result;
use serde_json::{Value, json};

use super::{Gpt2, Gpt2Config};
use crate::hf::{ExportFormat, Fields, Placement, Stored, export};
use crate::init::{DEVIATION, Init};

impl Gpt2 {
    /// Writes `config.json` and `model.safetensors` into `folder`, for Transformers'
    /// `AutoModelForCausalLM.from_pretrained`. Each file is replaced whole or not at all.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        export(self, folder.as_ref(), &ExportFormat::new())
    }
}

impl Gpt2Config {
    /// What `fields` lacks is as in Transformers.
    pub(crate) fn from_fields(fields: &Fields) -> Result<Self> {
        let tanh_gelu = ["gelu_new", "gelu_pytorch_tanh", "gelu_fast"].map(Value::from);
        fields.require("activation_function", &tanh_gelu)?;
        for (name, value) in [
            ("scale_attn_weights", true),
            ("scale_attn_by_inverse_layer_idx", false),
            ("add_cross_attention", false),
            ("tie_word_embeddings", true),
        ] {
            fields.require(name, &[value.into()])?;
        }
        fields.warn_of_dropout(&["attn_pdrop", "embd_pdrop", "resid_pdrop"])?;
        let vocab_size = fields.size("vocab_size")?;
        let [start_id, end_id, pad_id] = fields.special_ids(vocab_size)?;
        let config = Self {
            layers: fields.size("n_layer")?,
            width: fields.size("n_embd")?,
            heads: fields.size("n_head")?,
            mlp_width: fields.get("n_inner")?,
            norm_epsilon: fields.get("layer_norm_epsilon")?,
            start_id,
            end_id,
            pad_id,
            ..Self::new(vocab_size, fields.size("n_positions")?).prediction(fields.prediction()?)
        };
        config.check().map(|()| config)
    }
}

impl Stored for Gpt2 {
    const PREFIX: &str = "transformer.";
    const EMBEDDING: &str = "wte.weight";

    type Config = Gpt2Config;

    fn layers(config: &Gpt2Config) -> usize {
        config.layers
    }

    fn blank(config: Gpt2Config, device: &Device) -> Self {
        Self::new(config, Init::blank(device))
    }

    fn fields(&self) -> Value {
        let config = &self.config;
        json!({
            "architectures": ["GPT2LMHeadModel"],
            "model_type": "gpt2",
            "vocab_size": config.vocab_size,
            "n_positions": config.max_length,
            "n_layer": config.layers,
            "n_embd": config.width,
            "n_head": config.heads,
            "n_inner": config.mlp_width,
            "activation_function": "gelu_new",
            "layer_norm_epsilon": config.epsilon(),
            "initializer_range": DEVIATION,
            "attn_pdrop": 0.0,
            "embd_pdrop": 0.0,
            "resid_pdrop": 0.0,
            "tie_word_embeddings": true,
            "bos_token_id": config.start_id,
            "eos_token_id": config.end_id,
            "pad_token_id": config.pad_id,
        })
    }

    fn placement(&self, name: &str) -> Placement {
        Placement { parts: vec![(name.into(), None)], is_transposed: false }
    }
}
