//! Plays a step's plan on a network.

use std::fmt;
use std::ops::{AddAssign, Range};

use emberloom::Result;
use emberloom::packing::{Layout, Pack, PackingScheduler, Shard, Sharding};

use crate::model::{self, GRADIENT_BYTES, KEY_VALUE_BYTES, LAYERS, UPDATE_SECONDS};
use crate::network::Network;

/// The small all-gathers in which ranks agree on the loss, the norm, errors, saving and stopping.
const AGREEMENTS: f64 = 7.0;

pub(crate) struct Step {
    ranks: usize,
    /// In the order of their micro-steps.
    packs: Vec<Work>,
    /// The seconds in which one rank would compute all samples.
    alone: f64,
}

/// A pack's ranks wait for each other in every layer, so the most that any of them has counts for all.
struct Work {
    ranks: Range<usize>,
    seconds: f64,
    tokens: usize,
}

impl Work {
    fn new(pack: &Pack, lengths: &[usize]) -> Result<Self> {
        let lengths: Vec<usize> = pack.samples().iter().map(|&sample| lengths[sample]).collect();
        let mut work = Self { ranks: pack.ranks(), seconds: 0.0, tokens: 0 };
        for shards in Sharding::Zigzag.divide(&lengths, pack.ranks().len())? {
            let positions = || shards.iter().map(Shard::positions);
            work.seconds = work.seconds.max(positions().map(model::compute).sum());
            work.tokens = work.tokens.max(positions().map(|run| run.len()).sum());
        }
        Ok(work)
    }
}

impl Step {
    pub(crate) fn plan(
        scheduler: &dyn PackingScheduler,
        lengths: &[usize],
        layout: &Layout,
    ) -> Result<Self> {
        let plan = scheduler.schedule(lengths, layout)?;
        plan.check(lengths, layout)?;
        let packs = plan.micro_steps().flatten().map(|pack| Work::new(pack, lengths));
        Ok(Self {
            ranks: layout.ranks(),
            packs: packs.collect::<Result<_>>()?,
            alone: lengths.iter().map(|&length| model::compute(0..length)).sum(),
        })
    }

    pub(crate) fn time(&self, network: &Network, shard_optimizer: bool) -> Time {
        let ranks = self.ranks as f64;
        let sum = network.all_reduce(self.ranks, GRADIENT_BYTES);
        let (sums, update) = if shard_optimizer {
            (2.0 * sum, UPDATE_SECONDS / ranks)
        } else {
            (sum, UPDATE_SECONDS)
        };
        let agreements = AGREEMENTS * network.small_all_gather(self.ranks);
        let without_traffic = self.passes(&Network::FREE);
        Time {
            useful: (self.alone + UPDATE_SECONDS) / ranks,
            imbalance: without_traffic - self.alone / ranks,
            key_values: self.passes(network) - without_traffic,
            reduction: sums + agreements + update - UPDATE_SECONDS / ranks,
        }
    }

    /// The seconds until the last rank has run its last pack.
    fn passes(&self, network: &Network) -> f64 {
        let mut free_at = vec![0.0; self.ranks];
        for Work { ranks, seconds, tokens } in &self.packs {
            let trade = network.trade(ranks.len(), *tokens as f64 * KEY_VALUE_BYTES);
            let group = &mut free_at[ranks.clone()];
            group.fill(latest(group) + seconds + 2.0 * LAYERS * trade);
        }
        latest(&free_at)
    }
}

fn latest(times: &[f64]) -> f64 {
    times.iter().copied().fold(0.0, f64::max)
}

/// Where the seconds of some steps go.
#[derive(Clone, Copy, Default)]
pub(crate) struct Time {
    useful: f64,
    imbalance: f64,
    pub(crate) key_values: f64,
    /// With the agreements, and the part of the update that other ranks repeat.
    reduction: f64,
}

impl Time {
    pub(crate) fn efficiency(&self) -> f64 {
        self.useful / self.total()
    }

    fn total(&self) -> f64 {
        self.useful + self.imbalance + self.key_values + self.reduction
    }
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        self.useful += other.useful;
        self.imbalance += other.imbalance;
        self.key_values += other.key_values;
        self.reduction += other.reduction;
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [imbalance, key_values, reduction] = [self.imbalance, self.key_values, self.reduction]
            .map(|seconds| 100.0 * seconds / self.total());
        let efficiency = 100.0 * self.efficiency();
        write!(f, "**{efficiency:.0}%** ({imbalance:.0}, {key_values:.0}, {reduction:.0})")
    }
}
