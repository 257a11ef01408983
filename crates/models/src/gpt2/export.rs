use std::path::Path;

use emberloom_compute::state::{module_tensors, write_tensors};
use emberloom_core::{Result, durable};
use serde_json::json;

use super::{Gpt2, INITIAL_DEVIATION, NORM_EPSILON};

impl Gpt2 {
    /// Writes `config.json` and `model.safetensors` into `folder`, for Transformers'
    /// `AutoModelForCausalLM.from_pretrained`. Each file is replaced whole or not at all.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        let mut tensors = module_tensors(self);
        for tensor in &mut tensors {
            tensor.name.insert_str(0, "transformer.");
        }
        let weights = folder.as_ref().join("model.safetensors");
        durable::replace_with(&weights, |file| {
            write_tensors(&tensors, file)
                .map_err(|error| error.context(format_args!("cannot write {}", weights.display())))
        })?;

        let config = &self.config;
        let config = json!({
            "architectures": ["GPT2LMHeadModel"],
            "model_type": "gpt2",
            "dtype": "float32",
            "vocab_size": config.vocab_size,
            "n_positions": config.max_length,
            "n_layer": config.layers,
            "n_embd": config.width,
            "n_head": config.heads,
            "activation_function": "gelu_new",
            "layer_norm_epsilon": NORM_EPSILON,
            "initializer_range": INITIAL_DEVIATION,
            "attn_pdrop": 0.0,
            "embd_pdrop": 0.0,
            "resid_pdrop": 0.0,
            "tie_word_embeddings": true,
            "bos_token_id": config.start_id,
            "eos_token_id": config.end_id,
            "pad_token_id": config.pad_id,
        });
        durable::replace(&folder.as_ref().join("config.json"), format!("{config:#}\n"))
    }
}
