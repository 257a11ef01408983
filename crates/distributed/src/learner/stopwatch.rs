use std::mem;
use std::time::Instant;

use emberloom_compute::KernelTimer;
use emberloom_compute::kernels::Kernels;
use emberloom_core::Result;

use crate::{Phase, TimeBreakdown};

/// Divides the time of one step among its phases.
///
/// Without a timer it never waits for the device, so only the wait for data and the sum are true.
pub(super) struct Stopwatch {
    timer: Option<KernelTimer>,
    phase: Phase,
    since: Instant,
    times: TimeBreakdown,
}

impl Stopwatch {
    /// For a step that has waited for its data since `began`, and has it now.
    pub(super) fn after_data(began: Instant, timer: Option<KernelTimer>) -> Self {
        let (since, mut times) = (Instant::now(), TimeBreakdown::new());
        times.record(Phase::Data, (since - began).as_secs_f64(), [].into());
        Self { timer, phase: Phase::Rest, since, times }
    }

    /// A clone of `kernels` whose time counts towards this step.
    pub(super) fn watch(&self, kernels: &Kernels) -> Kernels {
        kernels.clone().timed(self.timer.clone())
    }

    /// Ends the current phase, and begins `phase`. It is an error if the device has failed.
    pub(super) fn enter(&mut self, phase: Phase) -> Result<()> {
        let kernels = self.timer.as_ref().map(KernelTimer::take).transpose()?.unwrap_or_default();
        let began = mem::replace(&mut self.since, Instant::now());
        let ended = mem::replace(&mut self.phase, phase);
        self.times.record(ended, (self.since - began).as_secs_f64(), kernels);
        Ok(())
    }

    pub(super) fn stop(mut self) -> Result<TimeBreakdown> {
        self.enter(Phase::Rest)?;
        Ok(self.times)
    }
}
