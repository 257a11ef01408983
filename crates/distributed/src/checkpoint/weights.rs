//! Puts a checkpoint's weights into a module.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use burn::module::Module;
use emberloom_compute::state::{load_module, module_tensors};
use emberloom_core::{Error, ErrorKind, Result};

use super::manifest::MANIFEST;
use super::{Checkpoint, Checkpoints, Record};
use crate::run_folder::read_run_json;

/// Gives `model` the weights that a [`Learner`](crate::Learner) has saved, to use it without training.
///
/// `folder` is one of a run's `checkpoints/step-N`, or the run's own. That stands for its newest
/// checkpoint, or for its best if it [keeps that](crate::RunSettings::keep_best).
///
/// The model must have the same tensors, by name and shape. Nothing is written or locked, so the run
/// may still be going.
pub fn load_weights<M: Module>(model: M, folder: impl AsRef<Path>) -> Result<M> {
    let folder = folder.as_ref();
    let path = match Checkpoints::of_run(folder).list()?.pop() {
        Some((_, newest)) => best_or(newest, folder)?,
        None if folder.join(MANIFEST).exists() => folder.to_owned(),
        None => {
            let message = format!(
                "there is no checkpoint in {}; give a run's folder, or one of its checkpoints/step-N",
                folder.display()
            );
            return Err(Error::new(ErrorKind::Io, message));
        }
    };
    Checkpoint::open(&path)
        .and_then(|checkpoint| checkpoint.weights_into(model))
        .map_err(|error| error.context(format_args!("cannot load weights from {}", path.display())))
}

fn best_or(newest: PathBuf, run: &Path) -> Result<PathBuf> {
    let unreadable = |error: Error| error.context(format_args!("cannot read {}", newest.display()));
    let Record { counters, adjustable, .. } = Checkpoint::open(&newest).map_err(unreadable)?.record;
    // The setting may have been changed since the last save.
    let settings = read_run_json(run).or_else(|| serde_json::to_value(adjustable).ok());
    let keeps_best = settings.is_some_and(|it| it["keep_best"] == true);
    let best = counters.best.filter(|_| keeps_best);
    Ok(best.map_or(newest, |best| Checkpoints::of_run(run).of_step(best.step)))
}

impl Checkpoint {
    pub(crate) fn weights_into<M: Module>(&self, model: M) -> Result<M> {
        let known: HashSet<_> = module_tensors(&model).into_iter().map(|it| it.name).collect();
        if let Some(extra) = self.model.names().find(|&name| !known.contains(name)) {
            let message = format!("it holds {extra}, which the model lacks");
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        load_module(model, |name| self.model.file_of(name)?.get(name))
    }
}
