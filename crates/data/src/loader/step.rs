//! Loads and collates the samples of one step.

use std::ops::Range;

use emberloom_core::{CollateContext, Collator, Dataset, Error, Result, unwind};

use super::Loader;
use super::cutter::Cut;

/// The data of one step.
#[derive(Debug)]
#[non_exhaustive]
pub struct LoadedStep<Batch> {
    /// The sampler positions that the step consumes. The next step starts at their end.
    pub positions: Range<u64>,
    /// The number of real tokens on this rank, or 0 if neither the dataset nor the collator gives lengths.
    /// A shared micro-batch counts on the first of its ranks, so the sum over all ranks is the step's.
    pub tokens: u64,
    /// The batches to run, one after another. On one of several ranks, there may be none.
    pub micro_batches: Vec<MicroBatch<Batch>>,
}

/// One forward and backward pass's worth of a step.
#[derive(Debug)]
#[non_exhaustive]
pub struct MicroBatch<Batch> {
    /// What the collator made.
    pub batch: Batch,
    /// Where the batch's items came from.
    pub context: CollateContext,
    /// The ranks that have this same batch, and must each compute a part of it. Without context
    /// parallelism, that is only this one.
    pub ranks: Range<usize>,
}

impl<D: Dataset, C: Collator<D::Item>> Loader<D, C> {
    pub(super) fn load(&self, cut: Cut) -> Result<LoadedStep<C::Batch>> {
        let plan = self.place(&cut.indices)?;
        let mut step =
            LoadedStep { positions: cut.positions, tokens: 0, micro_batches: Vec::new() };
        for pack in plan.packs_of(self.rank) {
            let (samples, ranks) = (pack.samples(), pack.ranks());
            let indices: Vec<usize> = samples.iter().map(|&sample| cut.indices[sample]).collect();
            let mut items = Vec::with_capacity(indices.len());
            for &index in &indices {
                let (item, length) = unwind::catch(|| self.fetch(index))
                    .map_err(|error| error.context(format_args!("dataset item {index}")))?;
                items.push(item);
                step.tokens += if ranks.start == self.rank { length as u64 } else { 0 };
            }
            let positions = samples.iter().map(|&sample| step.positions.start + sample as u64);
            let context = CollateContext::new(self.seed, positions.collect());
            let batch = unwind::catch(|| self.collator.collate(items, &context))
                .map_err(|error| error.context(format_args!("collating items {indices:?}")))?;
            step.micro_batches.push(MicroBatch { batch, context, ranks });
        }
        Ok(step)
    }

    fn fetch(&self, index: usize) -> Result<(D::Item, usize)> {
        let item = self.dataset.get(index)?;
        match (self.dataset.length(index), self.collator.length(&item)) {
            (Some(promised), Some(found)) if promised != found => Err(Error::data(format!(
                "it has {found} tokens, but `Dataset::length` says {promised}"
            ))),
            (promised, found) => Ok((item, promised.or(found).unwrap_or(0))),
        }
    }
}
