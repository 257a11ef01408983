use std::path::Path;

use burn::module::Module;
use emberloom_compute::kernels::Kernels;
use emberloom_compute::{Objective, describe_device};
use emberloom_core::{Error, ErrorKind, Result, Settings};
use emberloom_data::LoaderDescription;
use serde::Serialize;
use serde_json::{Map, Value};

use super::trainee::Trainee;
use crate::checkpoint::Record;
use crate::html::Lengths;
use crate::{RunSettings, World};

/// A run's settings, by what a change to them means for a resume.
#[derive(Serialize)]
pub(super) struct Description {
    /// With a change, the checkpoint's weights or cursor would mean something else. It is refused.
    #[serde(flatten)]
    pub(super) fixed: Settings,
    /// A change alters the steps to come. It is applied and reported.
    #[serde(flatten)]
    pub(super) adjustable: Settings,
    /// A change alters no result beyond rounding.
    #[serde(flatten)]
    pub(super) execution: Settings,
    /// What decides each rank's share of a step.
    #[serde(skip)]
    division: Settings,
}

impl Description {
    pub(super) fn new<M: Module, O: Objective<M>>(
        trainee: &Trainee<'_, M, O>,
        settings: &RunSettings,
        data: &LoaderDescription,
        validation: Option<LoaderDescription>,
        notes: Settings,
        programs_own: Option<Settings>,
        lengths: Option<Lengths>,
    ) -> Self {
        let fixed = Settings::new()
            .with("model", trainee.objective.settings(trainee.model()))
            .with("untrained", &trainee.parameters.untrained)
            .with("optimizer", trainee.optimizer.name())
            .with("seed", data.seed.to_string())
            .with("data", &data.data)
            .with("fixed", programs_own);
        let adjustable = Settings::new()
            .with("length", settings.length)
            .with("step_size", data.step)
            .with("step_size_warm_up", &data.warm_up)
            .with("automatic_micro_batch", data.micro_batch.filter(|_| settings.auto_micro_batch))
            .with("collator", &data.collator)
            .with("learning_rate", &settings.schedule)
            .with("max_grad_norm", settings.max_grad_norm)
            .with("optimizer_settings", trainee.optimizer.settings())
            .with("keep_best", settings.keep_best.then_some(true))
            .with("patience", settings.patience)
            .with("precision", trainee.kernels.precision())
            .with("validation", validation.map(|validation| validation.data));
        let execution = Settings::new()
            .with("device", describe_device(&trainee.device))
            .with("ranks", trainee.world.size())
            .with("shard_optimizer", settings.shard_optimizer)
            .with("parameters", trainee.parameters.size())
            .with("loader", &data.execution)
            .with("recompute", settings.recompute)
            .with("eval_every", settings.eval_every)
            .with("save_every", settings.save_every)
            .with("keep_checkpoints", settings.keep_checkpoints)
            .with("stop_after", settings.stop_after)
            .with("max_skipped_in_a_row", settings.max_skipped_in_a_row)
            .with("time_breakdown", settings.time_breakdown)
            .with("lengths", lengths)
            .with("program", notes);
        Self { fixed, adjustable, execution, division: data.division.clone() }
    }

    /// Refuses ranks that would not take the same steps, or not wait for each other at the same places.
    pub(super) fn check_same_on_all(&self, settings: &RunSettings, world: &World) -> Result<()> {
        let RunSettings { eval_every, save_every, stop_after, max_skipped_in_a_row, .. } = settings;
        let shared = Settings::new()
            .with("eval_every", eval_every)
            .with("save_every", save_every)
            .with("stop_after", stop_after)
            .with("max_skipped_in_a_row", max_skipped_in_a_row)
            .with("shard_optimizer", settings.shard_optimizer)
            .with("division", &self.division);
        let all = world.exchange([self.fixed.clone(), self.adjustable.clone(), shared])?;
        for (rank, theirs) in all.iter().enumerate() {
            let changes =
                theirs.iter().zip(&all[0]).flat_map(|(theirs, first)| theirs.changes_since(first));
            if let changes @ [_, ..] = &Vec::from_iter(changes)[..] {
                let message = format!(
                    "going from rank 0 to rank {rank}, {}; start all ranks alike",
                    changes.join("; ")
                );
                return Err(Error::new(ErrorKind::Incompatible, message).shared());
            }
        }
        Ok(())
    }

    /// The changes to report since `saved`, or the refusal.
    pub(super) fn changes_since(&self, saved: &Record, folder: &Path) -> Result<Vec<String>> {
        let refused = self.fixed.changes_since(&saved.fixed);
        if !refused.is_empty() {
            let (folder, refused) = (folder.display(), refused.join("; "));
            let message = format!(
                "cannot resume the run in {folder}: {refused}. Undo that, or choose another folder"
            );
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        Ok(self.adjustable.changes_since(&saved.adjustable))
    }

    /// Refuses to start over in a folder whose `run.json` tells of another run that was saved there.
    pub(super) fn check_fresh_start(&self, run_json: &Value, folder: &Path) -> Result<()> {
        if run_json["saved_step"].as_u64().unwrap_or(0) == 0 {
            return Ok(());
        }
        let current = serde_json::to_value(&self.fixed).map_err(Error::other)?;
        let keys = current.as_object().into_iter().flat_map(Map::keys);
        let fixed = keys.fold(Settings::new(), |fixed, key| fixed.with(key, &run_json[key]));
        self.changes_since(&Record { fixed, ..Record::default() }, folder).map(drop)
    }

    pub(super) fn run_json(&self, kernels: &Kernels, saved_step: u64) -> impl Serialize + use<'_> {
        #[derive(Serialize)]
        struct RunJson<'a, K> {
            emberloom: &'static str,
            saved_step: u64,
            #[serde(flatten)]
            settings: &'a Description,
            kernels: K,
        }

        RunJson {
            emberloom: env!("CARGO_PKG_VERSION"),
            saved_step,
            settings: self,
            kernels: kernels.used(),
        }
    }
}
