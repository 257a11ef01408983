//! Llama and Qwen2 in Transformers' files.

use std::path::Path;

use burn::tensor::Device;
use emberloom_core::{Error, Result};
use serde_json::{Map, Value, json};

use super::config::Family;
use super::{Llama, LlamaConfig, RopeScaling};
use crate::hf::{ExportFormat, Fields, Placement, Stored, export};
use crate::init::{DEVIATION, Init};

impl Llama {
    /// Writes `config.json` and `model.safetensors` into `folder`, for Transformers'
    /// `AutoModelForCausalLM.from_pretrained`. Each file is replaced whole or not at all.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        export(self, folder.as_ref(), &ExportFormat::new())
    }
}

impl LlamaConfig {
    /// What `fields` lacks is as in Transformers.
    pub(crate) fn from_fields(fields: &Fields, is_qwen2: bool) -> Result<Self> {
        fields.require("hidden_act", &[json!("silu"), json!("swish")])?;
        fields.warn_of_dropout(&["attention_dropout"])?;
        let layers = fields.size("num_hidden_layers")?;
        let family = if is_qwen2 {
            check_full_attention(fields, layers)?;
            Family::Qwen2
        } else {
            let has = |name| fields.get(name).map(Option::unwrap_or_default);
            Family::Llama { attention_bias: has("attention_bias")?, mlp_bias: has("mlp_bias")? }
        };
        let (vocab_size, (rope_base, rope_scaling)) = (fields.size("vocab_size")?, rope(fields)?);
        let [start_id, end_id, pad_id] = fields.special_ids(vocab_size)?;
        let max_length = fields.get("max_position_embeddings")?;
        let config = Self {
            family,
            vocab_size,
            max_length: max_length.unwrap_or(if is_qwen2 { 32_768 } else { 2048 }),
            layers,
            width: fields.size("hidden_size")?,
            heads: fields.size("num_attention_heads")?,
            key_value_heads: fields.get("num_key_value_heads")?,
            head_width: fields.get("head_dim")?,
            mlp_width: Some(fields.size("intermediate_size")?),
            norm_epsilon: fields.get("rms_norm_eps")?.unwrap_or(1e-6),
            rope_base,
            rope_scaling,
            tied: fields.get("tie_word_embeddings")?.unwrap_or(false),
            prediction: fields.prediction()?,
            start_id,
            end_id,
            pad_id,
            origin: None,
        };
        config.check().map(|()| config)
    }
}

fn check_full_attention(fields: &Fields, layers: usize) -> Result<()> {
    fields.require("use_mrope", &[json!(false)])?;
    fields.require("dual_chunk_attention_config", &[])?;
    if let Some(kinds) = fields.get::<Vec<String>>("layer_types")? {
        let other = kinds.iter().find(|&kind| kind != "full_attention");
        let refuse =
            |kind| Error::setting("one of layer_types", kind, "only full_attention is supported");
        return other.map(refuse).map_or(Ok(()), Err);
    }
    // Only the layers from this one on would have a window.
    if fields.get("max_window_layers")?.unwrap_or(28) < layers {
        fields.require("use_sliding_window", &[json!(false)])?;
    }
    Ok(())
}

/// Transformers 5 keeps the base with the scaling, under a new name.
fn rope(fields: &Fields) -> Result<(f64, Option<RopeScaling>)> {
    fields.require("partial_rotary_factor", &[json!(1), json!(1.0)])?;
    let name = if fields.get::<Value>("rope_scaling")?.is_some() {
        "rope_scaling"
    } else {
        "rope_parameters"
    };
    let mut all: Map<String, Value> = fields.get(name)?.unwrap_or_default();
    let inner = Fields::from(all.clone());
    let read = || {
        inner.require("partial_rotary_factor", &[json!(1), json!(1.0)])?;
        let base = inner.get("rope_theta")?.or(fields.get("rope_theta")?).unwrap_or(1e4);
        let key = if all.contains_key("rope_type") { "rope_type" } else { "type" };
        inner.require(key, &["default", "linear", "llama3"].map(Value::from))?;
        let Some(kind) = inner.get::<String>(key)?.filter(|kind| kind != "default") else {
            return Ok((base, None));
        };
        all.retain(|key, _| !["type", "rope_theta", "partial_rotary_factor"].contains(&&**key));
        // Transformers lets the outer one win.
        let length = "original_max_position_embeddings";
        all.extend(fields.get(length)?.filter(|_| kind == "llama3").map(|it| (length.into(), it)));
        all.insert("rope_type".into(), kind.into());
        Ok((base, Some(serde_json::from_value(all.into()).map_err(Error::data)?)))
    };
    read().map_err(|error: Error| error.context(name))
}

impl Stored for Llama {
    const PREFIX: &str = "model.";
    const EMBEDDING: &str = "embed_tokens.weight";

    type Config = LlamaConfig;

    fn layers(config: &LlamaConfig) -> usize {
        config.layers
    }

    fn blank(config: LlamaConfig, device: &Device) -> Self {
        Self::new(config, Init::blank(device))
    }

    fn fields(&self) -> Value {
        let config = &self.config;
        let mut fields = json!({
            "architectures": ["Qwen2ForCausalLM"],
            "model_type": "qwen2",
            "vocab_size": config.vocab_size,
            "max_position_embeddings": config.max_length,
            "num_hidden_layers": config.layers,
            "hidden_size": config.width,
            "intermediate_size": config.inner_width(),
            "num_attention_heads": config.heads,
            "num_key_value_heads": config.key_value_heads.unwrap_or(config.heads),
            "head_dim": config.columns_per_head(),
            "hidden_act": "silu",
            "rms_norm_eps": config.norm_epsilon,
            "rope_theta": config.rope_base,
            "rope_scaling": config.rope_scaling,
            "initializer_range": DEVIATION,
            "attention_dropout": 0.0,
            "tie_word_embeddings": config.tied,
            "bos_token_id": config.start_id,
            "eos_token_id": config.end_id,
            "pad_token_id": config.pad_id,
        });
        if let Family::Llama { attention_bias, mlp_bias } = config.family {
            fields["architectures"] = json!(["LlamaForCausalLM"]);
            fields["model_type"] = "llama".into();
            fields["attention_bias"] = attention_bias.into();
            fields["mlp_bias"] = mlp_bias.into();
        }
        fields
    }

    fn placement(&self, name: &str) -> Placement {
        let ([queries, keys, values], inner) =
            (self.config.qkv_widths(), self.config.inner_width());
        let is_transposed = name.ends_with("_proj.weight");
        let parts = |joined: &str, parts: &[(&str, usize)]| {
            let parts =
                parts.iter().map(|&(part, width)| (name.replace(joined, part), Some(width)));
            name.contains(joined).then(|| parts.collect())
        };
        let parts = parts(".qkv_", &[(".q_", queries), (".k_", keys), (".v_", values)])
            .or_else(|| parts(".gate_up_", &[(".gate_", inner), (".up_", inner)]));
        Placement { parts: parts.unwrap_or_else(|| vec![(name.into(), None)]), is_transposed }
    }
}
