use std::fmt;
use std::ops::Range;

use emberloom_core::{Error, Result, Sampler, Seed};

use super::sharded::ShardedOrder;
use crate::{CyclicSampler, FullValidationSampler, PretrainingSampler};

/// What becomes of the last samples, if they are too few to give every rank a full batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LastStep {
    /// They are left out: Megatron's `drop_last`.
    Drop,
    /// They go to the first ranks, and the others get a short or an empty batch.
    Keep,
}

/// One data-parallel rank's view of the samplers, for a training loop of your own.
///
/// Each step deals the sampler's next positions to the ranks, a micro-batch each. The
/// [`Loader`](crate::Loader) does not use this: its steps do not depend on the number of ranks.
#[derive(Clone, Copy, Debug)]
pub struct RankView {
    rank: u64,
    ranks: u64,
    micro_batch_size: u64,
    consumed: u64,
}

impl RankView {
    /// The view of `rank`, one of `ranks`, from the start of a run.
    pub fn new(rank: usize, ranks: usize, micro_batch_size: usize) -> Result<Self> {
        if rank >= ranks {
            return Err(Error::setting("the rank", rank, format!("there are {ranks} ranks")));
        }
        if micro_batch_size == 0 || micro_batch_size.checked_mul(ranks).is_none() {
            let problem = format!("it must be from 1 to {}", usize::MAX / ranks);
            return Err(Error::setting("the micro-batch size", micro_batch_size, problem));
        }
        let [rank, ranks, micro_batch_size] = [rank, ranks, micro_batch_size].map(|n| n as u64);
        Ok(Self { rank, ranks, micro_batch_size, consumed: 0 })
    }

    /// Resumes after `samples` were consumed by all ranks together, as
    /// [`RankBatches::consumed`] gives it.
    #[must_use]
    pub fn consumed(self, samples: u64) -> Self {
        Self { consumed: samples, ..self }
    }

    /// The rest of one pass over `len` items, in their own order.
    pub fn pretraining(self, len: usize, last: LastStep) -> Result<RankBatches> {
        let end = items(len)?;
        if self.consumed >= end {
            let problem = format!("the dataset has only {len} items, so none is left");
            return Err(Error::setting("the number of consumed samples", self.consumed, problem));
        }
        let tail = match last {
            LastStep::Drop => (end - self.consumed) % self.step_size(),
            LastStep::Keep => 0,
        };
        Ok(self.batches(PretrainingSampler, len, self.consumed..end - tail, tail))
    }

    /// The rest of the current epoch, in the order of a [`CyclicSampler`].
    ///
    /// Every rank gets the same number of full batches. The items left over differ in each epoch.
    pub fn cyclic(self, len: usize, seed: impl Into<Seed>) -> Result<RankBatches> {
        self.rest_of_epoch(CyclicSampler::new(seed), len)
    }

    /// As [`cyclic`](Self::cyclic), but each rank shuffles one run of indices: Megatron's
    /// `data_sharding`. The runs change ranks in each epoch.
    pub fn sharded(self, len: usize, seed: impl Into<Seed>) -> Result<RankBatches> {
        let (Self { ranks, micro_batch_size, .. }, shuffle) = (self, CyclicSampler::new(seed));
        self.rest_of_epoch(ShardedOrder { shuffle, ranks, micro_batch_size }, len)
    }

    /// Every item once over all ranks, from the start and in batches of one.
    ///
    /// A rank gets no empty batch, so it may have one fewer than [`RankBatches::steps`], or none.
    pub fn full_validation(self, len: usize) -> Result<RankBatches> {
        let view = Self { micro_batch_size: 1, consumed: 0, ..self };
        let batches = view.batches(FullValidationSampler, len, 0..items(len)?, 0);
        Ok(RankBatches { gives_empty: false, ..batches })
    }

    fn rest_of_epoch(self, order: impl Sampler + 'static, len: usize) -> Result<RankBatches> {
        let (items, step_size) = (items(len)?, self.step_size());
        if items < step_size {
            let problem =
                format!("the dataset has {len} items; use fewer ranks or smaller batches");
            return Err(Error::setting("the number of samples in a step", step_size, problem));
        }
        let refuse = |why| Error::setting("the number of consumed samples", self.consumed, why);
        if !self.consumed.is_multiple_of(step_size) {
            return Err(refuse(format!("it must be a multiple of the {step_size} in a step")));
        }
        let tail = items % step_size;
        let (epoch, done) = (self.consumed / (items - tail), self.consumed % (items - tail));
        let end = epoch.checked_add(1).and_then(|epochs| epochs.checked_mul(items));
        let end = end.ok_or_else(|| refuse("no run is that long".to_owned()))?;
        Ok(self.batches(order, len, end - items + done..end - tail, tail))
    }

    fn batches(
        self,
        order: impl Sampler + 'static,
        len: usize,
        positions: Range<u64>,
        tail: u64,
    ) -> RankBatches {
        let (order, left_out) = (Box::new(order), tail as usize);
        RankBatches { view: self, order, len, positions, left_out, gives_empty: true }
    }

    fn step_size(self) -> u64 {
        self.ranks * self.micro_batch_size
    }
}

fn items(len: usize) -> Result<u64> {
    if len == 0 { Err(Error::data("the dataset is empty")) } else { Ok(len as u64) }
}

/// One rank's batches, each a list of dataset indices. Its `len` is the number that are left.
pub struct RankBatches {
    view: RankView,
    order: Box<dyn Sampler>,
    len: usize,
    /// Those of all ranks that are still to be dealt.
    positions: Range<u64>,
    left_out: usize,
    gives_empty: bool,
}

impl RankBatches {
    /// How many samples all ranks have consumed after the batches given so far. Save it to resume.
    pub fn consumed(&self) -> u64 {
        self.view.consumed
    }

    /// How many steps are left for the rank with the most batches.
    pub fn steps(&self) -> usize {
        self.remaining().div_ceil(self.view.step_size()) as usize
    }

    /// How many items of this pass no rank gets, because they do not fill a step.
    pub fn left_out(&self) -> usize {
        self.left_out
    }

    fn remaining(&self) -> u64 {
        self.positions.end - self.positions.start
    }
}

impl Iterator for RankBatches {
    type Item = Vec<usize>;

    fn next(&mut self) -> Option<Vec<usize>> {
        if self.size_hint().0 == 0 {
            return None;
        }
        let RankView { rank, micro_batch_size, .. } = self.view;
        let (start, dealt) = (self.positions.start, self.remaining().min(self.view.step_size()));
        self.positions.start += dealt;
        self.view.consumed += dealt;
        let own = rank * micro_batch_size..dealt.min((rank + 1) * micro_batch_size);
        own.map(|at| self.order.index(start + at, self.len)).collect()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let before = if self.gives_empty { 0 } else { self.view.rank * self.view.micro_batch_size };
        let batches = self.remaining().saturating_sub(before).div_ceil(self.view.step_size());
        (batches as usize, Some(batches as usize))
    }
}

impl ExactSizeIterator for RankBatches {}

impl fmt::Debug for RankBatches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RankBatches")
            .field("view", &self.view)
            .field("positions", &self.positions)
            .finish_non_exhaustive()
    }
}
