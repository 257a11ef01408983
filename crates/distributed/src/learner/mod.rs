mod accumulator;
mod broadcast;
mod description;
mod horizon;
mod parameters;
mod passes;
mod preparation;
mod records;
mod run;
mod shares;
mod stopwatch;
mod totals;
mod trainee;

use std::fmt;
use std::path::Path;

use burn::module::Module;
use emberloom_compute::{Hardware, Objective, explain_out_of_memory};
use emberloom_core::{Collator, Dataset, Result, Settings, unwind};
use emberloom_data::Loader;

pub(crate) use self::passes::MOST_PACKED_BYTES;
use self::preparation::Prepared;
use self::run::Run;
use crate::callback::Callbacks;
use crate::{AdamW, Callback, Optimizer, RunPlan, RunSettings, ValidationReport, World};

/// Trains any Burn module on any kind of batch, on the device that the module is on.
///
/// A run lives in a folder. Running the same program again resumes it, and on the CPU gives the
/// weights and metrics of an unbroken run, bit for bit.
pub struct Learner<'a, M, O, D: Dataset, C> {
    model: M,
    objective: O,
    loader: Loader<D, C>,
    validation: Option<ValidationLoader<D, C>>,
    settings: RunSettings,
    optimizer: Box<dyn Optimizer + 'a>,
    world: Option<World>,
    callbacks: Callbacks<'a>,
    notes: Settings,
    fixed: Option<Settings>,
}

type ValidationLoader<D, C> = Loader<Box<dyn Dataset<Item = <D as Dataset>::Item>>, C>;

impl<'a, M, O, D, C> Learner<'a, M, O, D, C>
where
    M: Module,
    O: Objective<M, Batch: Send + 'static>,
    D: Dataset + 'static,
    C: Collator<D::Item, Batch = O::Batch> + 'static,
{
    /// A learner with [`AdamW`], no validation and no callbacks, so it prints nothing.
    ///
    /// The loader's seed also seeds Burn's generator, for modules that use dropout or that make
    /// their weights on first use.
    pub fn new(model: M, objective: O, loader: Loader<D, C>, settings: RunSettings) -> Self {
        Self {
            model,
            objective,
            loader,
            validation: None,
            settings,
            optimizer: Box::new(AdamW::new()),
            world: None,
            callbacks: Callbacks::default(),
            notes: Settings::new(),
            fixed: None,
        }
    }

    /// Validates on every item of `dataset`, with the loader's collator and sizes.
    #[must_use]
    pub fn validation(self, dataset: impl Dataset<Item = D::Item> + 'static) -> Self {
        Self { validation: Some(self.loader.for_validation(Box::new(dataset))), ..self }
    }

    /// Sets the optimizer.
    #[must_use]
    pub fn optimizer(self, optimizer: impl Optimizer + 'a) -> Self {
        Self { optimizer: Box::new(optimizer), ..self }
    }

    /// Sets the processes that share the run. The default is [`World::join`].
    #[must_use]
    pub fn world(self, world: World) -> Self {
        Self { world: Some(world), ..self }
    }

    /// Adds a callback, such as [`Progress`](crate::Progress).
    #[must_use]
    pub fn callback(mut self, callback: impl Callback + 'a) -> Self {
        self.callbacks.add(callback);
        self
    }

    /// Records the program's own settings in `run.json`. They are not compared on a resume.
    #[must_use]
    pub fn notes(self, notes: Settings) -> Self {
        Self { notes, ..self }
    }

    /// Records settings of the program's that a resume must not change, so that they are refused by
    /// their names, and not only by the data's fingerprint.
    #[must_use]
    pub fn fixed(self, settings: Settings) -> Self {
        Self { fixed: Some(settings), ..self }
    }

    /// Starts the run in `folder`, or resumes the one that is there.
    ///
    /// Settings are checked before the first step, and a run that is not expected to fit its
    /// [memory](RunSettings::memory_limit) is refused with settings that would. A resume with another model, seed or dataset is
    /// refused. Another length, schedule, step size or optimizer setting is applied and reported.
    ///
    /// All ranks call it with the same settings, and take the steps that one would. An error on one
    /// is returned on all.
    pub fn run(mut self, folder: impl AsRef<Path>) -> Result<Outcome<M>> {
        let world = self.world.take().map_or_else(World::join, Ok)?;
        let train = || Run::open(Prepared::new(self, &world, None)?, folder.as_ref())?.train();
        world.agree_soon(unwind::catch(train)).map_err(explain_out_of_memory)
    }

    /// Checks and plans a new run as [`run`](Self::run) would, and stops there. It loads no item and
    /// writes nothing.
    ///
    /// The plan is for `hardware`, with a rank on each of its devices, or else for this world. If it
    /// does not fit, the callbacks get it before the refusal is returned.
    pub fn dry_run(mut self, hardware: impl Into<Option<Hardware>>) -> Result<RunPlan> {
        let world = self.world.take().map_or_else(World::join, Ok)?;
        world.agree_soon(unwind::catch(|| Prepared::new(self, &world, hardware.into())?.dry_run()))
    }
}

impl<M, O, D: Dataset, C> fmt::Debug for Learner<'_, M, O, D, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Learner").field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// Where a run stands when [`Learner::run`] returns. All of it is saved.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome<M> {
    /// The model, set for inference.
    pub model: M,
    /// The step that its weights are from. It is the last, unless the run has finished and
    /// [kept an earlier one](crate::RunSettings::keep_best).
    pub model_step: u64,
    /// The steps taken, over all restarts.
    pub step: u64,
    /// How many of them made no update.
    pub skipped: u64,
    /// The real tokens in them.
    pub tokens: u64,
    /// False if the run was stopped before its end.
    pub finished: bool,
    /// The latest validation since this start, also where the model is from an earlier step.
    pub validation: Option<ValidationReport>,
}
