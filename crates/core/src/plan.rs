use std::sync::Arc;

use crate::{Error, Result};

/// Places the samples of one step on ranks and in micro-batches.
///
/// It sees lengths alone and keeps nothing between steps, so every rank computes the same plan.
pub trait PackingScheduler: Send + Sync {
    /// A plan that holds each index of `lengths` once.
    fn schedule(&self, lengths: &[usize], layout: &Layout) -> Result<Plan>;
}

impl<S: PackingScheduler + ?Sized> PackingScheduler for Arc<S> {
    fn schedule(&self, lengths: &[usize], layout: &Layout) -> Result<Plan> {
        (**self).schedule(lengths, layout)
    }
}

/// The ranks that share a step, and what each can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    ranks: usize,
    capacity: usize,
}

impl Layout {
    /// `ranks` data-parallel ranks, whose micro-batches hold at most `capacity` tokens.
    pub fn new(ranks: usize, capacity: usize) -> Result<Self> {
        for (name, value) in [("ranks", ranks), ("capacity", capacity)] {
            if value == 0 {
                return Err(Error::setting(name, value, "it must be at least 1"));
            }
        }
        Ok(Self { ranks, capacity })
    }

    /// The number of data-parallel ranks.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The most tokens in one micro-batch.
    pub fn capacity(&self) -> usize {
        self.capacity
    }
}

/// Each rank's micro-batches for one step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    ranks: Vec<Vec<Vec<usize>>>,
}

impl Plan {
    /// A plan where `ranks[r][m]` lists the samples in micro-batch `m` of rank `r`.
    pub fn new(ranks: Vec<Vec<Vec<usize>>>) -> Self {
        Self { ranks }
    }

    /// The micro-batches of a rank, each a list of indices into the step's lengths.
    pub fn micro_batches(&self, rank: usize) -> impl ExactSizeIterator<Item = &[usize]> {
        self.ranks.get(rank).map_or(&[][..], Vec::as_slice).iter().map(Vec::as_slice)
    }

    /// Checks that each sample is placed once, and that no micro-batch is empty or overfull.
    pub fn check(&self, lengths: &[usize], layout: &Layout) -> Result<()> {
        let fault = |what: String| Err(Error::data(format!("the scheduler's plan {what}")));
        if self.ranks.len() != layout.ranks {
            return fault(format!("has {} ranks in place of {}", self.ranks.len(), layout.ranks));
        }
        let mut placed = vec![false; lengths.len()];
        for micro_batch in self.ranks.iter().flatten() {
            if micro_batch.is_empty() {
                return fault("has an empty micro-batch".into());
            }
            for &sample in micro_batch {
                match placed.get_mut(sample) {
                    None => return fault(format!("names sample {sample} of {}", lengths.len())),
                    Some(true) => return fault(format!("places sample {sample} twice")),
                    Some(seen) => *seen = true,
                }
            }
            let tokens: usize = micro_batch.iter().map(|&sample| lengths[sample]).sum();
            if tokens > layout.capacity {
                return fault(format!("puts {tokens} tokens where {} fit", layout.capacity));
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
        let check = |micro_batches: &[&[usize]]| {
            let plan = Plan::new(vec![micro_batches.iter().map(|m| m.to_vec()).collect()]);
            plan.check(&[3, 4, 5], &Layout::new(1, 8).unwrap()).map_err(|e| e.to_string())
        };
        assert_eq!(check(&[&[0, 2], &[1]]), Ok(()));
        assert!(check(&[&[0, 2]]).unwrap_err().contains("leaves out sample 1"));
        assert!(check(&[&[0, 2], &[1, 0]]).unwrap_err().contains("sample 0 twice"));
        assert!(check(&[&[1, 2], &[0]]).unwrap_err().contains("9 tokens where 8 fit"));
        assert!(check(&[&[3]]).unwrap_err().contains("sample 3 of 3"));
        assert!(check(&[&[]]).unwrap_err().contains("empty"));
    }
}
