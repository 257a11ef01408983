use std::ops::Range;
use std::sync::Arc;

use crate::check::at_least_one;
use crate::{Error, Result};

/// Places the samples of one step on ranks and in micro-batches.
///
/// It sees lengths alone and keeps nothing between steps, so every rank computes the same plan.
pub trait PackingScheduler: Send + Sync {
    /// A plan that holds each index of `lengths` once.
    fn schedule(&self, lengths: &[usize], layout: &Layout) -> Result<Plan>;
}

macro_rules! forward_scheduler {
    ($($pointer:ty),*) => {$(
        impl<S: PackingScheduler + ?Sized> PackingScheduler for $pointer {
            fn schedule(&self, lengths: &[usize], layout: &Layout) -> Result<Plan> {
                (**self).schedule(lengths, layout)
            }
        }
    )*};
}

forward_scheduler!(Box<S>, Arc<S>);

/// The ranks that share a step, and what each can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    data_parallel: usize,
    context_parallel: usize,
    capacity: usize,
}

/// Far above any cluster, and low enough that tables of ranks fit in memory.
const MAX_RANKS: usize = 1 << 20;

impl Layout {
    /// `ranks` data-parallel ranks, whose micro-batches hold at most `capacity` tokens.
    pub fn new(ranks: usize, capacity: usize) -> Result<Self> {
        Self { data_parallel: ranks, context_parallel: 1, capacity }.checked()
    }

    /// Turns each data-parallel rank into `size` ranks, which can share a sample between them.
    pub fn with_context_parallel(self, size: usize) -> Result<Self> {
        Self { context_parallel: size, ..self }.checked()
    }

    fn checked(self) -> Result<Self> {
        at_least_one("the data-parallel size", self.data_parallel)?;
        at_least_one("the context-parallel size", self.context_parallel)?;
        at_least_one("the capacity", self.capacity)?;
        match self.data_parallel.saturating_mul(self.context_parallel) {
            ..=MAX_RANKS => Ok(self),
            ranks => Err(Error::setting(
                "the number of ranks",
                ranks,
                format!("the limit is {MAX_RANKS}"),
            )),
        }
    }

    /// The number of all ranks: the data-parallel size times the context-parallel size.
    pub fn ranks(&self) -> usize {
        self.data_parallel * self.context_parallel
    }

    /// The size of a fixed context-parallel group.
    pub fn context_parallel(&self) -> usize {
        self.context_parallel
    }

    /// The most tokens on one rank at once.
    pub fn capacity(&self) -> usize {
        self.capacity
    }
}

/// Samples that run as one micro-batch, on one rank or shared by several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pack {
    ranks: Range<usize>,
    samples: Vec<usize>,
}

impl Pack {
    /// A pack of `samples`, which are indices into the step's lengths.
    pub fn new(ranks: Range<usize>, samples: Vec<usize>) -> Self {
        Self { ranks, samples }
    }

    /// The ranks that each take a share of the tokens.
    pub fn ranks(&self) -> Range<usize> {
        self.ranks.clone()
    }

    /// The indices into the step's lengths.
    pub fn samples(&self) -> &[usize] {
        &self.samples
    }
}

/// One step as a series of micro-steps, in each of which a rank runs one pack or none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    micro_steps: Vec<Vec<Pack>>,
}

impl Plan {
    /// A plan from the packs of each micro-step.
    pub fn new(mut micro_steps: Vec<Vec<Pack>>) -> Self {
        micro_steps.iter_mut().for_each(|packs| packs.sort_by_key(|pack| pack.ranks.start));
        Self { micro_steps }
    }

    /// The packs of each micro-step, in the order of their ranks.
    pub fn micro_steps(&self) -> impl ExactSizeIterator<Item = &[Pack]> {
        self.micro_steps.iter().map(Vec::as_slice)
    }

    /// The packs that `rank` takes part in, in order.
    pub fn packs_of(&self, rank: usize) -> impl Iterator<Item = &Pack> {
        self.micro_steps().filter_map(move |packs| {
            packs
                .get(packs.partition_point(|pack| pack.ranks.end <= rank))
                .filter(|pack| pack.ranks.contains(&rank))
        })
    }

    /// Checks that each sample is placed once, that no pack is empty or overfull, and that no rank
    /// has two packs at once.
    pub fn check(&self, lengths: &[usize], layout: &Layout) -> Result<()> {
        let fault = |what: String| Err(Error::data(format!("the scheduler's plan {what}")));
        let mut placed = vec![false; lengths.len()];
        for packs in &self.micro_steps {
            let mut first_free = 0;
            for Pack { ranks, samples } in packs {
                if ranks.is_empty() || ranks.end > layout.ranks() {
                    return fault(format!("names the ranks {ranks:?} of {}", layout.ranks()));
                }
                if ranks.start < std::mem::replace(&mut first_free, ranks.end) {
                    return fault(format!("gives rank {} two packs at once", ranks.start));
                }
                if samples.is_empty() {
                    return fault("has an empty pack".into());
                }
                for &sample in samples {
                    match placed.get_mut(sample) {
                        None => {
                            return fault(format!("names sample {sample} of {}", lengths.len()));
                        }
                        Some(true) => return fault(format!("places sample {sample} twice")),
                        Some(seen) => *seen = true,
                    }
                }
                let tokens =
                    samples.iter().map(|&sample| lengths[sample]).fold(0, usize::saturating_add);
                let room = layout.capacity.saturating_mul(ranks.len());
                if tokens > room {
                    return fault(format!("puts {tokens} tokens where {room} fit"));
                }
            }
        }
        match placed.iter().position(|&seen| !seen) {
            Some(sample) => fault(format!("leaves out sample {sample}")),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_of_a_plan_is_named() {
        let check = |packs: &[(Range<usize>, &[usize])]| {
            let packs =
                packs.iter().map(|(ranks, samples)| Pack::new(ranks.clone(), samples.to_vec()));
            let layout = Layout::new(2, 8).unwrap();
            Plan::new(vec![packs.collect()])
                .check(&[3, 4, 5], &layout)
                .map_or_else(|e| e.to_string(), |()| "ok".into())
        };
        assert_eq!(check(&[(1..2, &[0, 2]), (0..1, &[1])]), "ok");
        assert_eq!(check(&[(0..2, &[0, 1, 2])]), "ok");
        assert!(check(&[(0..1, &[0, 2])]).contains("leaves out sample 1"));
        assert!(check(&[(0..1, &[0, 2]), (1..2, &[1, 0])]).contains("sample 0 twice"));
        assert!(check(&[(0..1, &[1, 2])]).contains("9 tokens where 8 fit"));
        assert!(check(&[(0..2, &[0]), (1..2, &[1])]).contains("rank 1 two packs"));
        assert!(check(&[(1..3, &[0])]).contains("ranks 1..3 of 2"));
        assert!(check(&[(0..1, &[3])]).contains("sample 3 of 3"));
        assert!(check(&[(0..1, &[])]).contains("empty"));
    }
}
