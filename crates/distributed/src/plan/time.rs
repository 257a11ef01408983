//! Estimates the time of a step. Of the constants, only the CPU's share comes from measurements.

use emberloom_data::StepSurvey;

use super::planner::{Choices, Planner};

/// The shares of the peak that a model's products are assumed to reach.
const CPU_SHARE: f64 = 0.55;
const GPU_SHARE: f64 = 0.4;
/// A GPU gets about four launches of 10 microseconds for each tensor, however small the batch.
const LAUNCH_SECONDS_PER_TENSOR: f64 = 40e-6;
const DEVICES_PER_MACHINE: usize = 8;
/// For each device, in bytes a second.
const NETWORK_BANDWIDTH: f64 = 25e9;

impl Planner {
    pub(super) fn assumed_share(&self) -> f64 {
        if self.hardware.is_gpu() { GPU_SHARE } else { CPU_SHARE }
    }

    pub(super) fn step_seconds(&self, choices: Choices, steps: &StepSurvey) -> Option<f64> {
        let rate = self.flop_count()?;
        let again = if self.recomputes(choices, steps) { 4.0 / 3.0 } else { 1.0 };
        let flops = steps.busiest_rows * (again * rate.per_token + rate.per_target);
        let products =
            flops / (self.assumed_share() * self.hardware.peak_flops(choices.precision)?);
        let launches = steps.micro_batches * self.model.tensors as f64 * LAUNCH_SECONDS_PER_TENSOR;
        let passes = if self.hardware.is_gpu() { products.max(launches) } else { products };
        let exchanges = if choices.shard_optimizer { 2.0 } else { 1.0 };
        Some(passes + exchanges * self.all_reduce_seconds()).filter(|&seconds| seconds > 0.0)
    }

    /// Each rank sends and receives all of the gradients but its own share.
    fn all_reduce_seconds(&self) -> f64 {
        let bytes = (size_of::<f32>() * self.model.trained) as f64;
        let bandwidth = match self.ranks {
            ..=DEVICES_PER_MACHINE => self.hardware.bandwidth(),
            _ => self.hardware.bandwidth().min(NETWORK_BANDWIDTH),
        };
        2.0 * bytes * (1.0 - 1.0 / self.ranks as f64) / bandwidth
    }
}
