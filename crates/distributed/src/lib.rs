//! emberloom's learner, with its optimizer, schedule, checkpoints and callbacks.
//!
//! Depend on the `emberloom` crate, which re-exports all of this.

mod balance;
mod callback;
mod checkpoint;
mod diagnosis;
mod html;
mod learner;
mod metrics;
mod optimizer;
mod plan;
mod report;
mod run_folder;
mod schedule;
mod settings;
mod time_breakdown;
mod world;

pub use callback::{Callback, Control, Event, Progress, StopOnSignal, TensorBoard};
pub use checkpoint::load_weights;
pub use diagnosis::Bottleneck;
pub use html::HtmlReport;
pub use learner::{Learner, Outcome};
pub use optimizer::{
    AdamW, Muon, Optimizer, Parameter, ParameterGroup, ParameterState, UpdateContext,
};
pub use plan::{MemoryPlan, RunPlan};
pub use report::{SkipReason, StepReport, ValidationReport};
pub use schedule::{Decay, Schedule};
pub use settings::{RunLength, RunSettings};
pub use time_breakdown::{KernelTime, Phase, PhaseTime, TimeBreakdown};
pub use world::World;
