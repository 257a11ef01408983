use burn::tensor::Device;
use emberloom_compute::kernels::Heads;
use emberloom_core::{Error, Fingerprint, Result, Seed};
use serde::{Deserialize, Serialize};

use super::{Llama, RopeScaling};
use crate::init::Init;
use crate::{Prediction, checks};

/// The shape of a [`Llama`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LlamaConfig {
    pub(super) family: Family,
    pub(crate) vocab_size: usize,
    pub(super) max_length: usize,
    pub(super) layers: usize,
    pub(super) width: usize,
    pub(super) heads: usize,
    pub(super) key_value_heads: Option<usize>,
    pub(super) head_width: Option<usize>,
    pub(super) mlp_width: Option<usize>,
    pub(super) norm_epsilon: f64,
    pub(super) rope_base: f64,
    pub(super) rope_scaling: Option<RopeScaling>,
    pub(super) tied: bool,
    pub(crate) prediction: Prediction,
    pub(crate) start_id: Option<u32>,
    pub(crate) end_id: Option<u32>,
    pub(crate) pad_id: Option<u32>,
    /// The weights that it was loaded with, so that a run does not resume from other ones.
    pub(crate) origin: Option<Fingerprint>,
}

/// The two differ only in where they have biases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Family {
    Llama { attention_bias: bool, mlp_bias: bool },
    Qwen2,
}

impl LlamaConfig {
    /// A Llama for samples of up to `max_length` tokens: causal, with 4 layers, width 256, 4 heads,
    /// an MLP of 4 times the width, tied embeddings and no biases.
    pub fn new(vocab_size: usize, max_length: usize) -> Self {
        Self {
            family: Family::Llama { attention_bias: false, mlp_bias: false },
            vocab_size,
            max_length,
            layers: 4,
            width: 256,
            heads: 4,
            key_value_heads: None,
            head_width: None,
            mlp_width: None,
            norm_epsilon: 1e-6,
            rope_base: 1e4,
            rope_scaling: None,
            tied: true,
            prediction: Prediction::NextToken,
            start_id: None,
            end_id: None,
            pad_id: None,
            origin: None,
        }
    }

    /// As [`new`](Self::new), but a Qwen2, whose queries, keys and values have biases.
    pub fn qwen2(vocab_size: usize, max_length: usize) -> Self {
        Self { family: Family::Qwen2, ..Self::new(vocab_size, max_length) }
    }

    /// The shape of Qwen2.5-Coder-0.5B.
    pub fn qwen2_5_coder_0_5b() -> Self {
        let config = Self::qwen2(151_936, 32_768).layers(24).width(896).mlp_width(4864);
        config.heads(14).key_value_heads(2).rope_base(1e6)
    }

    /// The shape of SmolLM2-135M.
    pub fn smollm2_135m() -> Self {
        let config = Self::new(49_152, 8192).layers(30).width(576).mlp_width(1536);
        config.heads(9).key_value_heads(3).rope_base(1e5).norm_epsilon(1e-5)
    }

    /// Sets the number of blocks.
    #[must_use]
    pub fn layers(self, layers: usize) -> Self {
        Self { layers, ..self }
    }

    /// Sets the size of a hidden state.
    #[must_use]
    pub fn width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    /// Sets the number of query heads.
    #[must_use]
    pub fn heads(self, heads: usize) -> Self {
        Self { heads, ..self }
    }

    /// Sets the number of key-value heads, which must divide that of the heads. By default they are equal.
    #[must_use]
    pub fn key_value_heads(self, heads: usize) -> Self {
        Self { key_value_heads: Some(heads), ..self }
    }

    /// Sets the size of a head, which must be even. By default, the heads divide the width.
    #[must_use]
    pub fn head_width(self, width: usize) -> Self {
        Self { head_width: Some(width), ..self }
    }

    /// Sets the inner size of the MLP.
    #[must_use]
    pub fn mlp_width(self, width: usize) -> Self {
        Self { mlp_width: Some(width), ..self }
    }

    /// Sets what RMSNorm adds to the mean square. The default is 1e-6.
    #[must_use]
    pub fn norm_epsilon(self, norm_epsilon: f64) -> Self {
        Self { norm_epsilon, ..self }
    }

    /// Sets the base of the rotary positions. The default is 10,000.
    #[must_use]
    pub fn rope_base(self, rope_base: f64) -> Self {
        Self { rope_base, ..self }
    }

    /// Stretches the rotary positions.
    #[must_use]
    pub fn rope_scaling(self, scaling: RopeScaling) -> Self {
        Self { rope_scaling: Some(scaling), ..self }
    }

    /// Sets whether the output layer is the embedding.
    #[must_use]
    pub fn tied(self, tied: bool) -> Self {
        Self { tied, ..self }
    }

    /// Sets what the outputs stand for, and so whether attention is causal.
    #[must_use]
    pub fn prediction(self, prediction: Prediction) -> Self {
        Self { prediction, ..self }
    }

    /// The number of values in a model of this shape, if the shape is valid.
    pub fn parameters(&self) -> Result<usize> {
        self.check().map(|()| self.count() as usize)
    }

    /// A new model, whose weights depend on `seed` and the shape alone.
    pub fn init(&self, seed: impl Into<Seed>, device: &Device) -> Result<Llama> {
        self.check()?;
        checks::room_for(self.count(), device)?;
        Ok(Llama::new(self.clone(), Init::new(seed.into(), device)))
    }

    pub(super) fn all_heads(&self) -> Heads {
        Heads::grouped(self.heads, self.key_value_heads.unwrap_or(self.heads))
    }

    pub(super) fn columns_per_head(&self) -> usize {
        self.head_width.unwrap_or(self.width / self.heads)
    }

    /// The widths of the queries, the keys and the values.
    pub(super) fn qkv_widths(&self) -> [usize; 3] {
        let shared = self.key_value_heads.unwrap_or(self.heads);
        [self.heads, shared, shared].map(|heads| heads.saturating_mul(self.columns_per_head()))
    }

    pub(super) fn inner_width(&self) -> usize {
        self.mlp_width.unwrap_or(self.width.saturating_mul(4))
    }

    /// Whether there is a bias on the queries, keys and values; on attention's output; in the MLP.
    pub(super) fn biases(&self) -> [bool; 3] {
        match self.family {
            Family::Llama { attention_bias, mlp_bias } => {
                [attention_bias, attention_bias, mlp_bias]
            }
            Family::Qwen2 => [true, false, false],
        }
    }

    /// In floats, which cannot overflow.
    fn count(&self) -> f64 {
        let [queries, keys, values] = self.qkv_widths().map(|width| width as f64);
        let (width, inner, qkv) =
            (self.width as f64, self.inner_width() as f64, queries + keys + values);
        let biases = [qkv, width, 2.0 * inner + width].into_iter().zip(self.biases());
        let biases: f64 = biases.filter(|(_, is_there)| *is_there).map(|(size, _)| size).sum();
        let block = (qkv + queries + 3.0 * inner + 2.0) * width + biases;
        let tables = if self.tied { 1.0 } else { 2.0 };
        self.layers as f64 * block + (tables * self.vocab_size as f64 + 1.0) * width
    }

    pub(super) fn check(&self) -> Result<()> {
        let (width, heads) = (("the width", self.width), ("the number of heads", self.heads));
        let shared = ("the number of key-value heads", self.key_value_heads.unwrap_or(self.heads));
        checks::sizes(&[
            ("the vocabulary size", self.vocab_size),
            ("the maximum length", self.max_length),
            ("the number of layers", self.layers),
            width,
            heads,
            shared,
            ("the width of a head", self.head_width.unwrap_or(1)),
            ("the width of the MLP", self.inner_width()),
        ])?;
        checks::multiple(width, heads)?;
        checks::multiple(heads, shared)?;
        if !self.columns_per_head().is_multiple_of(2) {
            let problem = "rotary positions need an even one; change the width or the heads";
            return Err(Error::setting("the width of a head", self.columns_per_head(), problem));
        }
        checks::positive("the norm's epsilon", self.norm_epsilon)?;
        checks::positive("the base of the rotary positions", self.rope_base)?;
        self.rope_scaling.as_ref().map_or(Ok(()), RopeScaling::check)?;
        checks::parameters(self.count())?;
        checks::special_ids([self.start_id, self.end_id, self.pad_id], self.vocab_size)
    }
}
