use std::collections::BTreeSet;

use emberloom_core::{Layout, PackingScheduler, Plan, Result};
use serde::{Deserialize, Serialize};

use super::CostModel;
use super::builders::shared_builders;
use super::first_fit::first_fit;
use super::lightest::Lightest;
use super::problem::{Bin, Problem, heaviest_first};

/// Evens out the work of fixed groups of ranks, in no more micro-steps than first-fit-decreasing needs.
///
/// Gradients are reduced once a step, so it is each group's total that is evened out, and not each
/// micro-step. A group is one rank, unless the layout has context parallelism.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DpBalanced {
    cost: CostModel,
    max_samples: Option<usize>,
}

/// The packs of each group.
type Assignment = Vec<Vec<Bin>>;

impl DpBalanced {
    shared_builders!();
}

impl PackingScheduler for DpBalanced {
    fn schedule(&self, lengths: &[usize], layout: &Layout) -> Result<Plan> {
        let size = layout.context_parallel();
        let problem = Problem::new(lengths, layout, size, self.cost, self.max_samples)?;
        let (order, groups) = (problem.longest_first(), layout.ranks() / size);
        let tight = first_fit(&problem, &order, size);
        let micro_steps = tight.len().div_ceil(groups);

        // Dealing samples balances best, but needs some slack. Dealing tight packs always fits.
        let by_samples =
            deal_samples(&problem, &order, vec![vec![problem.bin(size); micro_steps]; groups]);
        let by_packs = deal_packs(tight, groups, micro_steps);
        let best =
            by_samples.filter(|dealt| busiest(dealt) <= busiest(&by_packs)).unwrap_or(by_packs);

        let mut plan = vec![Vec::new(); micro_steps];
        for (group, mut bins) in best.into_iter().enumerate() {
            bins.retain(|bin| !bin.samples.is_empty());
            heaviest_first(&mut bins);
            plan.iter_mut().zip(bins).for_each(|(packs, bin)| packs.push(bin.place(group * size)));
        }
        plan.retain(|packs| !packs.is_empty());
        Ok(Plan::new(plan))
    }
}

fn busiest(assignment: &Assignment) -> f64 {
    assignment.iter().map(|bins| bins.iter().map(|bin| bin.load).sum()).fold(0.0, f64::max)
}

/// Gives each sample to the least loaded group that has room, and there to the fullest such pack.
fn deal_samples(
    problem: &Problem<'_>,
    order: &[usize],
    mut groups: Assignment,
) -> Option<Assignment> {
    // The room in each of a group's packs, with the pack's number.
    let rooms = |bins: &Vec<Bin>| bins.iter().map(|bin| bin.room).zip(0..).collect();
    let mut rooms: Vec<BTreeSet<(usize, usize)>> = groups.iter().map(rooms).collect();
    let most = |rooms: &BTreeSet<(usize, usize)>| rooms.last().map(|&(room, _)| room);
    let mut lightest = Lightest::default();
    rooms.iter().enumerate().for_each(|(group, rooms)| lightest.offer(group, 0.0, most(rooms)));

    for &sample in order {
        let length = problem.lengths[sample];
        let (group, load) = lightest.find(length)?;
        let rooms = &mut rooms[group];
        let (_, number) = rooms.extract_if((length, 0).., |_| true).next()?;
        let bin = &mut groups[group][number];
        problem.add(bin, sample);
        rooms.extend(problem.room(bin).map(|room| (room, number)));
        lightest.update(load + problem.cost.per_rank(length, bin.ranks), most(rooms));
    }
    Some(groups)
}

/// Gives each pack, heaviest first, to the least loaded group that has a micro-step left.
fn deal_packs(mut bins: Vec<Bin>, groups: usize, micro_steps: usize) -> Assignment {
    heaviest_first(&mut bins);
    let (mut assignment, mut lightest) = (vec![Vec::new(); groups], Lightest::default());
    (0..groups).for_each(|group| lightest.offer(group, 0.0, Some(micro_steps)));
    for bin in bins {
        let (group, load) = lightest.find(1).expect("there are micro-steps for all packs");
        lightest.update(load + bin.load, Some(micro_steps - assignment[group].len() - 1));
        assignment[group].push(bin);
    }
    assignment
}
