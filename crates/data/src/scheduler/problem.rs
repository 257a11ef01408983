//! What both schedulers start from, and the packs that they fill.

use std::cmp::Reverse;

use emberloom_core::check::at_least_one;
use emberloom_core::{Error, Layout, Pack, Result};

use super::CostModel;

/// One step's samples, with settings that have been checked.
pub(super) struct Problem<'a> {
    pub(super) lengths: &'a [usize],
    pub(super) cost: CostModel,
    capacity: usize,
    max_samples: usize,
}

impl<'a> Problem<'a> {
    /// A sample may be shared by at most `widest` ranks.
    pub(super) fn new(
        lengths: &'a [usize],
        layout: &Layout,
        widest: usize,
        cost: CostModel,
        max_samples: Option<usize>,
    ) -> Result<Self> {
        cost.check()?;
        let max_samples = max_samples.unwrap_or(usize::MAX);
        at_least_one("the most samples in a pack", max_samples)?;
        let problem = Self { lengths, cost, capacity: layout.capacity(), max_samples };
        match lengths.iter().max() {
            Some(&longest) if longest > problem.bin(widest).room => {
                let shared = if widest > 1 {
                    format!(", which is too many even for {widest} ranks")
                } else {
                    String::new()
                };
                Err(Error::setting(
                    "the capacity",
                    layout.capacity(),
                    format!("a sample has {longest} tokens{shared}"),
                ))
            }
            _ => Ok(problem),
        }
    }

    pub(super) fn longest_first(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.lengths.len()).collect();
        order.sort_by_key(|&sample| Reverse(self.lengths[sample]));
        order
    }

    /// An empty pack for a group of `ranks`.
    pub(super) fn bin(&self, ranks: usize) -> Bin {
        Bin { ranks, samples: Vec::new(), room: self.capacity.saturating_mul(ranks), load: 0.0 }
    }

    /// The longest sample that `bin` can take, if it can take one.
    pub(super) fn room(&self, bin: &Bin) -> Option<usize> {
        (bin.samples.len() < self.max_samples).then_some(bin.room)
    }

    pub(super) fn add(&self, bin: &mut Bin, sample: usize) {
        bin.samples.push(sample);
        bin.room -= self.lengths[sample];
        bin.load += self.cost.per_rank(self.lengths[sample], bin.ranks);
    }

    /// A pack of `samples`, which must fit.
    pub(super) fn filled(&self, ranks: usize, samples: impl IntoIterator<Item = usize>) -> Bin {
        let mut bin = self.bin(ranks);
        samples.into_iter().for_each(|sample| self.add(&mut bin, sample));
        bin
    }
}

/// A pack that has no place yet.
#[derive(Clone, Debug)]
pub(super) struct Bin {
    pub(super) ranks: usize,
    pub(super) samples: Vec<usize>,
    /// The tokens that still fit.
    pub(super) room: usize,
    /// The cost to each of its ranks.
    pub(super) load: f64,
}

impl Bin {
    pub(super) fn place(mut self, first_rank: usize) -> Pack {
        self.samples.sort_unstable();
        Pack::new(first_rank..first_rank + self.ranks, self.samples)
    }
}

pub(super) fn heaviest_first(bins: &mut [Bin]) {
    bins.sort_by(|a, b| b.load.total_cmp(&a.load));
}

/// What a micro-step of these packs takes.
pub(super) fn highest_load(bins: &[Bin]) -> f64 {
    bins.iter().map(|bin| bin.load).fold(0.0, f64::max)
}
