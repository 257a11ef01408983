use burn::tensor::Device;
use emberloom_core::{Error, Result, Seed};
use serde::{Deserialize, Serialize};

use super::Gpt2;
use crate::init::Init;

/// The shape of a [`Gpt2`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpt2Config {
    pub(super) vocab_size: usize,
    pub(super) max_length: usize,
    pub(super) layers: usize,
    pub(super) width: usize,
    pub(super) heads: usize,
    pub(super) start_id: Option<u32>,
    pub(super) end_id: Option<u32>,
    pub(super) pad_id: Option<u32>,
}

/// Weights, gradients and two moments of this many would take 256 GiB, so it can only be a slip.
const MAX_PARAMETERS: f64 = (1u64 << 34) as f64;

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

    /// A new model, whose weights depend on `seed` and the shape alone.
    pub fn init(&self, seed: impl Into<Seed>, device: &Device) -> Result<Gpt2> {
        self.check()?;
        Ok(Gpt2::new(self.clone(), Init::new(seed.into(), device)))
    }

    fn check(&self) -> Result<()> {
        let sizes = [
            ("the vocabulary size", self.vocab_size),
            ("the maximum length", self.max_length),
            ("the number of layers", self.layers),
            ("the width", self.width),
            ("the number of heads", self.heads),
        ];
        if let Some((name, size)) = sizes.into_iter().find(|&(_, size)| size == 0) {
            return Err(Error::setting(name, size, "it must be at least 1"));
        }
        if !self.width.is_multiple_of(self.heads) {
            let problem =
                format!("it must be a multiple of the number of heads, which is {}", self.heads);
            return Err(Error::setting("the width", self.width, problem));
        }
        let [vocabulary, positions, layers, width, _] = sizes.map(|(_, size)| size as f64);
        let parameters = (vocabulary + positions + 12.0 * layers * width) * width;
        if parameters > MAX_PARAMETERS {
            let problem =
                "that is too many to hold; lower the width, the layers or the maximum length";
            return Err(Error::setting(
                "the number of parameters",
                format!("{parameters:.1e}"),
                problem,
            ));
        }
        let mut ids = [self.start_id, self.end_id, self.pad_id].into_iter().flatten();
        match ids.find(|&id| id as usize >= self.vocab_size) {
            Some(id) => Err(Error::setting(
                "a special id",
                id,
                format!("the vocabulary size is {}", self.vocab_size),
            )),
            None => Ok(()),
        }
    }
}
