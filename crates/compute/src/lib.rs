//! What emberloom's models and its learner share: devices, objectives and fused kernels.
//!
//! Depend on the `emberloom` crate, which re-exports what is meant for users.

mod communicator;
mod context;
mod device;
mod footprint;
mod graph;
mod group;
mod hardware;
pub mod kernels;
mod loss_sum;
mod objective;
mod out_of_memory;
mod precision;
mod profile;
mod recompute;
mod timer;

#[doc(hidden)]
pub mod state;

pub use communicator::Communicator;
#[doc(hidden)]
pub use communicator::SingleProcess;
pub use context::StepContext;
pub use device::{DeviceChoice, describe_device};
#[doc(hidden)]
pub use device::{device_memory, read_all_floats, read_floats};
pub use footprint::Footprint;
#[doc(hidden)]
pub use footprint::PassSize;
#[doc(hidden)]
pub use graph::GradientSums;
pub use group::RankGroup;
pub use hardware::Hardware;
pub use loss_sum::LossSum;
pub use objective::Objective;
#[doc(hidden)]
pub use out_of_memory::explain_out_of_memory;
pub use precision::Precision;
#[doc(hidden)]
pub use precision::widened;
pub use profile::{GpuProfile, GpuProfiler, KernelProfile};
#[doc(hidden)]
pub use recompute::ActivationLimit;
pub use recompute::Recompute;
#[doc(hidden)]
pub use timer::{KernelTimer, Tally};
