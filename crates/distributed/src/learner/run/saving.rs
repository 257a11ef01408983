//! When a run's saves begin and end. At most one is in flight, on all ranks or on none.

use burn::module::Module;
use emberloom_compute::Objective;
use emberloom_core::{Dataset, Error, Result};

use super::Run;
use crate::checkpoint::{Record, Save};
use crate::learner::description::Description;
use crate::{Event, World};

/// An error that ends a run.
pub(super) struct Failure {
    error: Error,
    is_fit_to_save: bool,
}

impl Failure {
    /// An error that has left the model as the last step made it.
    pub(super) fn fit_to_save(error: Error) -> Self {
        Self { error, is_fit_to_save: true }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_fit_to_save: false }
    }
}

impl<M: Module, O: Objective<M>, D: Dataset, C> Run<'_, M, O, D, C> {
    /// Starts to save the latest step, unless it is saved already.
    pub(super) fn begin_save(&mut self) -> Result<()> {
        self.await_save()?;
        if self.saved_step == self.counters.step {
            return Ok(());
        }
        let Description { fixed, adjustable, .. } = &self.description;
        let record = Record {
            counters: self.counters,
            fixed: fixed.clone(),
            adjustable: adjustable.clone(),
        };
        let held = self.trainee.tensors()?;
        self.in_flight = Some(Save::begin(&self.checkpoints, &self.world, record, held)?);
        Ok(())
    }

    /// Returns once the latest step is on the disk, as all ranks know.
    pub(super) fn save(&mut self) -> Result<()> {
        let saved = self.begin_save().and_then(|()| self.await_save());
        self.world.agree_soon(saved)
    }

    /// Commits the save in flight if all ranks have written their files.
    pub(super) fn poll_save(&mut self) -> Result<()> {
        self.commit_if(Save::is_written)
    }

    fn await_save(&mut self) -> Result<()> {
        self.commit_if(|_| true)
    }

    fn commit_if(&mut self, is_ready: impl Fn(&Save) -> bool) -> Result<()> {
        let Some(save) = &self.in_flight else { return Ok(()) };
        // This may bring word of another rank's error, and the save must then still be in flight.
        let are_ready = !self.world.exchange(is_ready(save))?.contains(&false);
        let Some(save) = self.in_flight.take_if(|_| are_ready) else { return Ok(()) };
        if let Some(records) = &self.records {
            records.metrics.sync()?;
        }
        // Weights that may be ruined must not push good ones out.
        let saved = save.counters();
        let is_doubtful = saved.skipped_in_a_row > 0 || self.counters.skipped_in_a_row > 0;
        let keep = if is_doubtful { usize::MAX } else { self.settings.keep_checkpoints };
        let path = save.commit(&self.world, keep)?;
        self.saved_step = saved.step;
        self.write_run_json()?;
        path.map_or(Ok(()), |path| self.callbacks.send(Event::Saved { path: &path }))
    }

    /// Keeps what can be kept of a run that has failed. Every error on every rank comes here.
    pub(super) fn save_despite(&mut self, Failure { error, is_fit_to_save }: Failure) -> Error {
        let error = self.world.fail(error);
        let saved = if error.is_shared() || self.world.size() == 1 {
            self.save_together(is_fit_to_save).map_err(|also| self.world.fail(also))
        } else {
            self.save_alone(is_fit_to_save)
        };
        if let Err(also) = saved {
            drop(self.callbacks.notify(&format!("the steps so far could not be saved: {also}")));
        }
        error
    }

    fn save_together(&mut self, is_fit_to_save: bool) -> Result<()> {
        self.await_save()?;
        // The error may have met the ranks at different places.
        if self.world.exchange(is_fit_to_save)?.contains(&false) { Ok(()) } else { self.save() }
    }

    /// Without the others, rank 0 can write a checkpoint only if it has all of the state.
    fn save_alone(&mut self, is_fit_to_save: bool) -> Result<()> {
        self.in_flight = None;
        if !is_fit_to_save || !self.world.is_first() || self.trainee.is_sharded() {
            return Ok(());
        }
        self.world = World::single();
        self.save()
    }

    pub(super) fn write_run_json(&self) -> Result<()> {
        let content = self.description.run_json(&self.trainee.kernels, self.saved_step);
        self.records.as_ref().map_or(Ok(()), |records| records.folder.write_run_json(&content))
    }
}
