use std::fmt;

use emberloom_compute::{ActivationLimit, PassSize, Recompute};
use emberloom_data::StepSurvey;
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};

use super::planner::{Choices, Planner};
use crate::RunSettings;
use crate::learner::MOST_PACKED_BYTES;

const F32: u64 = size_of::<f32>() as u64;
/// The driver's context and the compiled kernels.
const GPU_RUNTIME: u64 = 1 << 30;
/// What a thread trains on at 100 GFLOP/s, while a model's checkpoint is written at 1 GB/s.
const ROWS_WHILE_WRITING: f64 = 200.0;

/// The most bytes that a rank is expected to need on its device, by what they hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemoryPlan {
    /// The model's values, with the copies that the products and a sharded update make of them.
    pub weights: u64,
    /// The gradients of those that are trained.
    pub gradients: u64,
    /// This rank's part of the optimizer's state.
    pub optimizer: u64,
    /// Those of the largest micro-batch, with its logits. It takes the dataset's lengths and the
    /// objective's [`Footprint`](emberloom_compute::Footprint) to know them.
    pub activations: Option<u64>,
    /// On the CPU, a save's snapshot, if it is expected to be a copy.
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

/// Stands for [`MemoryPlan::other`] in decisions, since that differs from start to start.
pub(super) fn least_reserve(limit: u64) -> u64 {
    (limit / 3).min(256 << 20)
}

impl Planner {
    pub(super) fn memory(&self, choices: Choices, steps: &StepSurvey) -> MemoryPlan {
        let (is_on_gpu, pass) = (self.hardware.is_gpu(), self.pass(choices, steps));
        let ([values, trained, state], ranks) = (self.model_bytes(), self.ranks as u64);
        let optimizer = if choices.shard_optimizer { state.div_ceil(ranks) } else { state };
        let activations = self.footprint.as_ref().map(|model| {
            let blocks = pass.activations(model, self.recomputes(choices, steps));
            blocks.saturating_add(pass.logits(model))
        });
        let accumulates = steps.micro_batches > 1.0;
        let packed = if accumulates { (2 * values).min(MOST_PACKED_BYTES as u64) } else { 0 };
        // The CPU's kernels add gradients up in place. Elsewhere a micro-batch has its own.
        let has_two_gradients = accumulates && (is_on_gpu || steps.padded_length.is_some());
        // Under sharding, the new weights are put together beside the old.
        let is_sharded = choices.shard_optimizer && ranks > 1;
        let exchanged = if is_sharded { trained } else { 0 };
        let has_snapshot = !is_on_gpu && (is_sharded || self.updates_while_saving(steps));
        let needed = MemoryPlan {
            weights: values + exchanged + if is_on_gpu { 0 } else { packed },
            gradients: if has_two_gradients { 2 * trained } else { trained },
            optimizer,
            activations,
            checkpoint: if has_snapshot { (trained + state) / ranks } else { 0 },
            files: 0,
            other: if is_on_gpu { GPU_RUNTIME } else { self.held.saturating_sub(values) },
            limit: self.limit,
        };
        let room = self.limit.map_or(u64::MAX, |limit| limit.saturating_sub(needed.total()));
        let files = if is_on_gpu { 0 } else { self.mapped.min(room) };
        MemoryPlan { files, ..needed }
    }

    /// Where [`Recompute::Auto`] begins within `limit`. It goes by the worst case of the other parts,
    /// so that it is the same however a run is divided and saved.
    pub(super) fn room_for_activations(&self, limit: Option<u64>, ranks: usize) -> ActivationLimit {
        let Some(limit) = limit else { return ActivationLimit::default() };
        let ([values, trained, state], is_on_gpu) = (self.model_bytes(), self.hardware.is_gpu());
        let is_sharded = self.settings.shard_optimizer && ranks > 1;
        let optimizer = if is_sharded { state / ranks as u64 + trained } else { state };
        let beside = match is_on_gpu {
            true => trained + GPU_RUNTIME,
            false => {
                (2 * values).min(MOST_PACKED_BYTES as u64) + trained + state + least_reserve(limit)
            }
        };
        let mut room = (limit / 10 * 9).saturating_sub(values + trained + optimizer + beside);
        if let Some(model) = &self.footprint {
            let precision = self.settings.precision;
            let pass = PassSize { rows: 1 << 16, padded_length: None, precision, is_on_gpu };
            let kept = pass.kept(model) as f64 / pass.activations(model, false) as f64;
            room = (room.saturating_sub(pass.logits(model)) as f64 * kept) as u64;
        }
        // A CPU shares its memory with other programs.
        ActivationLimit(if is_on_gpu { room } else { room.min(ActivationLimit::default().0) })
    }

    /// Those of all values, of the trained ones, and of the optimizer's state.
    fn model_bytes(&self) -> [u64; 3] {
        [self.model.values, self.model.trained, self.model.state].map(|it| F32 * it as u64)
    }

    pub(super) fn recomputes(&self, choices: Choices, steps: &StepSurvey) -> bool {
        let kept = self.footprint.as_ref().map(|model| self.pass(choices, steps).kept(model));
        kept.map_or(choices.recompute == Recompute::Always, |bytes| {
            self.activation_limit.recomputes(choices.recompute, bytes)
        })
    }

    /// Only then does a save's snapshot become a copy.
    fn updates_while_saving(&self, steps: &StepSurvey) -> bool {
        let RunSettings { save_every, keep_best, .. } = self.settings;
        let in_all = (self.end as f64 / steps.samples).min(self.most_steps() as f64);
        let saves_midway = keep_best || (save_every > 0 && (save_every as f64) < in_all);
        saves_midway && steps.rows < ROWS_WHILE_WRITING * self.threads as f64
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
