//! Loading and writing Hugging Face folders.

use std::fs;
use std::path::Path;

use emberloom::burn::tensor::Device;
use emberloom::chat::{Conversation, Message};
use emberloom::prelude::*;
use emberloom::{ExportFormat, HfModel, Prediction, RopeScaling, WeightType};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

fn load(folder: impl AsRef<Path>) -> Result<HfModel> {
    HfModel::load(folder, &Device::flex())
}

fn exported(model: impl Into<HfModel>) -> TempDir {
    let folder = TempDir::new().unwrap();
    model.into().export(&folder).unwrap();
    folder
}

fn edit(folder: &TempDir, file: &str, changes: &Value) {
    let path = folder.path().join(file);
    let mut fields: Value = fs::read_to_string(&path).unwrap().parse().unwrap();
    fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    fs::write(path, fields.to_string()).unwrap();
}

#[test]
fn an_export_loads_again_in_any_type_and_any_shards() {
    let llama = LlamaConfig::new(12, 64).layers(1).width(16).head_width(6).tied(false);
    let llama = llama
        .rope_scaling(RopeScaling::llama3(8.0, 1.0, 4.0, 16))
        .init(0, &Device::flex())
        .unwrap();
    let models = [
        tiny_gpt().into(),
        tiny_qwen(Prediction::Masked).into(),
        HfModel::from(llama).predicting(Prediction::MaskedShifted),
    ];
    // One folder takes them all, so each export must replace the one before.
    let (folder, rows) = (TempDir::new().unwrap(), [vec![1, 5, 9, 2, 2, 7]]);
    for model in models {
        for (weight_type, shard_bytes, tolerance) in [
            (WeightType::F32, u64::MAX, 0.0),
            (WeightType::Bf16, 2000, 5e-3),
            (WeightType::F16, 1, 5e-4),
        ] {
            model
                .export_as(
                    &folder,
                    &ExportFormat::new().weight_type(weight_type).shard_bytes(shard_bytes),
                )
                .unwrap();
            let loaded = load(&folder).unwrap();
            let gap = largest_gap(&logits(&loaded, &rows), &logits(&model, &rows));
            assert!(gap <= tolerance && (gap > 0.0) == (tolerance > 0.0), "{weight_type:?}: {gap}");
            assert_eq!(loaded.prediction(), model.prediction());
            assert_eq!(folder.path().read_dir().unwrap().count() == 2, shard_bytes == u64::MAX);
        }
    }
}

#[test]
fn a_config_that_cannot_be_honoured_is_refused_by_its_field() {
    let qwen = [
        (json!({"model_type": "mistral"}), "model_type is \"mistral\""),
        (json!({"hidden_act": "gelu"}), "hidden_act"),
        (
            json!({"rope_scaling": {"type": "yarn", "factor": 4.0}}),
            "rope_scaling: type is \"yarn\"",
        ),
        (json!({"rope_parameters": {"rope_type": "dynamic"}}), "rope_parameters: rope_type"),
        (json!({"rope_scaling": {"rope_type": "llama3", "factor": 8.0}}), "low_freq_factor"),
        (json!({"partial_rotary_factor": 0.5}), "partial_rotary_factor"),
        (json!({"use_sliding_window": true, "max_window_layers": 1}), "use_sliding_window"),
        (json!({"layer_types": ["full_attention", "sliding_attention"]}), "layer_types"),
        (json!({"quantization_config": {"bits": 4}}), "quantization_config"),
        (json!({"auto_map": {"AutoModel": "mine.Model"}}), "auto_map"),
        (json!({"hidden_size": "wide"}), "hidden_size is \"wide\""),
        (json!({"vocab_size": null}), "vocab_size is missing"),
        (json!({"num_hidden_layers": 1}), "have layers.1."),
        (json!({"num_hidden_layers": 3}), "calls for layers.2."),
        (json!({"intermediate_size": 8}), "gate_proj.weight is [96, 24]"),
        (json!({"tie_word_embeddings": false}), "calls for lm_head.weight"),
        (json!({"model_type": "llama"}), "k_proj.bias"),
    ];
    let gpt2 = [
        (json!({"activation_function": "relu"}), "activation_function"),
        (json!({"scale_attn_by_inverse_layer_idx": true}), "scale_attn_by_inverse_layer_idx"),
        (json!({"add_cross_attention": true}), "add_cross_attention"),
    ];
    let untied = tiny_qwen_config().tied(false).init(0, &Device::flex()).unwrap();
    let tied = [(json!({"tie_word_embeddings": true}), "lm_head.weight differs")];
    let models: [HfModel; 3] =
        [tiny_qwen(Prediction::NextToken).into(), tiny_gpt().into(), untied.into()];
    for (model, cases) in models.into_iter().zip([&qwen[..], &gpt2, &tied]) {
        for (changes, phrase) in cases {
            let folder = exported(model.clone());
            edit(&folder, "config.json", changes);
            assert_error(load(&folder), &[phrase]);
        }
    }
}

#[test]
fn missing_and_damaged_weights_are_named() {
    let folder = exported(tiny_gpt());
    let path = folder.path().join("model.safetensors");
    fs::write(&path, &fs::read(&path).unwrap()[..5000]).unwrap();
    assert_error(load(&folder), &["model.safetensors is not a whole"]);
    fs::remove_file(path).unwrap();
    assert_error(load(&folder), &["neither model.safetensors"]);
}

#[test]
fn a_run_does_not_resume_from_other_initial_weights() {
    let run = TempDir::new().unwrap();
    let train = |seed| {
        let model = load(exported(tiny_config().init(seed, &Device::flex()).unwrap())).unwrap();
        let loader =
            Loader::new(measured(samples(4, 0)), PackingCollator::new(), Budget::Samples(2));
        Learner::new(model, CausalLm::new(), loader, steps(1)).run(&run)
    };
    assert!(train(0).is_ok() && train(0).is_ok());
    assert_error(train(1), &["origin was"]);
}

fn pretrained(vocab_size: usize) -> Result<Pretrained> {
    let config = LlamaConfig::new(vocab_size, 64).layers(1).width(16).tied(false);
    Pretrained::new(config.init(0, &Device::flex())?, byte_tokenizer())
}

#[test]
fn a_new_token_grows_the_embedding_and_leaves_the_old_logits() -> Result<()> {
    let before = logits(&pretrained(257)?.model, &[vec![7]]);
    let grown = pretrained(257)?.with_special_token("mask_token", "<M>")?;
    let after = logits(&grown.model, &[vec![7]]);
    assert_eq!((grown.mask_id()?, &after[..257]), (257, &before[..]));
    assert!((after[257] - before.iter().sum::<f32>() / 257.0).abs() < 1e-6);

    let roomy = pretrained(300)?.with_special_token("mask_token", "<M>")?;
    assert_eq!((roomy.mask_id()?, roomy.model.vocab_size()), (257, 300));
    assert_error(pretrained(200), &["257 tokens", "vocab_size is 200"]);
    Ok(())
}

#[test]
fn the_template_and_the_stop_ids_survive_an_export() -> Result<()> {
    let (folder, chat) = (TempDir::new()?, pretrained(257)?.for_chat()?);
    assert_eq!(chat.stop_ids(), [0, 258]);
    chat.export(&folder)?;
    edit(&folder, "generation_config.json", &json!({"eos_token_id": [258, 9], "top_p": 0.5}));

    let loaded = Pretrained::load(&folder, &Device::flex())?.for_chat()?;
    assert_eq!((loaded.stop_ids(), loaded.model.vocab_size()), (&[0, 258, 9][..], 259));
    let prompt = loaded.tokenizer.encode_chat_prompt(&Conversation::new([Message::user("hi")]))?;
    assert_eq!(loaded.text(&prompt)?, "<|im_start|>user\nhi");
    loaded.export(&folder)?;
    assert!(
        fs::read_to_string(folder.path().join("generation_config.json"))?
            .contains("\"top_p\": 0.5")
    );
    Ok(())
}
