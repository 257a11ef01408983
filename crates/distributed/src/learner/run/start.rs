//! Everything before the first step.

use std::path::Path;

use burn::module::Module;
use emberloom_compute::Objective;
use emberloom_core::{Collator, Dataset, Result};
use emberloom_data::Loader;

use super::Run;
use crate::Event;
use crate::checkpoint::{Checkpoints, Counters};
use crate::diagnosis::{Circumstances, Diagnosis};
use crate::html::Lengths;
use crate::learner::description::Description;
use crate::learner::horizon::Horizon;
use crate::learner::preparation::Prepared;
use crate::learner::records::{self, Records};
use crate::run_folder::RunFolder;

impl<'a, M, O, D, C> Run<'a, M, O, D, C>
where
    M: Module,
    O: Objective<M, Batch: Send + 'static>,
    D: Dataset + 'static,
    C: Collator<D::Item, Batch = O::Batch> + 'static,
{
    /// Checks the rest, and loads the latest checkpoint. A refused run writes over nothing.
    pub(in crate::learner) fn open(
        prepared: Prepared<'a, M, O, D, C>,
        path: &Path,
    ) -> Result<Self> {
        let Prepared { mut trainee, loader, data, validation, settings, planner, .. } = prepared;
        let Prepared { mut callbacks, notes, fixed, .. } = prepared;
        let world = trainee.world.clone();
        if settings.shard_optimizer && world.size() > 1 {
            trainee.shard_state();
        }
        let mut description = Description::new(
            &trainee,
            &settings,
            &data,
            validation.as_ref().map(Loader::describe),
            notes,
            fixed,
            Lengths::of(loader.dataset()),
        );

        description.check_same_on_all(&settings, &world)?;
        planner.check_fits(&loader, data.micro_batch)?;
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
        let plan = planner.plan(&loader, &data, horizon.steps)?;
        callbacks.announce(Event::Planned { plan: &plan })?;
        description.execution = description.execution.with("plan", &plan);
        let circumstances = Circumstances {
            hardware: planner.hardware.clone(),
            precision: plan.precision,
            workers: data.workers,
            is_padded: data.is_padded,
            could_share: trainee.objective.can_share_samples()
                && !data.is_padded
                && !loader.shares_samples(),
            accumulation: plan.accumulation,
            time_breakdown: settings.time_breakdown,
            is_debug_build: cfg!(debug_assertions),
        };
        let diagnosis = Diagnosis::new(circumstances, planner.flop_count());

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
            diagnosis,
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
