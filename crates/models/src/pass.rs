use std::borrow::Cow;
use std::sync::Arc;

use burn::Tensor;
use burn::module::Module;
use emberloom_compute::kernels::{Activation, Heads, Kernels, KeyValueCache, Visibility};
use emberloom_compute::{Footprint, PassSize, StepContext};
use emberloom_core::{BatchLayout, Error, Result, TokenBatch};

use crate::LanguageModel;
use crate::share::Share;

/// The tokens of one forward pass, and how they attend to each other.
///
/// It lets one [`hidden`](crate::LanguageModel::hidden) serve packed training, padded training,
/// context parallelism and generation.
#[derive(Debug)]
pub struct Pass<'a> {
    kernels: Kernels,
    tokens: &'a [u32],
    positions: &'a [u32],
    context: Context<'a>,
    step: Option<&'a StepContext>,
    footprint: Option<Footprint>,
    share: Option<Arc<Share>>,
    /// The rows that the last block gives, if not all.
    read: Option<Arc<[usize]>>,
    is_in_last_block: bool,
}

#[derive(Debug)]
enum Context<'a> {
    Samples(&'a TokenBatch, Visibility),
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
        let (longest, max_length) = (batch.spans().longest(), model.max_length());
        if longest > max_length {
            let problem =
                format!("a sample has {longest} tokens; raise it, or cut samples with `Limited`");
            return Err(Error::setting("the model's maximum length", max_length, problem));
        }
        let is_packed = batch.spans().layout() == BatchLayout::Packed;
        let kernels = if is_packed { kernels.clone() } else { kernels.reference() };
        Ok(Self::over(batch, kernels, model.prediction().visibility()))
    }

    /// The pass of an objective, in which [`blocks`](Self::blocks) recomputes if `step` says so.
    ///
    /// If a [group](StepContext::group) shares the batch, the pass has only this rank's rows of it.
    /// Round the batch up to [`StepContext::row_multiple`], and take the targets from [`own`](Self::own).
    pub fn of_step(
        model: &impl LanguageModel,
        step: &'a StepContext,
        batch: &'a TokenBatch,
    ) -> Result<Self> {
        let share = step.group().map(|group| Share::new(group, batch)).transpose()?.map(Arc::new);
        let footprint = model.footprint();
        Ok(Self { step: Some(step), footprint, share, ..Self::new(model, step.kernels(), batch)? })
    }

    /// Has the last block of `model` leave out the rows without a target, where that saves time.
    ///
    /// Its hidden states then have only the rows that [`own`](Self::own) picks.
    pub(crate) fn reading(self, model: &impl LanguageModel, targets: &[Option<u32>]) -> Self {
        // Rows come in multiples where a new number of them costs a compilation, or ranks share them.
        let takes_any_rows =
            self.step.is_some_and(|step| step.row_multiple() == 1) && self.share.is_none();
        let is_packed = matches!(self.context, Context::Samples(batch, _) if batch.spans().layout() == BatchLayout::Packed);
        let rows: Arc<[usize]> = (0..targets.len()).filter(|&row| targets[row].is_some()).collect();
        let is_worth_it = (1..=targets.len() * 4 / 5).contains(&rows.len());
        let read = (model.drops_unread_rows() && takes_any_rows && is_packed && is_worth_it)
            .then_some(rows);
        Self { read, ..self }
    }

    fn over(batch: &'a TokenBatch, kernels: Kernels, visibility: Visibility) -> Self {
        Self::of(kernels, batch.tokens(), batch.positions(), Context::Samples(batch, visibility))
    }

    fn of(kernels: Kernels, tokens: &'a [u32], positions: &'a [u32], context: Context<'a>) -> Self {
        Self {
            kernels,
            tokens,
            positions,
            context,
            step: None,
            footprint: None,
            share: None,
            read: None,
            is_in_last_block: false,
        }
    }

    /// A pass over tokens that each continue one of the cached sequences.
    pub(crate) fn cached(
        kernels: &Kernels,
        tokens: &'a [u32],
        positions: &'a [u32],
        sequences: &'a [usize],
        caches: &'a mut Caches,
    ) -> Self {
        Self::of(
            kernels.clone(),
            tokens,
            positions,
            Context::Cached { sequences, caches, layer: 0 },
        )
    }

    /// The operations to compute with.
    pub fn kernels(&self) -> &Kernels {
        &self.kernels
    }

    /// The id of each row.
    pub fn tokens(&self) -> &[u32] {
        self.share.as_ref().map_or(self.tokens, |share| &share.tokens)
    }

    /// The position of each row in its sample.
    pub fn positions(&self) -> &[u32] {
        self.share.as_ref().map_or(self.positions, |share| &share.positions)
    }

    /// Of a value for each row of the batch, those for the rows of this pass. That is all of them,
    /// unless ranks share the batch.
    pub fn own<'v, T: Clone>(&self, values: &'v [T]) -> Result<Cow<'v, [T]>> {
        if values.len() != self.tokens.len() {
            let problem = format!("the batch has {} rows", self.tokens.len());
            return Err(Error::setting("the number of values", values.len(), problem));
        }
        Ok(match (&self.share, &self.read) {
            (Some(share), _) => share.select(values).into(),
            (_, Some(rows)) => rows.iter().map(|&row| values[row].clone()).collect(),
            _ => values.into(),
        })
    }

    /// The next layer's attention. `qkv` and the result are as in [`Kernels::attention`].
    pub fn attention(&mut self, qkv: Tensor<2>, heads: impl Into<Heads>) -> Result<Tensor<2>> {
        match &mut self.context {
            Context::Samples(batch, visibility) => match &self.share {
                Some(share) => {
                    share.attention(&self.kernels, qkv, batch.spans(), heads.into(), *visibility)
                }
                None => self.kernels.attention(qkv, batch.spans(), heads, *visibility),
            },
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

    /// [`attention`](Self::attention), and the same rows of the residual `stream`. Only here do tokens
    /// meet, so from the last block's on, the rows that are not [read](Self::reading) are left out.
    pub(crate) fn attention_beside(
        &mut self,
        qkv: Tensor<2>,
        heads: Heads,
        stream: Tensor<2>,
    ) -> Result<(Tensor<2>, Tensor<2>)> {
        match (&self.context, self.read.as_ref().filter(|_| self.is_in_last_block)) {
            (Context::Samples(batch, visibility), Some(rows)) => Ok((
                self.kernels.attention_at(qkv, batch.spans(), rows, heads, *visibility)?,
                self.kernels.select_rows(stream, rows)?,
            )),
            _ => Ok((self.attention(qkv, heads)?, stream)),
        }
    }

    /// The bytes that so many `layers` would keep for the backward pass.
    fn kept_by(&self, layers: usize, hidden: &Tensor<2>) -> usize {
        let [rows, width] = hidden.dims();
        // Few models have a wider MLP than this.
        let guess = || Footprint::transformer(layers, width, 0).mlp(6 * width, Activation::SwiGlu);
        let padded_length = match self.context {
            Context::Samples(batch, _) if batch.spans().layout() == BatchLayout::Padded => {
                rows.checked_div(batch.spans().ranges().len())
            }
            _ => None,
        };
        // Ranks that share a sample must decide alike, whatever their devices.
        let is_on_gpu = self.step.is_some_and(|step| step.row_multiple() > 1);
        PassSize { rows, padded_length, precision: self.kernels.precision(), is_on_gpu }
            .kept(&self.footprint.clone().unwrap_or_else(guess))
    }

    /// Takes `hidden`, which is `[rows, width]`, through each of `blocks` with `forward`.
    ///
    /// Under recomputation, only each block's input is kept, and the backward pass runs the block again.
    pub fn blocks<B: Module + 'static>(
        &mut self,
        blocks: &[B],
        hidden: Tensor<2>,
        forward: impl Fn(&B, &mut Pass<'_>, Tensor<2>) -> Result<Tensor<2>> + Clone + Send + 'static,
    ) -> Result<Tensor<2>> {
        let step = self.step.filter(|it| it.recomputes(self.kept_by(blocks.len(), &hidden)));
        let mut blocks = blocks.iter().zip((1..=blocks.len()).rev().map(|left| left == 1));
        let (Some(step), &Context::Samples(batch, visibility)) = (step, &self.context) else {
            return blocks.try_fold(hidden, |hidden, (block, is_last)| {
                self.is_in_last_block = is_last;
                forward(block, self, hidden)
            });
        };
        let batch = Arc::new(batch.clone());
        blocks.try_fold(hidden, |hidden, (block, is_in_last_block)| {
            let (batch, kernels, forward) = (batch.clone(), self.kernels.clone(), forward.clone());
            let (share, read) = (self.share.clone(), self.read.clone());
            step.recomputed(block, hidden, move |block: &B, hidden| {
                let pass = Pass::over(&batch, kernels.clone(), visibility);
                let (share, read) = (share.clone(), read.clone());
                forward(block, &mut Pass { share, read, is_in_last_block, ..pass }, hidden)
            })
        })
    }
}
