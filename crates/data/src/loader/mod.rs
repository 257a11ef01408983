mod budget;
mod cutter;
mod description;
mod placement;
mod prefetch;
mod step;
mod survey;
mod warm_up;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use emberloom_core::{Collator, Dataset, Error, PackingScheduler, Result, Sampler, Seed, unwind};

pub use self::budget::Budget;
use self::cutter::{Cut, Cutter, cost, too_small};
#[doc(hidden)]
pub use self::description::LoaderDescription;
use self::prefetch::Prefetch;
pub use self::step::{LoadedStep, MicroBatch};
#[doc(hidden)]
pub use self::survey::{LengthSummary, StepSurvey};
use self::warm_up::{Replay, WarmUp};
use crate::{CyclicSampler, DpBalanced, FullValidationSampler};

/// Turns a dataset into steps, ahead of time and on worker threads.
///
/// A step is the next run of sampler positions that fits the step's budget. Which samples it holds
/// does not depend on the micro-batch size, the workers or the prefetch. A step may span the end of
/// an epoch.
///
/// Hand it to the learner, or write your own loop:
///
/// ```
/// # use emberloom_data::{Budget, IdentityCollator, InMemory, Loader};
/// let loader = Loader::new(InMemory::new(['a', 'b', 'c']), IdentityCollator, Budget::Samples(2));
/// let two_epochs = 0..6;
/// for step in loader.steps(two_epochs)? {
///     assert_eq!(step?.micro_batches[0].batch.len(), 2);
/// }
/// # Ok::<(), emberloom_core::Error>(())
/// ```
pub struct Loader<D, C> {
    dataset: Arc<D>,
    collator: Arc<C>,
    sampler: Option<Arc<dyn Sampler>>,
    scheduler: Arc<dyn PackingScheduler>,
    step: Budget,
    warm_up: Option<WarmUp>,
    micro_batch: Option<Budget>,
    seed: Seed,
    workers: usize,
    prefetch: usize,
    rank: usize,
    ranks: usize,
    context_parallel: usize,
}

impl<D: Dataset, C: Collator<D::Item>> Loader<D, C> {
    /// A loader of shuffled steps of size `step`, each in one micro-batch.
    pub fn new(dataset: D, collator: C, step: Budget) -> Self {
        Self {
            dataset: Arc::new(dataset),
            collator: Arc::new(collator),
            sampler: None,
            scheduler: Arc::new(DpBalanced::new()),
            step,
            warm_up: None,
            micro_batch: None,
            seed: Seed::new(0),
            workers: 1,
            prefetch: 2,
            rank: 0,
            ranks: 1,
            context_parallel: 1,
        }
    }

    /// Sets the order. The default is a [`CyclicSampler`] under the loader's seed.
    #[must_use]
    pub fn sampler(self, sampler: impl Sampler + 'static) -> Self {
        Self { sampler: Some(Arc::new(sampler)), ..self }
    }

    /// Sets how a step is divided into micro-batches. The default is [`DpBalanced`].
    #[must_use]
    pub fn scheduler(self, scheduler: impl PackingScheduler + 'static) -> Self {
        Self { scheduler: Arc::new(scheduler), ..self }
    }

    /// Starts with small steps, which grow in a straight line to their full size.
    ///
    /// While `k < steps`, step `k` (from 0) has the budget `from + (full - from) * k / steps`, in the
    /// unit of the full budget. A sample that is larger than such a budget takes that step alone.
    /// `from` must be between 1 and the full budget. With 0 `steps` there is no warm-up.
    #[must_use]
    pub fn warmup(self, from: usize, steps: u64) -> Self {
        Self { warm_up: (steps > 0).then_some(WarmUp { from, steps }), ..self }
    }

    /// Has fixed groups of `size` ranks share each micro-batch, so that a sample may be `size` times
    /// as long as one rank's micro-batch, which must be counted in tokens. `size` must divide the
    /// number of ranks, and the default is 1.
    ///
    /// [`DynamicCp`](crate::DynamicCp) needs no such setting, as it forms its own groups.
    #[must_use]
    pub fn context_parallel(self, size: usize) -> Self {
        Self { context_parallel: size, ..self }
    }

    /// Limits the size of a micro-batch, on each rank.
    #[must_use]
    pub fn micro_batch(self, size: impl Into<Option<Budget>>) -> Self {
        Self { micro_batch: size.into(), ..self }
    }

    /// Sets the seed of the default order and of the collator. The default is 0.
    #[must_use]
    pub fn seed(self, seed: impl Into<Seed>) -> Self {
        Self { seed: seed.into(), ..self }
    }

    /// Sets the number of threads, where 0 loads on the caller's. The default is 1.
    #[must_use]
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Sets how many steps are prepared ahead, and so how many workers can be busy. The default is 2.
    #[must_use]
    pub fn prefetch(self, prefetch: usize) -> Self {
        Self { prefetch, ..self }
    }

    /// Loads only the share of each step that the scheduler gives to `rank` of so many `ranks`.
    /// The learner sets it by itself.
    #[must_use]
    pub fn rank(self, rank: usize, ranks: usize) -> Self {
        Self { rank, ranks, ..self }
    }

    /// A loader with the same collator and sizes that reads each item of `dataset` once, in order.
    /// It has no warm-up.
    pub fn for_validation<V: Dataset<Item = D::Item>>(&self, dataset: V) -> Loader<V, C> {
        Loader {
            dataset: Arc::new(dataset),
            collator: Arc::clone(&self.collator),
            sampler: Some(Arc::new(FullValidationSampler)),
            scheduler: Arc::clone(&self.scheduler),
            step: self.step,
            warm_up: None,
            micro_batch: self.micro_batch,
            seed: self.seed.derive("validation"),
            workers: self.workers,
            prefetch: self.prefetch,
            rank: self.rank,
            ranks: self.ranks,
            context_parallel: self.context_parallel,
        }
    }

    /// What it loads from.
    pub fn dataset(&self) -> &D {
        &self.dataset
    }

    /// Checks that there are items, that each fits in a step and in the micro-batches of the ranks
    /// that may share it, and that the scheduler accepts its settings.
    ///
    /// It reads every length once. Without it, such an item is an error only when it is drawn.
    pub fn check(&self) -> Result<()> {
        self.check_settings()?;
        let longest = |budget| {
            (0..self.dataset.len()).try_fold((0, 0), |longest, index| {
                Ok((cost(&self.dataset, index, budget)?, index).max(longest))
            })
        };
        let capacity = self.micro_batch.unwrap_or(self.step);
        self.plan(&[1], capacity)?;
        self.check_sharing()?;
        let in_tokens =
            self.budgets().map(|(_, budget)| budget).find(|it| matches!(it, Budget::Tokens(_)));
        let Some((length, index)) = unwind::catch(|| in_tokens.map(longest).transpose())? else {
            return Ok(());
        };
        let exceeds = |budget| matches!(budget, Budget::Tokens(limit) if length > limit);
        if exceeds(self.step) {
            return Err(too_small("the step size", self.step, index, length));
        }
        if exceeds(capacity) { self.check_fits(index, length, capacity) } else { Ok(()) }
    }

    /// The sampler positions of each step in `positions`. No item is loaded.
    pub fn boundaries(
        &self,
        positions: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<Range<u64>>> + use<D, C>> {
        Ok(self.cutter(positions)?.map(|cut| Ok(cut?.positions)))
    }

    fn budgets(&self) -> impl Iterator<Item = (&'static str, Budget)> {
        let micro_batch = self.micro_batch.map(|size| ("the micro-batch size", size));
        [("the step size", self.step)].into_iter().chain(micro_batch)
    }

    fn check_settings(&self) -> Result<()> {
        if self.dataset.is_empty() {
            return Err(Error::data("the dataset is empty"));
        }
        if self.rank >= self.ranks {
            return Err(Error::setting("the rank", self.rank, format!("there are {}", self.ranks)));
        }
        match self.budgets().find(|(_, budget)| budget.limit() == 0) {
            Some((name, budget)) => Err(Error::setting(name, budget, "it must be at least 1")),
            None => self.warm_up.map_or(Ok(()), |warm_up| warm_up.check(self.step)),
        }
    }

    fn order(&self) -> Arc<dyn Sampler> {
        self.sampler.clone().unwrap_or_else(|| Arc::new(CyclicSampler::new(self.seed)))
    }

    fn cutter(&self, positions: Range<u64>) -> Result<Cutter<D>> {
        self.check_settings()?;
        let sampler = self.order();
        Ok(Cutter {
            dataset: Arc::clone(&self.dataset),
            sampler,
            budget: self.step,
            warm_up: self.warm_up.map(|warm_up| Replay::new(warm_up, self.step)),
            remaining: positions,
        })
    }
}

impl<D, C> Loader<D, C>
where
    D: Dataset + 'static,
    C: Collator<D::Item, Batch: Send + 'static> + 'static,
{
    /// Starts loading the steps in `positions`. They end early if the sampler does.
    ///
    /// The last step ends where `positions` does, so give the whole run's range, and not one
    /// epoch's at a time. To resume, start at the end of the last step that was consumed.
    pub fn steps(&self, positions: Range<u64>) -> Result<Steps<C::Batch>> {
        let cuts = self.cutter(positions)?;
        let loader = self.clone();
        let load = move |cut: Result<Cut>| unwind::catch(|| loader.load(cut?));
        if self.workers == 0 {
            return Ok(Steps(Box::new(cuts.map(load))));
        }
        let workers = self.workers.min(self.prefetch.saturating_add(1));
        let prefetch = Prefetch::spawn(cuts, load, workers, self.prefetch.min(MAX_PREFETCH))
            .map_err(|error| Error::from(error).context("cannot start a loader thread"))?;
        Ok(Steps(Box::new(prefetch)))
    }
}

/// The queue's slots are allocated up front.
const MAX_PREFETCH: usize = 1 << 16;

impl<D, C> Clone for Loader<D, C> {
    fn clone(&self) -> Self {
        Self {
            dataset: Arc::clone(&self.dataset),
            collator: Arc::clone(&self.collator),
            sampler: self.sampler.clone(),
            scheduler: Arc::clone(&self.scheduler),
            ..*self
        }
    }
}

impl<D, C> fmt::Debug for Loader<D, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("step", &self.step).finish_non_exhaustive()
    }
}

/// The steps of a [`Loader`], in order. Dropping it stops the workers.
pub struct Steps<Batch>(Box<dyn Iterator<Item = Result<LoadedStep<Batch>>> + Send>);

impl<Batch> Iterator for Steps<Batch> {
    type Item = Result<LoadedStep<Batch>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl<Batch> fmt::Debug for Steps<Batch> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Steps").finish_non_exhaustive()
    }
}
