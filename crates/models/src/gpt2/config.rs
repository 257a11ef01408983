use burn::tensor::Device;
use emberloom_core::{Fingerprint, Result, Seed};
use serde::{Deserialize, Serialize};

use super::Gpt2;
use crate::init::Init;
use crate::{Prediction, checks};

/// The shape of a [`Gpt2`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpt2Config {
    pub(crate) vocab_size: usize,
    pub(super) max_length: usize,
    pub(super) layers: usize,
    pub(super) width: usize,
    pub(super) heads: usize,
    pub(crate) start_id: Option<u32>,
    pub(crate) end_id: Option<u32>,
    pub(crate) pad_id: Option<u32>,
    // These are unset unless they differ from GPT-2's own, as in runs that were stored without them.
    pub(super) mlp_width: Option<usize>,
    pub(super) norm_epsilon: Option<f64>,
    pub(super) prediction: Option<Prediction>,
    /// The weights that it was loaded with, so that a run does not resume from other ones.
    pub(crate) origin: Option<Fingerprint>,
}

impl Gpt2Config {
    /// A model for samples of up to `max_length` tokens, with 4 layers, width 256 and 4 heads.
    pub fn new(vocab_size: usize, max_length: usize) -> Self {
        Self {
            vocab_size,
            max_length,
            layers: 4,
            width: 256,
            heads: 4,
            start_id: None,
            end_id: None,
            pad_id: None,
            mlp_width: None,
            norm_epsilon: None,
            prediction: None,
            origin: None,
        }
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

    /// Sets the number of attention heads, which must divide the width.
    #[must_use]
    pub fn heads(self, heads: usize) -> Self {
        Self { heads, ..self }
    }

    /// Records the tokenizer's special ids in the export, so that Transformers' `generate` knows them.
    #[must_use]
    pub fn special_ids(self, start: u32, end: u32, pad: u32) -> Self {
        Self { start_id: Some(start), end_id: Some(end), pad_id: Some(pad), ..self }
    }

    /// Sets what the outputs stand for, and so whether attention is causal.
    #[must_use]
    pub fn prediction(self, prediction: Prediction) -> Self {
        Self { prediction: Some(prediction).filter(|&it| it != Prediction::NextToken), ..self }
    }

    /// The number of values in a model of this shape, if the shape is valid.
    pub fn parameters(&self) -> Result<usize> {
        self.check().map(|()| self.count() as usize)
    }

    /// A new model, whose weights depend on `seed` and the shape alone.
    pub fn init(&self, seed: impl Into<Seed>, device: &Device) -> Result<Gpt2> {
        self.check()?;
        checks::room_for(self.count(), device)?;
        Ok(Gpt2::new(self.clone(), Init::new(seed.into(), device)))
    }

    pub(super) fn inner_width(&self) -> usize {
        self.mlp_width.unwrap_or(self.width.saturating_mul(4))
    }

    pub(super) fn epsilon(&self) -> f64 {
        self.norm_epsilon.unwrap_or(1e-5)
    }

    /// In floats, which cannot overflow.
    fn count(&self) -> f64 {
        let (width, inner) = (self.width as f64, self.inner_width() as f64);
        let block = (4.0 * width + 2.0 * inner + 9.0) * width + inner;
        self.layers as f64 * block + (self.vocab_size as f64 + self.max_length as f64 + 2.0) * width
    }

    pub(super) fn check(&self) -> Result<()> {
        let sizes = [
            ("the vocabulary size", self.vocab_size),
            ("the maximum length", self.max_length),
            ("the number of layers", self.layers),
            ("the width", self.width),
            ("the number of heads", self.heads),
            ("the width of the MLP", self.inner_width()),
        ];
        checks::sizes(&sizes)?;
        checks::multiple(sizes[3], sizes[4])?;
        checks::positive("the norm's epsilon", self.epsilon())?;
        checks::parameters(self.count())?;
        checks::special_ids([self.start_id, self.end_id, self.pad_id], self.vocab_size)
    }
}
