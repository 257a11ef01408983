//! Folders in Hugging Face's format.

use std::path::PathBuf;

use emberloom::bpe::{BpeKind, BpeTrainer};
use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::{ExportFormat, HfModel, RopeScaling};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::Trial;
use crate::scratch_folder;
use crate::values::Document;

const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

struct Exported(TempDir);

impl Exported {
    fn new(model: Result<impl Into<HfModel>>, format: &ExportFormat) -> Self {
        let trainer = BpeTrainer::new(BpeKind::ByteLevel, 257);
        let tokenizer = trainer.train(&InMemory::new(["a"])).unwrap().tokenizer;
        let folder = scratch_folder();
        Pretrained::new(model.unwrap(), tokenizer).unwrap().export_as(&folder, format).unwrap();
        Self(folder)
    }

    fn gpt2(format: &ExportFormat) -> Self {
        let config = Gpt2Config::new(257, 8).layers(1).width(4).heads(2);
        Self::new(config.init(0, &Device::flex()), format)
    }

    fn llama() -> Self {
        let config = LlamaConfig::new(257, 8).layers(1).width(4).heads(2).key_value_heads(1);
        let config = config.tied(false).rope_scaling(RopeScaling::llama3(8.0, 1.0, 4.0, 4));
        Self::new(config.init(0, &Device::flex()), &ExportFormat::new())
    }

    fn sharded() -> Self {
        Self::gpt2(&ExportFormat::new().shard_bytes(4200))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// What loads is also run, since a size may take effect only then.
    fn trial(&self, name: &str) -> Trial {
        let folder = self.0.path().to_owned();
        let read = move || {
            let loaded = Pretrained::load(&folder, &Device::flex())?;
            // Damaged weights may well give no finite logit, which is an error and no fault.
            drop(loaded.generation().max_new_tokens(2).generate(&loaded.model, &[vec![1, 2]]));
            Ok::<_, Error>(())
        };
        Trial::new(self.path(name), read).naming(self.0.path())
    }

    fn damage(&self, name: &str, values: usize) {
        self.trial(name).run_on(Document::read(&self.path(name)).versions(values));
        self.trial(name).cases(128).run();
    }

    #[track_caller]
    fn assert_refused(&self, name: &str, pointer: &str, value: Value, phrase: &str) {
        let damaged = Document::read(&self.path(name)).with(pointer, value);
        let error = self.trial(name).refusal(|bytes| *bytes = damaged);
        assert!(error.contains(phrase), "{error}");
    }
}

#[test]
fn damaged_configs() {
    Exported::gpt2(&ExportFormat::new()).damage(CONFIG, usize::MAX);
    Exported::llama().damage(CONFIG, usize::MAX);
    Exported::llama().damage("generation_config.json", usize::MAX);
}

#[test]
fn damaged_weights() {
    Exported::gpt2(&ExportFormat::new()).damage(WEIGHTS, 20);
    Exported::llama().damage(WEIGHTS, 20);
}

#[test]
fn damaged_shards() {
    let model = Exported::sharded();
    model.damage(INDEX, 8);
    let index = Document::read(&model.path(INDEX)).json;
    model.damage(index["weight_map"]["transformer.ln_f.bias"].as_str().unwrap(), 10);
}

#[test]
fn a_config_sizes_nothing_that_the_weights_do_not_hold() {
    let (gpt2, llama) = (Exported::gpt2(&ExportFormat::new()), Exported::llama());
    for (model, field, value, phrase) in [
        (&gpt2, "/n_layer", 50_000_000_u64, "50000000 layers, but the weights have only 16"),
        (&gpt2, "/n_layer", 1_000_000_000, "too many to hold"),
        (&gpt2, "/n_embd", 1 << 14, "is [257, 4], but the config calls for [257, 16384]"),
        (&gpt2, "/n_embd", 1 << 40, "too many to hold"),
        (&gpt2, "/n_head", 0, "n_head is 0"),
        (&gpt2, "/n_positions", 1 << 30, "wpe.weight is [8, 4]"),
        (&llama, "/vocab_size", 1 << 30, "embed_tokens.weight is [257, 4]"),
        (&llama, "/head_dim", 1 << 28, "q_proj.weight is [4, 4]"),
        (&llama, "/intermediate_size", 1 << 30, "gate_proj.weight is [16, 4]"),
    ] {
        model.assert_refused(CONFIG, field, json!(value), phrase);
    }
}

#[test]
fn an_index_names_only_shards_in_its_folder() {
    let (model, other) = (Exported::sharded(), Exported::llama());
    let entry = "/weight_map/transformer.wte.weight";
    for shard in [other.path(WEIGHTS), "../model.safetensors".into()] {
        model.assert_refused(INDEX, entry, json!(shard), "is not in the model's folder");
    }
    model.assert_refused(INDEX, "/weight_map", json!({}), "names no shard");
}
