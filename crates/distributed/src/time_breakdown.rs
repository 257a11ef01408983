use std::collections::BTreeMap;
use std::fmt;

use emberloom_compute::Tally;
use serde::Serialize;

/// Where one rank's time went in a step. [`RunSettings::time_breakdown`] turns it on.
///
/// The phases add up to the step's [`seconds`](crate::StepReport::seconds). So do the kernels and
/// the phases' time [outside them](PhaseTime::outside_kernels_seconds).
///
/// [`RunSettings::time_breakdown`]: crate::RunSettings::time_breakdown
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TimeBreakdown {
    phases: BTreeMap<Phase, PhaseTime>,
    kernels: BTreeMap<&'static str, KernelTime>,
}

/// A part of a step. Validation, saving and callbacks lie between the steps, and are in none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// The wait until all ranks have the step's data.
    Data,
    /// The objective's loss, for each micro-batch.
    Forward,
    /// The gradients of those losses, with any forward passes that are recomputed for them.
    Backward,
    /// The exchange among the ranks, with the wait for the slowest, and the gradient's norm.
    Reduction,
    /// The update of the weights.
    Optimizer,
    /// All else.
    Rest,
}

/// The time of one [`Phase`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct PhaseTime {
    seconds: f64,
    outside_kernels_seconds: f64,
}

/// The time of one operation of the [`Kernels`](emberloom_compute::kernels::Kernels).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct KernelTime {
    calls: u64,
    forward_seconds: f64,
    backward_seconds: f64,
}

impl TimeBreakdown {
    /// The time of `phase`, which is 0 if the step did not come to it.
    pub fn phase(&self, phase: Phase) -> PhaseTime {
        self.phases[&phase]
    }

    /// Every phase, in the order of a step.
    pub fn phases(&self) -> impl Iterator<Item = (Phase, PhaseTime)> {
        self.phases.iter().map(|(&phase, &time)| (phase, time))
    }

    /// Each operation that ran, in the order of the names, which are those of
    /// [`Kernels::used`](emberloom_compute::kernels::Kernels::used).
    pub fn kernels(&self) -> impl Iterator<Item = (&str, KernelTime)> {
        self.kernels.iter().map(|(&name, &time)| (name, time))
    }

    pub(crate) fn new() -> Self {
        use Phase::*;
        let phases = [Data, Forward, Backward, Reduction, Optimizer, Rest];
        Self {
            phases: phases.map(|it| (it, PhaseTime::default())).into(),
            kernels: BTreeMap::new(),
        }
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.phases.values().map(PhaseTime::seconds).sum()
    }

    /// Adds a stretch of `phase` that took `seconds`, and the `kernels` that ran in it.
    pub(crate) fn record(
        &mut self,
        phase: Phase,
        seconds: f64,
        kernels: BTreeMap<&'static str, Tally>,
    ) {
        let in_kernels: f64 = kernels.values().map(|tally| tally.seconds).sum();
        // Kernels that are called from several threads at once may take longer than their phase.
        let outside_kernels_seconds = (seconds - in_kernels).max(0.0);
        self.phases.entry(phase).or_default().add(PhaseTime { seconds, outside_kernels_seconds });
        for (name, Tally { calls, seconds }) in kernels {
            let (forward_seconds, backward_seconds) =
                if phase == Phase::Backward { (0.0, seconds) } else { (seconds, 0.0) };
            let time = KernelTime { calls, forward_seconds, backward_seconds };
            self.kernels.entry(name).or_default().add(time);
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (&phase, &time) in &other.phases {
            self.phases.entry(phase).or_default().add(time);
        }
        for (&name, &time) in &other.kernels {
            self.kernels.entry(name).or_default().add(time);
        }
    }
}

impl PhaseTime {
    /// All of it.
    pub fn seconds(&self) -> f64 {
        self.seconds
    }

    /// The part that no kernel accounts for, such as Burn's own operations and its autodiff.
    pub fn outside_kernels_seconds(&self) -> f64 {
        self.outside_kernels_seconds
    }

    fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.outside_kernels_seconds += other.outside_kernels_seconds;
    }
}

impl KernelTime {
    /// How often it was called. A recomputed call counts again, and a backward pass does not count.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// Its time in all phases.
    pub fn seconds(&self) -> f64 {
        self.forward_seconds + self.backward_seconds
    }

    /// Its time outside [`Phase::Backward`], which for an optimizer's kernel is all of it.
    pub fn forward_seconds(&self) -> f64 {
        self.forward_seconds
    }

    /// Its time in [`Phase::Backward`]: its backward passes, and its recomputed calls.
    ///
    /// The backward pass of a reference is Burn's, and counts as outside the kernels.
    pub fn backward_seconds(&self) -> f64 {
        self.backward_seconds
    }

    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.forward_seconds += other.forward_seconds;
        self.backward_seconds += other.backward_seconds;
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Data => "data",
            Self::Forward => "forward",
            Self::Backward => "backward",
            Self::Reduction => "reduction",
            Self::Optimizer => "optimizer",
            Self::Rest => "rest",
        })
    }
}
