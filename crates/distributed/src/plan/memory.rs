use std::fmt;

use emberloom_compute::{PassSize, Recompute};
use emberloom_data::StepSurvey;
use indicatif::HumanBytes;
use serde::Serialize;

use super::planner::{Choices, Planner};
use crate::RunSettings;
use crate::learner::MOST_PACKED_BYTES;

const F32: u64 = size_of::<f32>() as u64;
/// The driver's context and the compiled kernels.
const GPU_RUNTIME: u64 = 1 << 30;

/// The most bytes that a rank is expected to need on its device, by what they hold.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MemoryPlan {
    /// The model's values, with the copies that the products keep of them.
    pub weights: u64,
    /// The gradients of those that are trained.
    pub gradients: u64,
    /// This rank's part of the optimizer's state.
    pub optimizer: u64,
    /// Those of the largest micro-batch, with its logits. It takes the dataset's lengths and the
    /// objective's [`Footprint`](emberloom_compute::Footprint) to know them.
    pub activations: Option<u64>,
    /// On the CPU, the snapshot that is written while training goes on.
    pub checkpoint: u64,
    /// On the CPU, mapped files, such as a token store. They take only what room is left, as the
    /// system can drop their pages.
    pub files: u64,
    /// On the CPU, what else the program holds, such as a dataset. On a GPU, the driver's own.
    pub other: u64,
    /// What the rank may take, if that is known.
    pub limit: Option<u64>,
}

impl MemoryPlan {
    /// The sum of the parts.
    pub fn total(&self) -> u64 {
        self.parts().map(|(_, bytes)| bytes).fold(0, u64::saturating_add)
    }

    /// False if the total is over a known limit.
    pub fn fits(&self) -> bool {
        self.limit.is_none_or(|limit| self.total() <= limit)
    }

    pub(super) fn needed(&self) -> u64 {
        self.total() - self.files
    }

    fn parts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let parts = [
            ("weights", self.weights),
            ("gradients", self.gradients),
            ("optimizer", self.optimizer),
            ("activations", self.activations.unwrap_or(0)),
            ("checkpoint", self.checkpoint),
            ("files", self.files),
            ("other", self.other),
        ];
        parts.into_iter().filter(|&(_, bytes)| bytes > 0)
    }
}

impl fmt::Display for MemoryPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", HumanBytes(self.total()))?;
        self.limit.iter().try_for_each(|&limit| write!(f, " of {}", HumanBytes(limit)))?;
        let parts = self.parts().map(|(name, bytes)| format!("{name} {}", HumanBytes(bytes)));
        write!(f, " ({})", Vec::from_iter(parts).join(", "))?;
        if self.activations.is_none() {
            f.write_str(", and activations of an unknown size")?;
        }
        Ok(())
    }
}

impl Planner {
    pub(super) fn memory(&self, choices: Choices, steps: &StepSurvey) -> MemoryPlan {
        let (is_on_gpu, pass) = (self.hardware.is_gpu(), self.pass(choices, steps));
        let [values, trained, state] =
            [self.model.values, self.model.trained, self.model.state].map(|it| F32 * it as u64);
        let ranks = self.ranks as u64;
        let optimizer = if choices.shard_optimizer { state.div_ceil(ranks) } else { state };
        let activations = self.footprint.as_ref().map(|model| {
            let blocks = pass.activations(model, self.recomputes(choices, steps));
            blocks.saturating_add(pass.logits(model))
        });
        let accumulates = steps.micro_batches > 1.0;
        let packed = if accumulates { (2 * values).min(MOST_PACKED_BYTES as u64) } else { 0 };
        // The CPU's kernels add gradients up in place. Elsewhere a micro-batch has its own.
        let has_two_gradients = accumulates && (is_on_gpu || steps.padded_length.is_some());
        let needed = MemoryPlan {
            weights: if is_on_gpu { values } else { values + packed },
            gradients: if has_two_gradients { 2 * trained } else { trained },
            optimizer,
            activations,
            checkpoint: match !is_on_gpu && self.saves_midway(steps) {
                true => (trained + state) / ranks,
                false => 0,
            },
            files: 0,
            other: if is_on_gpu { GPU_RUNTIME } else { self.held.saturating_sub(values) },
            limit: self.limit,
        };
        let room = self.limit.map_or(u64::MAX, |limit| limit.saturating_sub(needed.total()));
        let files = if is_on_gpu { 0 } else { self.mapped.min(room) };
        MemoryPlan { files, ..needed }
    }

    pub(super) fn recomputes(&self, choices: Choices, steps: &StepSurvey) -> bool {
        let kept = self.footprint.as_ref().map(|model| self.pass(choices, steps).kept(model));
        kept.map_or(choices.recompute == Recompute::Always, |bytes| {
            self.activation_limit.recomputes(choices.recompute, bytes)
        })
    }

    fn saves_midway(&self, steps: &StepSurvey) -> bool {
        let RunSettings { save_every, keep_best, .. } = self.settings;
        let in_all = (self.end as f64 / steps.samples).min(self.most_steps() as f64);
        keep_best || (save_every > 0 && (save_every as f64) < in_all)
    }

    fn pass(&self, choices: Choices, steps: &StepSurvey) -> PassSize {
        PassSize {
            rows: steps.most_rows,
            padded_length: steps.padded_length,
            precision: choices.precision,
            is_on_gpu: self.hardware.is_gpu(),
        }
    }
}
