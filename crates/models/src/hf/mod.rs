//! Hugging Face's format for models.

mod export;
mod fields;
mod import;
mod model;

use burn::tensor::Device;
use serde_json::Value;

pub(crate) use self::export::export;
pub use self::export::{ExportFormat, WeightType};
pub(crate) use self::fields::Fields;
pub use self::model::HfModel;
use crate::LanguageModel;

const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const HEAD: &str = "lm_head.weight";

/// A model that Transformers has too.
pub(crate) trait Stored: LanguageModel {
    /// What Transformers puts before the name of each tensor but the head.
    const PREFIX: &str;
    const EMBEDDING: &str;

    type Config;

    fn layers(config: &Self::Config) -> usize;

    /// A model whose parameters have shapes, but no memory until they are read.
    fn blank(config: Self::Config, device: &Device) -> Self;

    /// Its `config.json`.
    fn fields(&self) -> Value;

    fn placement(&self, name: &str) -> Placement;
}

/// Where Transformers keeps one of our parameters.
pub(crate) struct Placement {
    /// The name of each run of its columns, with their number unless it is all.
    pub(crate) parts: Vec<(String, Option<usize>)>,
    pub(crate) is_transposed: bool,
}
