mod progress;
mod signal;
mod tensorboard;
mod time_table;

use std::path::Path;

use emberloom_core::Result;
use serde::{Deserialize, Serialize};

pub use self::progress::Progress;
pub use self::signal::StopOnSignal;
pub use self::tensorboard::TensorBoard;
use crate::{Bottleneck, RunPlan, StepReport, ValidationReport, World};

/// Watches a run, and may ask it to save, validate or stop. A closure is one too.
pub trait Callback {
    /// Receives one event. An error ends the run, once any checkpoint that is being written is whole.
    fn on_event(&mut self, event: &Event<'_>) -> Result<Control>;
}

impl<F: FnMut(&Event<'_>) -> Result<Control>> Callback for F {
    fn on_event(&mut self, event: &Event<'_>) -> Result<Control> {
        self(event)
    }
}

impl Callback for Box<dyn Callback + '_> {
    fn on_event(&mut self, event: &Event<'_>) -> Result<Control> {
        (**self).on_event(event)
    }
}

/// So that a flag can turn a callback on.
impl<C: Callback> Callback for Option<C> {
    fn on_event(&mut self, event: &Event<'_>) -> Result<Control> {
        self.as_mut().map_or(Ok(Control::Continue), |callback| callback.on_event(event))
    }
}

/// Something that happened in a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The run is planned. In a [dry run](crate::Learner::dry_run), nothing follows.
    #[non_exhaustive]
    Planned {
        /// What it is going to do.
        plan: &'a RunPlan,
    },
    /// The settings are checked and any checkpoint is loaded.
    #[non_exhaustive]
    Started {
        /// The steps that earlier starts have taken.
        step: u64,
        /// The number of steps in the whole run, unless it is measured in minutes.
        steps: Option<u64>,
        /// The number of trained values in the model.
        parameters: usize,
        /// The device, for people.
        device: &'a str,
        /// This process's number. Only rank 0 gets `Planned`, `Saved`, `Notice` and `Advice`. All get
        /// the others, so a callback that prints or writes should do so on rank 0 alone.
        rank: usize,
        /// The number of processes.
        ranks: usize,
    },
    /// A step was taken, or skipped.
    #[non_exhaustive]
    Stepped {
        /// Its metrics.
        report: &'a StepReport,
        /// The share of the run that is done.
        progress: f64,
        /// An estimate of the time until the run's end.
        seconds_left: f64,
    },
    /// The validation set was gone through.
    #[non_exhaustive]
    Validated {
        /// Its metrics.
        report: &'a ValidationReport,
    },
    /// A checkpoint is whole and on the disk. Training goes on while one is written, so later
    /// steps may have been reported first.
    #[non_exhaustive]
    Saved {
        /// Its folder.
        path: &'a Path,
    },
    /// The user should know something, such as that a checkpoint is damaged or a setting has changed.
    ///
    /// It is also logged through `tracing`.
    #[non_exhaustive]
    Notice {
        /// One sentence.
        message: &'a str,
    },
    /// Something holds the run back. Each kind is told once in a start, and also logged through `tracing`.
    #[non_exhaustive]
    Advice {
        /// What it is.
        bottleneck: Bottleneck,
        /// One sentence, with the setting to change.
        message: &'a str,
    },
    /// The run is saved, and takes no more steps now.
    #[non_exhaustive]
    Ended {
        /// The steps taken in all.
        step: u64,
        /// How many of them were skipped.
        skipped: u64,
        /// False if the run was stopped before its end.
        finished: bool,
    },
}

/// What a [`Callback`] asks for. The learner acts on it between steps, on all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Control {
    /// Nothing.
    #[default]
    Continue,
    /// Write a checkpoint of this step, while training goes on. [`Event::Saved`] tells when it is whole.
    Save,
    /// Validate, if there is a validation set.
    Evaluate,
    /// Write a checkpoint and return. The run can be resumed.
    Stop,
}

/// A run's callbacks, and what they have asked for that is still to be done.
#[derive(Default)]
pub(crate) struct Callbacks<'a> {
    all: Vec<Box<dyn Callback + 'a>>,
    requests: Vec<Control>,
    /// The requests that all ranks know of.
    agreed: Vec<Control>,
    pub(crate) takes_no_notices: bool,
}

impl<'a> Callbacks<'a> {
    pub(crate) fn add(&mut self, callback: impl Callback + 'a) {
        self.all.push(Box::new(callback));
    }

    pub(crate) fn send(&mut self, event: Event<'_>) -> Result<()> {
        for callback in &mut self.all {
            let request = callback.on_event(&event)?;
            if !self.requests.contains(&request) {
                self.requests.push(request);
            }
        }
        Ok(())
    }

    /// Sends `event` on rank 0 alone.
    pub(crate) fn announce(&mut self, event: Event<'_>) -> Result<()> {
        if self.takes_no_notices {
            return Ok(());
        }
        if let Event::Notice { message } | Event::Advice { message, .. } = event {
            tracing::warn!("{message}");
        }
        self.send(event)
    }

    pub(crate) fn notify(&mut self, message: &str) -> Result<()> {
        self.announce(Event::Notice { message })
    }

    /// Gives every rank the requests of all.
    pub(crate) fn agree(&mut self, world: &World) -> Result<()> {
        self.agreed.extend(world.exchange(std::mem::take(&mut self.requests))?.concat());
        self.agreed.retain(|&request| request != Control::Continue);
        Ok(())
    }

    /// Whether the ranks have agreed on `request` since it was last taken.
    pub(crate) fn take(&mut self, request: Control) -> bool {
        self.agreed.extract_if(.., |made| *made == request).count() > 0
    }
}
