use std::cmp::Reverse;
use std::collections::BTreeSet;

use emberloom_core::{Error, Layout, PackingScheduler, Plan, Result};
use serde::{Deserialize, Serialize};

use super::CostModel;
use super::builders::shared_builders;
use super::leveling::level;
use super::lightest::Lightest;
use super::merging::Merger;
use super::problem::{Bin, Problem, heaviest_first};

/// Forms groups of ranks anew in each micro-step, so that only long samples are shared.
///
/// Groups wait for each other whenever they are formed anew, so it is each micro-step that is evened
/// out. A group's size is a power of two, or else all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DynamicCp {
    cost: CostModel,
    max_samples: Option<usize>,
    min_group: Option<usize>,
    extra_sharing: Option<f64>,
}

impl DynamicCp {
    shared_builders!();

    /// Sets the fewest ranks in a group. The default is 1.
    #[must_use]
    pub fn min_group(self, ranks: usize) -> Self {
        Self { min_group: Some(ranks), ..self }
    }

    /// Sets by what share the mean size of a token's group may grow, where joining groups saves a
    /// micro-step or shortens one. The default is 0.09.
    #[must_use]
    pub fn extra_sharing(self, share: f64) -> Self {
        Self { extra_sharing: Some(share), ..self }
    }
}

impl PackingScheduler for DynamicCp {
    fn schedule(&self, lengths: &[usize], layout: &Layout) -> Result<Plan> {
        let (ranks, fewest) = (layout.ranks(), self.min_group.unwrap_or(1));
        if !(1..=ranks).contains(&fewest) {
            return Err(Error::setting(
                "the smallest group",
                fewest,
                format!("it must be from 1 to the {ranks} ranks"),
            ));
        }
        let extra_sharing = self.extra_sharing.unwrap_or(0.09);
        if !(0.0..f64::INFINITY).contains(&extra_sharing) {
            return Err(Error::setting(
                "the extra sharing",
                extra_sharing,
                "it must be finite, and 0 or more",
            ));
        }
        let problem = Problem::new(lengths, layout, ranks, self.cost, self.max_samples)?;
        let powers = (0..).map(|power| fewest.next_power_of_two() << power);
        let sizes: Vec<usize> = powers.take_while(|&size| size < ranks).chain([ranks]).collect();

        let mut left: Left =
            lengths.iter().enumerate().map(|(sample, &length)| (length, Reverse(sample))).collect();
        let mut micro_steps = Vec::new();
        while !left.is_empty() {
            micro_steps.push(MicroStep::new(&problem, &sizes).fill(&mut left));
        }
        let mut merger = Merger::new(&problem, &micro_steps, extra_sharing);
        merger.drop_last_steps(&mut micro_steps);
        merger.shorten_steps(&mut micro_steps);
        level(&problem, &mut micro_steps);

        let place = |mut bins: Vec<Bin>| {
            // Widest first, so that each group starts at a multiple of its size.
            bins.sort_by_key(|bin| Reverse(bin.ranks));
            let mut next = 0;
            let bins = bins.into_iter().filter(|bin| !bin.samples.is_empty());
            bins.map(|bin| {
                let first = next;
                next += bin.ranks;
                bin.place(first)
            })
            .collect()
        };
        Ok(Plan::new(micro_steps.into_iter().map(place).collect()))
    }
}

/// The samples that have no pack yet, with their lengths.
type Left = BTreeSet<(usize, Reverse<usize>)>;

struct MicroStep<'a> {
    problem: &'a Problem<'a>,
    /// The sizes that a group may have, from the smallest.
    sizes: &'a [usize],
    /// The groups of each size.
    groups: Vec<Lightest>,
    bins: Vec<Bin>,
    idle: usize,
    heaviest: f64,
}

impl<'a> MicroStep<'a> {
    fn new(problem: &'a Problem<'a>, sizes: &'a [usize]) -> Self {
        let groups = sizes.iter().map(|_| Lightest::default()).collect();
        Self {
            problem,
            sizes,
            groups,
            bins: Vec::new(),
            idle: sizes[sizes.len() - 1],
            heaviest: 0.0,
        }
    }

    /// Takes every sample that fits, longest first.
    fn fill(mut self, left: &mut Left) -> Vec<Bin> {
        let mut limit = Some(usize::MAX);
        while let Some(&entry) =
            limit.and_then(|limit| left.range(..=(limit, Reverse(0))).next_back())
        {
            let (length, Reverse(sample)) = entry;
            let narrowest =
                self.sizes.partition_point(|&size| self.problem.bin(size).room < length);
            if self.place(sample, narrowest) {
                left.remove(&entry);
                limit = Some(length);
            } else {
                let narrower =
                    narrowest.checked_sub(1).map(|class| self.problem.bin(self.sizes[class]).room);
                limit = self.groups[narrowest..]
                    .iter()
                    .filter_map(Lightest::most_room)
                    .chain(narrower)
                    .max();
            }
        }
        self.widen();
        self.bins
    }

    /// Picks the narrowest group that does not hold the micro-step up, or else the one that does so least.
    fn place(&mut self, sample: usize, narrowest: usize) -> bool {
        let (problem, length) = (self.problem, self.problem.lengths[sample]);
        let mut best: Option<(f64, usize, Option<usize>)> = None;
        for (class, &size) in self.sizes.iter().enumerate().skip(narrowest) {
            let cost = problem.cost.per_rank(length, size);
            let joined =
                self.groups[class].find(length).map(|(bin, load)| (load + cost, Some(bin)));
            let opened = (self.idle >= size).then_some((cost, None));
            for (load, bin) in [opened, joined].into_iter().flatten() {
                let wait = load.max(self.heaviest);
                if best.is_none_or(|(least, ..)| wait < least) {
                    best = Some((wait, class, bin));
                }
            }
            if self.bins.is_empty() {
                break;
            }
        }

        let Some((wait, class, joined)) = best else { return false };
        let number = joined.unwrap_or_else(|| {
            self.idle -= self.sizes[class];
            self.bins.push(problem.bin(self.sizes[class]));
            self.bins.len() - 1
        });
        let bin = &mut self.bins[number];
        problem.add(bin, sample);
        match joined {
            Some(_) => self.groups[class].update(bin.load, problem.room(bin)),
            None => self.groups[class].offer(number, bin.load, problem.room(bin)),
        }
        self.heaviest = wait;
        true
    }

    /// Gives idle ranks to the heaviest group, for as long as that lightens it.
    fn widen(&mut self) {
        while self.idle > 0 {
            heaviest_first(&mut self.bins);
            let bin = &self.bins[0];
            let wider = self
                .sizes
                .iter()
                .find(|&&size| size > bin.ranks)
                .filter(|&&size| size - bin.ranks <= self.idle);
            let wider = wider.map(|&size| self.problem.filled(size, bin.samples.iter().copied()));
            let Some(wider) = wider.filter(|wider| wider.load < bin.load) else { return };
            self.idle -= wider.ranks - bin.ranks;
            self.bins[0] = wider;
        }
    }
}
