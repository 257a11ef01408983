//! Joins pairs of groups, where sharing a few more tokens saves a micro-step or shortens one.
//!
//! Two groups that become one pool their room and average their loads.

use std::cmp::Reverse;

use super::problem::{Bin, Problem, heaviest_first, highest_load};

/// The share by which a merger must shorten its micro-step, in each round. Large gains come first.
const LEAST_GAINS: [f64; 3] = [0.1, 0.01, 0.001];
/// The most samples times packs that are looked at to save a micro-step.
const EFFORT: usize = 1 << 21;

pub(super) struct Merger<'a> {
    problem: &'a Problem<'a>,
    /// The tokens times ranks that mergers may still add.
    budget: f64,
}

impl<'a> Merger<'a> {
    /// Mergers may raise the mean size of a token's group by the share `extra`.
    pub(super) fn new(problem: &'a Problem<'a>, micro_steps: &[Vec<Bin>], extra: f64) -> Self {
        let mut merger = Self { problem, budget: 0.0 };
        merger.budget = extra * merger.sharing(micro_steps.iter().flatten());
        merger
    }

    /// Moves the last micro-step's samples into the others, for as long as that costs no time.
    pub(super) fn drop_last_steps(&mut self, micro_steps: &mut Vec<Vec<Bin>>) {
        let time = |micro_steps: &[Vec<Bin>]| {
            micro_steps.iter().map(|bins| highest_load(bins)).sum::<f64>()
        };
        while let Some(fewer) = self.without_last(micro_steps) {
            let added =
                self.sharing(fewer.iter().flatten()) - self.sharing(micro_steps.iter().flatten());
            if added > self.budget || time(&fewer) > time(micro_steps) {
                return;
            }
            (*micro_steps, self.budget) = (fewer, self.budget - added);
        }
    }

    /// Spends what is left of the budget on shorter micro-steps.
    pub(super) fn shorten_steps(&mut self, micro_steps: &mut [Vec<Bin>]) {
        for least_gain in LEAST_GAINS {
            micro_steps.iter_mut().for_each(|bins| self.shorten(bins, least_gain));
        }
    }

    /// Joins the heaviest group with the lightest of its size, for as long as that pays.
    fn shorten(&mut self, bins: &mut Vec<Bin>, least_gain: f64) {
        loop {
            heaviest_first(bins);
            let Some(light) = (1..bins.len()).rfind(|&at| bins[at].ranks == bins[0].ranks) else {
                return;
            };
            let Some(joined) = self.join(&[&bins[0], &bins[light]], None) else { return };
            let added = self.sharing([&joined]) - self.sharing([&bins[0], &bins[light]]);
            let runner_up =
                if light == 1 { bins.get(2) } else { bins.get(1) }.map_or(0.0, |bin| bin.load);
            if added > self.budget
                || joined.load.max(runner_up) >= bins[0].load * (1.0 - least_gain)
            {
                return;
            }
            self.budget -= added;
            bins.swap_remove(light);
            bins[0] = joined;
        }
    }

    fn without_last(&self, micro_steps: &[Vec<Bin>]) -> Option<Vec<Vec<Bin>>> {
        let (last, others) = micro_steps.split_last()?;
        let mut homeless: Vec<usize> = last.iter().flat_map(|bin| &bin.samples).copied().collect();
        if homeless.len() * others.iter().map(Vec::len).sum::<usize>() > EFFORT {
            return None;
        }
        homeless.sort_by_key(|&sample| Reverse(self.problem.lengths[sample]));
        let mut others = others.to_vec();
        for sample in homeless {
            others
                .iter_mut()
                .for_each(|bins| bins.sort_by_key(|bin| (bin.ranks, Reverse(bin.room))));
            let homes =
                others.iter().enumerate().flat_map(|(step, bins)| self.homes(step, bins, sample));
            let Home { step, replaced, bin, .. } =
                homes.min_by(|a, b| a.price.partial_cmp(&b.price).expect("costs are finite"))?;
            others[step].splice(replaced, [bin]);
        }
        Some(others)
    }

    /// The ways to add `sample` to the roomiest group of each size, alone or joined with the next.
    fn homes(&self, step: usize, bins: &[Bin], sample: usize) -> Vec<Home> {
        let highest = highest_load(bins);
        let roomiest =
            (0..bins.len()).filter(|&at| at == 0 || bins[at - 1].ranks != bins[at].ranks);
        let home = |replaced: std::ops::Range<usize>| {
            let parts: Vec<&Bin> = bins.get(replaced.clone())?.iter().collect();
            let bin = self.join(&parts, Some(sample))?;
            let price =
                (bin.load.max(highest) - highest, self.sharing([&bin]) - self.sharing(parts));
            Some(Home { step, replaced, bin, price })
        };
        roomiest.flat_map(|at| [at..at + 1, at..at + 2]).filter_map(home).collect()
    }

    /// One group from `parts` of one size, and one more sample, if all that fits.
    fn join(&self, parts: &[&Bin], extra: Option<usize>) -> Option<Bin> {
        parts.iter().all(|part| part.ranks == parts[0].ranks).then_some(())?;
        let mut joined = self.problem.bin(parts.len() * parts[0].ranks);
        for sample in parts.iter().flat_map(|part| part.samples.iter().copied()).chain(extra) {
            self.problem.room(&joined).filter(|&room| room >= self.problem.lengths[sample])?;
            self.problem.add(&mut joined, sample);
        }
        Some(joined)
    }

    /// Tokens times the ranks that share them.
    fn sharing<'b>(&self, bins: impl IntoIterator<Item = &'b Bin>) -> f64 {
        bins.into_iter()
            .map(|bin| (self.problem.bin(bin.ranks).room - bin.room) as f64 * bin.ranks as f64)
            .sum()
    }
}

/// A group that holds one more sample, in place of one or two of a micro-step's.
struct Home {
    step: usize,
    replaced: std::ops::Range<usize>,
    bin: Bin,
    /// The time that it adds, then the sharing.
    price: (f64, f64),
}
