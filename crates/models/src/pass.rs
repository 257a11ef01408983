use burn::Tensor;
use emberloom_compute::kernels::{Kernels, KeyValueCache, Visibility};
use emberloom_core::{BatchLayout, Error, Result, Spans, TokenBatch};

use crate::LanguageModel;

/// The tokens of one forward pass, and how they attend to each other.
///
/// It lets one [`hidden`](crate::LanguageModel::hidden) serve packed training, padded training and
/// generation.
#[derive(Debug)]
pub struct Pass<'a> {
    kernels: Kernels,
    tokens: &'a [u32],
    positions: &'a [u32],
    context: Context<'a>,
}

#[derive(Debug)]
enum Context<'a> {
    Samples(&'a Spans, Visibility),
    Cached { sequences: &'a [usize], caches: &'a mut Caches, layer: usize },
}

/// A cache for each layer, which is made when the layer first attends.
#[derive(Debug)]
pub(crate) struct Caches {
    layers: Vec<KeyValueCache>,
    sequences: usize,
    capacity: usize,
}

impl Caches {
    pub(crate) fn new(sequences: usize, capacity: usize) -> Self {
        Self { layers: Vec::new(), sequences, capacity }
    }
}

impl<'a> Pass<'a> {
    /// A pass of `model` over whole samples.
    ///
    /// A padded batch runs the reference of every operation.
    pub fn new(
        model: &impl LanguageModel,
        kernels: &Kernels,
        batch: &'a TokenBatch,
    ) -> Result<Self> {
        let (spans, max_length) = (batch.spans(), model.max_length());
        if spans.longest() > max_length {
            let problem = format!(
                "a sample has {} tokens; raise it, or cut samples with `Limited`",
                spans.longest()
            );
            return Err(Error::setting("the model's maximum length", max_length, problem));
        }
        let kernels = if spans.layout() == BatchLayout::Packed {
            kernels.clone()
        } else {
            kernels.reference()
        };
        Ok(Self {
            kernels,
            tokens: batch.tokens(),
            positions: batch.positions(),
            context: Context::Samples(spans, model.prediction().visibility()),
        })
    }

    /// A pass over tokens that each continue one of the cached sequences.
    pub(crate) fn cached(
        kernels: &Kernels,
        tokens: &'a [u32],
        positions: &'a [u32],
        sequences: &'a [usize],
        caches: &'a mut Caches,
    ) -> Self {
        Self {
            kernels: kernels.clone(),
            tokens,
            positions,
            context: Context::Cached { sequences, caches, layer: 0 },
        }
    }

    /// The operations to compute with.
    pub fn kernels(&self) -> &Kernels {
        &self.kernels
    }

    /// The id of each row.
    pub fn tokens(&self) -> &'a [u32] {
        self.tokens
    }

    /// The position of each row in its sample.
    pub fn positions(&self) -> &'a [u32] {
        self.positions
    }

    /// The next layer's attention, from `[rows, 3 * width]` queries, keys and values to `[rows, width]`.
    pub fn attention(&mut self, qkv: Tensor<2>, heads: usize) -> Result<Tensor<2>> {
        match &mut self.context {
            Context::Samples(spans, visibility) => {
                self.kernels.attention(qkv, spans, heads, *visibility)
            }
            Context::Cached { sequences, caches, layer } => {
                if *layer == caches.layers.len() {
                    caches.layers.push(KeyValueCache::new(caches.sequences, caches.capacity));
                }
                let cache = &mut caches.layers[*layer];
                *layer += 1;
                self.kernels.cached_attention(qkv, sequences, heads, cache)
            }
        }
    }
}
