mod fit;
mod memory;
mod planner;
mod time;

use std::fmt;
use std::time::Duration;

use emberloom_compute::Precision;
use emberloom_data::Budget;
use indicatif::{HumanCount, HumanDuration};
use serde::{Deserialize, Serialize};

pub use self::memory::MemoryPlan;
pub(crate) use self::planner::{ModelSize, Planner};

/// What a run is going to do, and what that takes. It prints as a table.
///
/// [`Learner::dry_run`](crate::Learner::dry_run) returns it, and a run sends it in
/// [`Event::Planned`](crate::Event::Planned) and writes it to `run.json`. The figures of a step are
/// means over the first 100 steps or 50,000 samples, without a warm-up. Tokens are `None` if the
/// dataset gives no lengths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunPlan {
    /// The number of values in the model.
    pub parameters: usize,
    /// How many of them are trained.
    pub trained_parameters: usize,
    /// The dataset's items.
    pub samples: usize,
    /// The tokens in them.
    pub tokens: Option<u64>,
    /// The samples in a step, over all ranks.
    pub samples_per_step: f64,
    /// The real tokens in them.
    pub tokens_per_step: Option<f64>,
    /// The limit on a micro-batch, as it was set or chosen.
    pub micro_batch: Option<Budget>,
    /// The micro-batches in a step, on the rank that has the most.
    pub accumulation: f64,
    /// The share of real tokens in what the ranks have time for, if each takes as long as the busiest.
    /// Padding and uneven shares lower it.
    pub fill: Option<f64>,
    /// The steps of the whole run, unless it is measured in minutes.
    pub steps: Option<u64>,
    /// How many times those steps go through the dataset.
    pub passes: Option<f64>,
    /// The devices, for people.
    pub hardware: String,
    /// The number of processes.
    pub ranks: usize,
    /// Never [`Precision::Auto`].
    pub precision: Precision,
    /// Whether the largest micro-batch runs its blocks again, to save memory.
    pub recomputes: bool,
    /// What one rank is expected to need.
    pub memory: MemoryPlan,
    /// An estimate of a step's time, from the hardware's peak and an assumed share of it. It needs the
    /// objective's [`Footprint`](emberloom_compute::Footprint).
    pub estimated_step_seconds: Option<f64>,
    step: Budget,
    minutes: Option<f64>,
    assumed_share: f64,
}

impl RunPlan {
    /// The name and the text of each line of its table.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (&'static str, String)> {
        let rows = [
            ("model", Some(self.model())),
            ("data", Some(amount(self.samples as f64, self.tokens.map(|tokens| tokens as f64)))),
            ("step", Some(self.one_step())),
            ("micro-batches", Some(self.batches())),
            ("run", Some(self.run())),
            ("hardware", Some(format!("{}, in {}", self.hardware, self.precision))),
            ("memory", Some(self.memory.to_string())),
            ("time", self.time()),
        ];
        rows.into_iter().filter_map(|(name, text)| Some((name, text?)))
    }

    fn model(&self) -> String {
        let all = format!("{} parameters", count(self.parameters as f64));
        match self.trained_parameters {
            trained if trained == self.parameters => all,
            trained => format!("{all}, of which {} are trained", count(trained as f64)),
        }
    }

    fn one_step(&self) -> String {
        let content = amount(self.samples_per_step, self.tokens_per_step);
        match (self.step, self.tokens_per_step) {
            (Budget::Tokens(most), Some(tokens)) => {
                let (share, most) = (percent(tokens / most as f64), count(most as f64));
                format!("{content}, {share} of the {most} allowed")
            }
            _ => content,
        }
    }

    fn batches(&self) -> String {
        let limit = self.micro_batch.map_or_else(String::new, |size| format!(", of up to {size}"));
        let fill = self.fill.map_or_else(String::new, |fill| format!(", fill {}", percent(fill)));
        let each = if self.ranks > 1 { " on each rank" } else { "" };
        let recomputed = if self.recomputes { ", recomputed" } else { "" };
        let number = (10.0 * self.accumulation).round() / 10.0;
        format!("{number} a step{each}{limit}{fill}{recomputed}")
    }

    fn run(&self) -> String {
        let (Some(steps), Some(passes)) = (self.steps, self.passes) else {
            return format!("{} minutes", self.minutes.unwrap_or_default());
        };
        let content =
            amount(passes * self.samples as f64, self.tokens.map(|it| passes * it as f64));
        // Two digits, also of a small share.
        let decimals = (1.0 - passes.log10().floor()).clamp(0.0, 9.0) as usize;
        format!(
            "{} steps, {passes:.decimals$} passes over the data, {content}",
            count(steps as f64)
        )
    }

    fn time(&self) -> Option<String> {
        let seconds = self.estimated_step_seconds?;
        let whole = match (self.passes, self.minutes) {
            (Some(passes), _) => {
                let full_steps = passes * self.samples as f64 / self.samples_per_step;
                HumanDuration(Duration::try_from_secs_f64((full_steps * seconds).ceil()).ok()?)
                    .to_string()
            }
            (_, minutes) => format!("{} steps", count(60.0 * minutes? / seconds)),
        };
        let (speed, share) = (count(self.tokens_per_step? / seconds), percent(self.assumed_share));
        Some(format!(
            "about {whole} at {speed} tokens/s: an estimate, for products at {share} of the peak"
        ))
    }
}

impl fmt::Display for RunPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("plan:")?;
        self.rows().try_for_each(|(name, text)| write!(f, "\n  {name:14} {text}"))
    }
}

fn amount(samples: f64, tokens: Option<f64>) -> String {
    let tokens = tokens.map_or_else(String::new, |tokens| format!("{} tokens in ", count(tokens)));
    format!("{tokens}{} samples", count(samples))
}

fn count(value: f64) -> HumanCount {
    HumanCount(value.round() as u64)
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
