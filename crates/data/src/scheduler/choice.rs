use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use emberloom_core::{Error, Layout, PackingScheduler, Plan, Result};
use serde::{Deserialize, Serialize};

use super::{CostModel, DpBalanced, DynamicCp};

/// A scheduler by name, with its default settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SchedulerChoice {
    /// [`DpBalanced`].
    #[default]
    DpBalanced,
    /// [`DynamicCp`], also under Megatron-LM's name, `default_dynamic_cp`.
    #[serde(alias = "default_dynamic_cp")]
    DynamicCp,
}

impl SchedulerChoice {
    /// The scheduler, set to even out `cost`.
    pub fn build(self, cost: CostModel) -> Arc<dyn PackingScheduler> {
        match self {
            Self::DpBalanced => Arc::new(DpBalanced::new().cost(cost)),
            Self::DynamicCp => Arc::new(DynamicCp::new().cost(cost)),
        }
    }
}

impl PackingScheduler for SchedulerChoice {
    fn schedule(&self, lengths: &[usize], layout: &Layout) -> Result<Plan> {
        self.build(CostModel::default()).schedule(lengths, layout)
    }
}

impl fmt::Display for SchedulerChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DpBalanced => "dp_balanced",
            Self::DynamicCp => "dynamic_cp",
        })
    }
}

impl FromStr for SchedulerChoice {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "default_dynamic_cp" => Ok(Self::DynamicCp),
            name => {
                emberloom_core::choose("the scheduler", name, [Self::DpBalanced, Self::DynamicCp])
            }
        }
    }
}
