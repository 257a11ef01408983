use std::fmt;

use emberloom_core::{Layout, Plan, Result};
use serde::Serialize;

use super::CostModel;

/// How well a plan uses its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PlanQuality {
    micro_steps: usize,
    fill: f64,
    mean_cost: f64,
    busiest_cost: f64,
    straggler_cost: f64,
    mean_group_size: f64,
}

impl PlanQuality {
    /// Checks `plan`, and measures it.
    pub fn measure(
        plan: &Plan,
        lengths: &[usize],
        layout: &Layout,
        cost: &CostModel,
    ) -> Result<Self> {
        cost.check()?;
        plan.check(lengths, layout)?;
        let mut totals = vec![0.0; layout.ranks()];
        let (mut tokens, mut shared_tokens, mut straggler_cost) = (0.0, 0.0, 0.0);
        for packs in plan.micro_steps() {
            let mut highest = 0.0f64;
            for pack in packs {
                let (ranks, lengths) =
                    (pack.ranks().len(), pack.samples().iter().map(|&sample| lengths[sample]));
                let load: f64 = lengths.clone().map(|length| cost.per_rank(length, ranks)).sum();
                let held: f64 = lengths.map(|length| length as f64).sum();
                totals[pack.ranks()].iter_mut().for_each(|total| *total += load);
                (tokens, shared_tokens, highest) =
                    (tokens + held, shared_tokens + held * ranks as f64, highest.max(load));
            }
            straggler_cost += highest;
        }
        let (micro_steps, ranks) = (plan.micro_steps().len(), layout.ranks() as f64);
        Ok(Self {
            micro_steps,
            fill: tokens / (micro_steps.max(1) as f64 * ranks * layout.capacity() as f64),
            mean_cost: totals.iter().sum::<f64>() / ranks,
            busiest_cost: totals.into_iter().fold(0.0, f64::max),
            straggler_cost,
            mean_group_size: shared_tokens / tokens.max(1.0),
        })
    }

    /// The number of micro-steps.
    pub fn micro_steps(&self) -> usize {
        self.micro_steps
    }

    /// The share of the ranks' capacity in those that holds tokens.
    pub fn fill(&self) -> f64 {
        self.fill
    }

    /// The mean over the ranks of their cost in the whole step.
    pub fn mean_cost(&self) -> f64 {
        self.mean_cost
    }

    /// The cost of the busiest rank in the whole step.
    pub fn busiest_cost(&self) -> f64 {
        self.busiest_cost
    }

    /// The sum of each micro-step's highest cost, which is the step's if ranks wait for each other.
    pub fn straggler_cost(&self) -> f64 {
        self.straggler_cost
    }

    /// The number of ranks that share a token's sample, on average.
    pub fn mean_group_size(&self) -> f64 {
        self.mean_group_size
    }
}

impl fmt::Display for PlanQuality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let times_mean = |cost: f64| if self.mean_cost > 0.0 { cost / self.mean_cost } else { 1.0 };
        writeln!(f, "{} micro-steps, {:.1}% full", self.micro_steps, 100.0 * self.fill)?;
        writeln!(f, "the busiest rank has {:.3}x the mean cost", times_mean(self.busiest_cost))?;
        writeln!(
            f,
            "the slowest of each micro-step add up to {:.3}x",
            times_mean(self.straggler_cost)
        )?;
        write!(f, "a token's sample is shared by {:.2} ranks on average", self.mean_group_size)
    }
}
