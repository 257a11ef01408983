//! The checks and choices that need no folder, which a run and a dry run share.

use burn::module::Module;
use emberloom_compute::{Hardware, Objective, Precision};
use emberloom_core::{Collator, Dataset, Error, Result, Settings};
use emberloom_data::{Budget, LengthSummary, Loader, LoaderDescription};

use super::horizon::Horizon;
use super::passes::check_sharing;
use super::trainee::Trainee;
use super::{Learner, ValidationLoader};
use crate::callback::Callbacks;
use crate::checkpoint::Counters;
use crate::plan::Planner;
use crate::{Event, RunPlan, RunSettings, World};

/// A learner whose settings are resolved and found valid.
pub(super) struct Prepared<'a, M, O, D: Dataset, C> {
    pub(super) trainee: Trainee<'a, M, O>,
    pub(super) loader: Loader<D, C>,
    pub(super) data: LoaderDescription,
    pub(super) validation: Option<ValidationLoader<D, C>>,
    pub(super) settings: RunSettings,
    pub(super) planner: Planner,
    pub(super) callbacks: Callbacks<'a>,
    pub(super) notes: Settings,
    pub(super) fixed: Option<Settings>,
}

impl<'a, M, O, D, C> Prepared<'a, M, O, D, C>
where
    M: Module,
    O: Objective<M>,
    D: Dataset,
    C: Collator<D::Item, Batch = O::Batch>,
{
    /// With `other` hardware, it is fit only for a dry run.
    pub(super) fn new(
        learner: Learner<'a, M, O, D, C>,
        world: &World,
        other: Option<Hardware>,
    ) -> Result<Self> {
        let Learner { model, objective, loader, validation, settings, optimizer, .. } = learner;
        let Learner { mut callbacks, notes, fixed, .. } = learner;
        callbacks.takes_no_notices = !world.is_first();
        settings.check()?;
        if let (Some(name), None) = (settings.follower_of_validation(), &validation) {
            return Err(Error::setting(name, "set", "the learner has no validation set"));
        }
        let (rank, ranks) =
            other.as_ref().map_or((world.rank(), world.size()), |it| (0, it.count()));
        let mut loader = loader.rank(rank, ranks);
        let max_length = objective.max_length(&model);
        loader.check()?;
        let lengths = LengthSummary::of(loader.dataset(), max_length)?;
        check_sharing(&objective, loader.shares_samples())?;

        let mut data = loader.describe();
        let own_precision = if other.is_some() { Precision::F32 } else { settings.precision };
        let mut trainee =
            Trainee::new(model, objective, optimizer, world.clone(), data.seed, own_precision)?;
        let precision = match (&other, settings.precision) {
            // Padded batches take Burn's own operations, which stay in f32.
            _ if data.is_padded => Precision::F32,
            (Some(other), Precision::Auto) if other.is_gpu() => Precision::Bf16,
            (Some(_), Precision::Auto) => Precision::F32,
            (Some(_), precision) => precision,
            (None, _) => trainee.kernels.precision(),
        };
        let (size, end) = (trainee.size(), Horizon::end(settings.length, &data)?);
        let footprint = trainee.objective.footprint(trainee.model());
        let resolved = settings.clone().precision(precision);
        let planner = |hardware| Planner::new(size, footprint, lengths, hardware, resolved, end);
        let planner = match other {
            Some(hardware) => planner(hardware),
            None => planner(Hardware::of(&trainee.device)).among(world)?,
        };
        trainee.activation_limit = planner.activation_limit;

        if settings.auto_micro_batch {
            let chosen = planner.choose_micro_batch(&loader, data.micro_batch)?;
            loader = loader.micro_batch(chosen);
            data = loader.describe();
        }
        let validation = validation
            .map(|loader| {
                fitted(loader.rank(rank, ranks).micro_batch(data.micro_batch), max_length)
            })
            .transpose()
            .map_err(|error| error.context("the validation set"))?;
        Ok(Self { trainee, loader, data, validation, settings, planner, callbacks, notes, fixed })
    }

    pub(super) fn dry_run(mut self) -> Result<RunPlan> {
        let Self { loader, data, settings, planner, callbacks, .. } = &mut self;
        let horizon = Horizon::new(settings.length, loader, data, &Counters::default())?;
        let plan = planner.plan(loader, data, horizon.steps)?;
        callbacks.announce(Event::Planned { plan: &plan })?;
        planner.check_fits(loader, data.micro_batch).map(|()| plan)
    }
}

/// Checks a validation loader. Its micro-batch grows to its longest sample if it must: no activations
/// are kept for that, so it fits.
fn fitted<D: Dataset, C: Collator<D::Item>>(
    loader: Loader<D, C>,
    max_length: Option<usize>,
) -> Result<Loader<D, C>> {
    let loader = match LengthSummary::of(loader.dataset(), max_length)? {
        Some(lengths) if !loader.dataset().is_empty() && !loader.can_place(&lengths) => {
            loader.micro_batch(Budget::Tokens(lengths.longest))
        }
        _ => loader,
    };
    loader.check().map(|()| loader)
}
