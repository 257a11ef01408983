//! Runs micro-batches through the model, and sums what they give over all ranks.

use std::time::Instant;

use burn::Tensor;
use burn::module::Module;
use burn::tensor::Device;
use emberloom_compute::kernels::Kernels;
use emberloom_compute::{Objective, RankGroup, Recompute, StepContext};
use emberloom_core::{Error, ErrorKind, Result, unwind};
use emberloom_data::{LoadedStep, MicroBatch};

use super::accumulator::Accumulator;
use super::stopwatch::Stopwatch;
use super::totals::{Means, Totals};
use super::trainee::Trainee;
use crate::{Parameter, Phase, SkipReason, ValidationReport};

/// The weights that stay packed from one micro-batch to the next. A model with more is short of
/// memory first, and packing is a smaller share of its time.
pub(crate) const MOST_PACKED_BYTES: usize = 128 << 20;

/// A step's loss, and its gradient for each trained parameter, summed over all targets.
pub(super) struct StepGradients {
    pub(super) means: Means,
    /// The norm of the mean loss's gradient.
    pub(super) norm: f64,
    pub(super) sums: Vec<Tensor<2>>,
    /// On one of several ranks, the time until its own gradients were done.
    pub(super) busy_seconds: f64,
}

impl StepGradients {
    pub(super) fn reason_to_skip(&self) -> Option<SkipReason> {
        if self.means.weight == 0.0 {
            return Some(SkipReason::NoTargets);
        }
        (!self.means.loss.is_finite() || !self.norm.is_finite()).then_some(SkipReason::NotFinite)
    }
}

impl<M: Module, O: Objective<M>> Trainee<'_, M, O> {
    /// Runs a step's micro-batches forward and backward.
    pub(super) fn gradients(
        &self,
        step: &LoadedStep<O::Batch>,
        recompute: Recompute,
        stopwatch: &mut Stopwatch,
    ) -> Result<StepGradients> {
        let (model, device) = (self.model(), self.device.clone().autodiff());
        let (kernels, began) = (stopwatch.watch(&self.kernels), Instant::now());
        let mut totals = Totals::default();
        let mut sums = Accumulator::new(model, &self.parameters.trained);
        let kept = if step.micro_batches.len() > 1 { MOST_PACKED_BYTES } else { 0 };
        self.each_micro_batch(step, &device, &kernels.keeping_weights(kept), |batch, context| {
            stopwatch.enter(Phase::Forward)?;
            let context = context.recompute(recompute).activation_limit(self.activation_limit);
            let loss = self.objective.loss(model, batch, &context)?;
            totals.add(&loss)?;
            stopwatch.enter(Phase::Backward)?;
            sums.backward(&context, &loss)
        })?;
        stopwatch.enter(Phase::Reduction)?;
        let sums = sums.finish();
        (totals.tokens, totals.has_gradient) = (step.tokens, sums.iter().any(Option::is_some));
        let or_zero = |(sum, parameter): (Option<_>, &Parameter)| {
            sum.unwrap_or_else(|| Tensor::zeros(parameter.matrix_shape(), &self.device))
        };
        let mut sums = Vec::from_iter(sums.into_iter().zip(&self.parameters.trained).map(or_zero));
        let mut busy_seconds = 0.0;
        if self.world.size() > 1 {
            // If the device has failed, it shows here, while the others can still be told.
            let read = totals.read_back();
            busy_seconds = began.elapsed().as_secs_f64();
            self.world.agree_soon(read)?;
            sums = self.world.communicator().sum_tensors(sums)?;
        }
        totals.add_squares(kernels.squared_norms(&sums)?);
        let means = totals.means(&self.world)?;
        if means.weight > 0.0 && !means.has_gradient {
            return Err(Error::new(
                ErrorKind::InvalidSetting,
                "the loss depends on no trained parameter",
            ));
        }
        let norm = means.squared_norm.sqrt() / means.weight;
        Ok(StepGradients { means, norm, sums, busy_seconds })
    }

    pub(super) fn validate(
        &self,
        step: u64,
        batches: impl Iterator<Item = Result<LoadedStep<O::Batch>>>,
    ) -> Result<ValidationReport> {
        let model = self.model().valid();
        let (mut totals, mut samples) = (Totals::default(), 0);
        for loaded in batches {
            let loaded = self.world.agree_soon(loaded)?;
            (totals.tokens, samples) = (totals.tokens + loaded.tokens, loaded.positions.end);
            self.each_micro_batch(&loaded, &self.device, &self.kernels, |batch, context| {
                totals.add(&self.objective.loss(&model, batch, &context)?)
            })?;
        }
        let Means { loss, metrics, tokens, .. } = totals.means(&self.world)?;
        Ok(ValidationReport { step, loss, tokens, samples, metrics })
    }

    /// Runs the micro-batches until one fails. If it has failed on another rank, that is no error
    /// here, but the next exchange among all ranks brings it.
    fn each_micro_batch(
        &self,
        step: &LoadedStep<O::Batch>,
        device: &Device,
        kernels: &Kernels,
        mut run: impl FnMut(&O::Batch, StepContext) -> Result<()>,
    ) -> Result<()> {
        let mut goes_on = Ok(true);
        for micro_batch in &step.micro_batches {
            let group = self.world.group(micro_batch.ranks.clone());
            if !matches!(goes_on, Ok(true)) {
                group.inspect(RankGroup::abandon);
                continue;
            }
            let result = unwind::catch(|| {
                run(&micro_batch.batch, self.context(device, kernels, micro_batch, group.clone())?)
            })
            .map_err(|error| kernels.precision().explain(error));
            goes_on = match group {
                Some(group) => group.close(result),
                None => result.map(|()| true),
            };
        }
        goes_on.map(drop)
    }

    fn context(
        &self,
        device: &Device,
        kernels: &Kernels,
        micro_batch: &MicroBatch<O::Batch>,
        group: Option<RankGroup>,
    ) -> Result<StepContext> {
        check_sharing(&self.objective, group.is_some())?;
        // Burn's generator cannot be saved, so it is keyed by the data, like all other randomness.
        if let Some(seed) = micro_batch.context.seeds("burn").next() {
            let seed = group.as_ref().map_or(seed, |group| seed.at(group.member() as u64));
            device.seed(seed.random().bits());
        }
        Ok(StepContext::new(device, kernels, micro_batch.context.clone()).shared_by(group))
    }
}

/// An objective that knows of no groups would count a shared batch once on each of its ranks.
pub(super) fn check_sharing<M>(objective: &impl Objective<M>, is_shared: bool) -> Result<()> {
    if is_shared && !objective.can_share_samples() {
        let problem = "the objective takes only whole samples (see `Objective::can_share_samples`); use dp_balanced, with a context-parallel size of 1";
        return Err(Error::setting("context parallelism", "on", problem));
    }
    Ok(())
}
