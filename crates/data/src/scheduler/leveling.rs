//! Shortens micro-steps by trading samples between groups of one size.

use super::problem::{Bin, Problem, highest_load};

/// The most trades that are weighed. It is a count, not a time, so that all ranks get one plan.
const EFFORT: usize = 1 << 23;

/// Lightens the heaviest pack of each micro-step, wherever that makes no micro-step longer.
pub(super) fn level(problem: &Problem<'_>, micro_steps: &mut [Vec<Bin>]) {
    let mut leveler = Leveler { problem, micro_steps, effort_left: EFFORT };
    loop {
        let mut has_traded = false;
        for step in 0..leveler.micro_steps.len() {
            while leveler.effort_left > 0 && leveler.lighten(step) {
                has_traded = true;
            }
        }
        if !has_traded {
            return;
        }
    }
}

struct Leveler<'a> {
    problem: &'a Problem<'a>,
    micro_steps: &'a mut [Vec<Bin>],
    effort_left: usize,
}

/// The heavy pack gives one sample away, and may take one in return. Both are places in their packs.
struct Trade {
    /// The micro-step and the pack on the other side.
    partner: (usize, usize),
    given: usize,
    taken: Option<usize>,
}

fn heaviest(bins: &[Bin]) -> usize {
    (0..bins.len())
        .max_by(|&a, &b| bins[a].load.total_cmp(&bins[b].load))
        .expect("a micro-step has a pack")
}

impl Leveler<'_> {
    /// Makes the best trade for the heaviest pack of `step`, if there is one.
    fn lighten(&mut self, step: usize) -> bool {
        let own = heaviest(&self.micro_steps[step]);
        let Some(Trade { partner, given, taken }) = self.best_trade(step, own) else {
            return false;
        };
        let given = self.micro_steps[step][own].samples.swap_remove(given);
        let theirs = &mut self.micro_steps[partner.0][partner.1].samples;
        let taken = taken.map(|taken| theirs.swap_remove(taken));
        theirs.push(given);
        self.micro_steps[step][own].samples.extend(taken);
        for (step, bin) in [(step, own), partner] {
            let bin = &mut self.micro_steps[step][bin];
            *bin = self.problem.filled(bin.ranks, std::mem::take(&mut bin.samples));
        }
        true
    }

    fn best_trade(&mut self, step: usize, own: usize) -> Option<Trade> {
        let (problem, heavy) = (self.problem, &self.micro_steps[step][own]);
        let size = |sample: usize| {
            (problem.lengths[sample], problem.cost.per_rank(problem.lengths[sample], heavy.ranks))
        };
        // A gain within rounding could be undone by the next trade, without end.
        let (mut best, mut to_beat) = (None, heavy.load * (1.0 - 1e-9));
        for (other_step, bins) in self.micro_steps.iter().enumerate() {
            let ceiling = highest_load(bins);
            self.effort_left = self.effort_left.saturating_sub(bins.len());
            for (other, light) in bins
                .iter()
                .enumerate()
                .filter(|(_, bin)| bin.ranks == heavy.ranks && bin.load < ceiling)
            {
                self.effort_left = self
                    .effort_left
                    .saturating_sub(heavy.samples.len() * (light.samples.len() + 1));
                if self.effort_left == 0 {
                    return best;
                }
                let swaps =
                    light.samples.iter().enumerate().map(|(at, &sample)| (Some(at), size(sample)));
                for (taken, (taken_length, taken_cost)) in
                    swaps.chain(problem.room(light).map(|_| (None, (0, 0.0))))
                {
                    for (given, (length, cost)) in
                        heavy.samples.iter().map(|&sample| size(sample)).enumerate()
                    {
                        let (ours, theirs) =
                            (heavy.load - (cost - taken_cost), light.load + (cost - taken_cost));
                        let load = if other_step == step { ours.max(theirs) } else { ours };
                        let fits = length > taken_length && length - taken_length <= light.room;
                        if fits && theirs <= ceiling && load < to_beat {
                            (best, to_beat) =
                                (Some(Trade { partner: (other_step, other), given, taken }), load);
                        }
                    }
                }
            }
        }
        best
    }
}
