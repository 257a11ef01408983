//! Asks the scheduler where samples go.

use emberloom_core::{Collator, Dataset, Error, Fingerprint, Layout, Plan, Result, unwind};

use super::cutter::{cost, too_small};
use super::{Budget, Loader};

impl<D: Dataset, C: Collator<D::Item>> Loader<D, C> {
    /// Where the items of one step go.
    pub(super) fn place(&self, indices: &[usize]) -> Result<Plan> {
        // Several ranks are balanced by what the step is counted in.
        let whole = if self.ranks > 1 { self.step } else { Budget::Samples(indices.len()) };
        let budget = self.micro_batch.unwrap_or(whole);
        let costs = indices.iter().map(|&index| cost(&self.dataset, index, budget));
        self.plan(&costs.collect::<Result<Vec<_>>>()?, budget)
    }

    /// A checked plan for samples that each take one of `costs` out of a rank's `capacity`.
    pub(super) fn plan(&self, costs: &[usize], capacity: Budget) -> Result<Plan> {
        let size = self.context_parallel;
        if !self.ranks.is_multiple_of(size) {
            let problem = format!("it must divide the number of ranks, which is {}", self.ranks);
            return Err(Error::setting("the context-parallel size", size, problem));
        }
        let layout =
            Layout::new(self.ranks / size, capacity.limit())?.with_context_parallel(size)?;
        let plan = unwind::catch(|| self.scheduler.schedule(costs, &layout))?;
        plan.check(costs, &layout).map(|()| plan)
    }

    /// Whether a micro-batch may go to several ranks: whether the scheduler can place a sample that
    /// no one rank can hold.
    pub fn shares_samples(&self) -> bool {
        self.plan(&[257], Budget::Tokens(256)).is_ok()
    }

    pub(super) fn check_sharing(&self) -> Result<()> {
        if self.shares_samples() && !self.collator.can_share_samples() {
            let problem = "the collator's batches cannot be shared, as padded ones cannot; use `PackingCollator`";
            return Err(Error::setting("context parallelism", "on", problem));
        }
        match self.micro_batch {
            // A group would take as many times more samples as it has ranks, and so save nothing.
            Some(size @ Budget::Samples(_)) if self.context_parallel > 1 => Err(Error::setting(
                "the micro-batch size",
                size,
                "context parallelism needs it in tokens",
            )),
            _ => Ok(()),
        }
    }

    /// Checks that ranks can share an item that is longer than one's `capacity`.
    pub(super) fn check_fits(&self, index: usize, length: usize, capacity: Budget) -> Result<()> {
        match self.plan(&[length], capacity) {
            Ok(_) => Ok(()),
            Err(why) if self.shares_samples() => Err(Error::setting(
                "the micro-batch size",
                capacity,
                format!(
                    "item {index} does not fit ({why}); raise it, use larger groups, or lower the maximum length"
                ),
            )),
            Err(_) if self.ranks > 1 => Err(Error::setting(
                "the micro-batch size",
                capacity,
                format!(
                    "item {index} has {length} tokens; raise it, lower the maximum length, or use context parallelism"
                ),
            )),
            Err(_) => Err(too_small("the micro-batch size", capacity, index, length)),
        }
    }

    /// A scheduler is known by what it does, with a step that is made up.
    pub(super) fn probe_scheduler(&self) -> Option<Fingerprint> {
        let lengths = Vec::from_iter((0..64).map(|sample| 1 + sample * sample % 61));
        Some(Fingerprint::of(format!("{:?}", self.plan(&lengths, Budget::Tokens(256)).ok()?)))
    }
}
