use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use emberloom_core::{Error, Layout, PackingScheduler, Plan, Result};

/// Evens out the ranks' attention work, then packs each rank's samples into few micro-batches.
///
/// Longest first, each sample goes to the rank with the smallest total of squared lengths, and
/// there into the fullest micro-batch that has room for it.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DpBalanced;

impl DpBalanced {
    /// The scheduler with its default settings.
    pub fn new() -> Self {
        Self
    }
}

impl PackingScheduler for DpBalanced {
    fn schedule(&self, lengths: &[usize], layout: &Layout) -> Result<Plan> {
        let mut order: Vec<usize> = (0..lengths.len()).collect();
        order.sort_by_key(|&sample| Reverse(lengths[sample]));
        if let Some(longest) = order.first().map(|&sample| lengths[sample])
            && longest > layout.capacity()
        {
            let problem = format!("a sample has {longest} tokens");
            return Err(Error::setting("the capacity", layout.capacity(), problem));
        }

        let mut ranks = vec![Packer::default(); layout.ranks()];
        let mut loads: BinaryHeap<_> = (0..layout.ranks()).map(|rank| Reverse((0, rank))).collect();
        for sample in order {
            let mut lightest = loads.peek_mut().expect("a layout has a rank");
            let Reverse((load, rank)) = &mut *lightest;
            *load += (lengths[sample] as u128).pow(2);
            ranks[*rank].place(sample, lengths[sample], layout.capacity());
        }
        Ok(Plan::new(ranks.into_iter().map(Packer::finish).collect()))
    }
}

/// One rank's micro-batches, filled best fit.
#[derive(Clone, Default)]
struct Packer {
    micro_batches: Vec<Vec<usize>>,
    /// The room left in each micro-batch, and its number.
    room: BTreeSet<(usize, usize)>,
}

impl Packer {
    fn place(&mut self, sample: usize, length: usize, capacity: usize) {
        let (room, number) = self.room.range((length, 0)..).next().copied().unwrap_or_else(|| {
            self.micro_batches.push(Vec::new());
            (capacity, self.micro_batches.len() - 1)
        });
        self.room.remove(&(room, number));
        self.room.insert((room - length, number));
        self.micro_batches[number].push(sample);
    }

    fn finish(mut self) -> Vec<Vec<usize>> {
        self.micro_batches.iter_mut().for_each(|samples| samples.sort_unstable());
        self.micro_batches
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn fills_micro_batches_that_an_in_order_fit_would_leave_open() {
        let plan = DpBalanced.schedule(&[5, 4, 6, 3, 4, 2], &Layout::new(1, 8).unwrap()).unwrap();
        assert_eq!(plan, Plan::new(vec![vec![vec![2, 5], vec![0, 3], vec![1, 4]]]));
    }

    #[test]
    fn refuses_a_sample_that_fits_nowhere() {
        let error = DpBalanced.schedule(&[3, 9], &Layout::new(2, 8).unwrap()).unwrap_err();
        assert_eq!(error.to_string(), "the capacity is 8, but a sample has 9 tokens");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn plans_are_whole_and_balanced(lengths in prop::collection::vec(0..=50usize, 0..60), ranks in 1..6usize) {
            let layout = Layout::new(ranks, 50).unwrap();
            let plan = DpBalanced.schedule(&lengths, &layout).unwrap();
            plan.check(&lengths, &layout).unwrap();
            let load = |rank| plan.micro_batches(rank).flatten().map(|&s| lengths[s].pow(2)).sum::<usize>();
            let spread = (0..ranks).map(load).max().unwrap() - (0..ranks).map(load).min().unwrap();
            prop_assert!(spread <= lengths.iter().max().map_or(0, |longest| longest.pow(2)));
        }
    }
}
