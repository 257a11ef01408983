use emberloom_core::{Collator, Dataset, Fingerprint, Seed, Settings};

use super::warm_up::WarmUp;
use super::{Budget, Loader};

/// What the learner must know of a loader to plan a run, and to tell whether it is the same run.
#[derive(Debug)]
#[non_exhaustive]
pub struct LoaderDescription {
    /// The number of items.
    pub len: usize,
    /// The number of sampler positions, if they end.
    pub positions: Option<u64>,
    /// The loader's seed.
    pub seed: Seed,
    /// The size of a step.
    pub step: Budget,
    /// The limit on a micro-batch.
    pub micro_batch: Option<Budget>,
    /// The number of threads that can load at once.
    pub workers: usize,
    /// Whether the collator pads.
    pub is_padded: bool,
    /// How the first steps grow to that size, if they do.
    pub warm_up: Option<Settings>,
    /// What decides the item at each position.
    pub data: Settings,
    /// What the collator says of itself.
    pub collator: Settings,
    /// What changes no result beyond rounding.
    pub execution: Settings,
    /// What decides the share of each rank.
    pub division: Settings,
}

impl<D: Dataset, C: Collator<D::Item>> Loader<D, C> {
    #[doc(hidden)]
    pub fn describe(&self) -> LoaderDescription {
        let (len, sampler) = (self.dataset.len(), self.order());
        LoaderDescription {
            len,
            positions: sampler.positions(len),
            seed: self.seed,
            step: self.step,
            micro_batch: self.micro_batch,
            workers: self.workers.min(self.prefetch.saturating_add(1)),
            is_padded: self.collator.padded_length(1).is_some(),
            warm_up: self.warm_up.map(WarmUp::settings),
            collator: self.collator.settings(),
            data: Settings::new()
                .with("samples", len)
                .with("fingerprint", self.dataset.fingerprint())
                .with("order", self.probe_order()),
            division: Settings::new()
                .with("micro_batch", self.micro_batch)
                .with("context_parallel", self.context_parallel)
                .with("scheduler", (self.ranks > 1).then(|| self.probe_scheduler())),
            execution: Settings::new()
                .with("micro_batch", self.micro_batch)
                .with("context_parallel", self.context_parallel)
                .with("workers", self.workers)
                .with("prefetch", self.prefetch),
        }
    }

    /// A value to save beside a cursor, which tells whether a later loader reads the same items at
    /// the same positions.
    ///
    /// It covers the dataset's size and [fingerprint](Dataset::fingerprint), and the start of the
    /// first two epochs of the order. Budgets, ranks and the collator play no part.
    pub fn fingerprint(&self) -> Fingerprint {
        let mut builder = Fingerprint::builder();
        builder.number(self.dataset.len() as u64).part(self.probe_order());
        if let Some(items) = self.dataset.fingerprint() {
            builder.part(items);
        }
        builder.finish()
    }

    /// A sampler is known by what it does: by some positions of its first two epochs.
    fn probe_order(&self) -> Fingerprint {
        let (len, sampler) = (self.dataset.len(), self.order());
        let mut order = Fingerprint::builder();
        for position in (0..64).chain(len as u64..len as u64 + 64) {
            order.number(sampler.index(position, len).map_or(u64::MAX, |index| index as u64));
        }
        order.finish()
    }
}
