//! Everything before the first step.

use std::path::Path;

use burn::module::Module;
use emberloom_compute::Objective;
use emberloom_core::{Collator, Dataset, Error, Result};
use emberloom_data::Loader;

use super::Run;
use crate::checkpoint::{Checkpoints, Counters};
use crate::html::Lengths;
use crate::learner::description::Description;
use crate::learner::horizon::Horizon;
use crate::learner::passes::check_sharing;
use crate::learner::records::{self, Records};
use crate::learner::trainee::Trainee;
use crate::run_folder::RunFolder;
use crate::{Learner, World};

impl<'a, M, O, D, C> Run<'a, M, O, D, C>
where
    M: Module,
    O: Objective<M, Batch: Send + 'static>,
    D: Dataset + 'static,
    C: Collator<D::Item, Batch = O::Batch> + 'static,
{
    /// Checks everything, and loads the latest checkpoint. A refused run writes over nothing.
    pub(in crate::learner) fn open(
        learner: Learner<'a, M, O, D, C>,
        world: World,
        path: &Path,
    ) -> Result<Self> {
        let Learner {
            model,
            objective,
            loader,
            validation,
            settings,
            optimizer,
            world: _,
            mut callbacks,
            notes,
            fixed,
        } = learner;
        callbacks.takes_no_notices = !world.is_first();
        settings.check()?;
        if let (Some(name), None) = (settings.follower_of_validation(), &validation) {
            return Err(Error::setting(name, "set", "the learner has no validation set"));
        }
        let loader = loader.rank(world.rank(), world.size());
        let validation = validation.map(|loader| loader.rank(world.rank(), world.size()));
        let max_length = objective.max_length(&model);
        check(&loader, max_length)?;
        validation
            .iter()
            .try_for_each(|loader| check(loader, max_length))
            .map_err(|error| error.context("the validation set"))?;
        check_sharing(&objective, loader.shares_samples())?;
        let data = loader.describe();
        let mut trainee = Trainee::new(
            model,
            objective,
            optimizer,
            world.clone(),
            data.seed,
            settings.precision,
        )?;
        if settings.shard_optimizer && world.size() > 1 {
            trainee.shard_state();
        }
        let description = Description::new(
            &trainee,
            &settings,
            &data,
            validation.as_ref().map(Loader::describe),
            notes,
            fixed,
            Lengths::of(loader.dataset()),
        );

        description.check_same_on_all(&settings, &world)?;
        let (folder, checkpoint) = records::open(path, &world, &description, &mut callbacks)?;
        let mut counters = Counters::default();
        if let Some(checkpoint) = checkpoint {
            let changes = description.changes_since(&checkpoint.record, path)?;
            let place = checkpoint.path.display();
            trainee
                .restore(&checkpoint)
                .map_err(|error| error.context(format_args!("cannot resume from {place}")))?;
            counters = checkpoint.record.counters;
            // Losses on another set do not compare.
            let has_another_set = changes.iter().any(|change| change.starts_with("validation"));
            if has_another_set || settings.follower_of_validation().is_none() {
                counters.best = None;
            }
            callbacks.notify(&format!("resuming after step {}, from {place}", counters.step))?;
            changes.iter().try_for_each(|change| {
                callbacks.notify(&format!("a setting has changed: {change}"))
            })?;
        } else if world.size() > 1 {
            trainee.take_first_ranks_weights()?;
        }

        let horizon = Horizon::new(settings.length, &loader, &data, &counters)?;
        let records = |folder: RunFolder| {
            Checkpoints::of_run(path).sweep()?;
            folder.metrics_after(counters.step).map(|metrics| Records::new(folder, metrics))
        };
        let records = folder.map(records).transpose()?;
        let (saved_step, last_validation) = (counters.step, None);
        Ok(Self {
            trainee,
            loader,
            validation,
            settings,
            description,
            horizon,
            callbacks,
            in_flight: None,
            checkpoints: Checkpoints::of_run(path),
            records,
            world,
            counters,
            saved_step,
            last_validation,
        })
    }
}

fn check<D: Dataset, C: Collator<D::Item>>(
    loader: &Loader<D, C>,
    max_length: Option<usize>,
) -> Result<()> {
    loader.check()?;
    max_length.map_or(Ok(()), |limit| loader.check_max_length(limit))
}
