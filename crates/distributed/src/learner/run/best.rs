//! Follows the lowest validation loss, to stop early and to return its weights.
//!
//! All ranks have the same losses, and the counters are saved, so a resumed run decides alike.

use burn::module::Module;
use emberloom_compute::Objective;
use emberloom_core::{Dataset, Result};

use super::Run;
use crate::checkpoint::{Best, Checkpoint};
use crate::learner::records::Records;
use crate::run_folder::read_run_json;

impl<M: Module, O: Objective<M>, D: Dataset, C> Run<'_, M, O, D, C> {
    /// Forgets a best step whose weights are to be returned, but were not kept or are gone.
    pub(super) fn check_best_is_kept(&mut self) -> Result<()> {
        let Some(Best { step, .. }) = self.counters.best.filter(|_| self.settings.keep_best) else {
            return Ok(());
        };
        if self.world.exchange(self.checkpoints.of_step(step).is_dir())?[0] {
            return Ok(());
        }
        self.counters.best = None;
        self.callbacks.notify(&format!("step {step} validated best but has no checkpoint, so the search for the best starts again"))
    }

    /// A start without a step leaves `run.json` as it was, except for the setting that tells
    /// [`load_weights`](crate::load_weights) which checkpoint the run stands for.
    pub(super) fn record_keep_best(&self) -> Result<()> {
        let Some(Records { folder, .. }) = &self.records else { return Ok(()) };
        let now = self.settings.keep_best.then_some(true);
        match read_run_json(folder.path()) {
            Some(mut json) if json["keep_best"].as_bool() != now => {
                json["keep_best"] = now.into();
                folder.write_run_json(&json)
            }
            _ => Ok(()),
        }
    }

    /// Takes note of the validation loss after the latest step.
    pub(super) fn follow(&mut self, loss: f64) {
        let step = self.counters.step;
        match &mut self.counters.best {
            _ if self.settings.follower_of_validation().is_none() => {}
            best if loss.is_finite() && best.is_none_or(|best| loss < best.loss) => {
                *best = Some(Best { step, loss, validations_since: 0 });
            }
            best => best.iter_mut().for_each(|best| best.validations_since += 1),
        }
    }

    pub(super) fn must_save_as_best(&self) -> bool {
        self.settings.keep_best
            && self.counters.best.is_some_and(|best| best.step == self.counters.step)
    }

    /// Whether patience has run out, which is then reported.
    pub(super) fn stops_early(&mut self) -> Result<bool> {
        match (self.counters.best, self.settings.patience) {
            (Some(Best { step, loss, validations_since: count }), Some(patience))
                if count >= patience =>
            {
                self.callbacks.notify(&format!(
                    "stopping early: {count} validations have not bettered the loss of {loss:.4} after step {step}"
                ))?;
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    /// Gives the model of a finished run the best weights, if they were to be kept. Returns their step.
    pub(super) fn take_best_weights(&mut self) -> Result<u64> {
        let last = self.counters.step;
        let (step, loss) = match self.counters.best {
            _ if !self.settings.keep_best => return Ok(last),
            Some(Best { step, .. }) if step == last => return Ok(last),
            Some(Best { step, loss, .. }) => (step, loss),
            None => {
                self.callbacks
                    .notify("no best step is known, so the model has the last weights")?;
                return Ok(last);
            }
        };
        let checkpoint = Checkpoint::open(&self.checkpoints.of_step(step)).map_err(|error| {
            error.context(format_args!(
                "cannot read the best weights, of step {step}; turn keep_best off to get the last"
            ))
        });
        self.trainee.restore_model(&self.world.agree_soon(checkpoint)?)?;
        self.callbacks.notify(&format!(
            "the model has the weights of step {step}, which validated best, at {loss:.4}"
        ))?;
        Ok(step)
    }
}
