//! The model under training, and the mathematics of a step.

use burn::Tensor;
use burn::module::Module;
use burn::tensor::Device;
use emberloom_compute::kernels::Kernels;
use emberloom_compute::state::{NamedTensor, load_module, module_tensors};
use emberloom_compute::{Objective, Recompute, StepContext};
use emberloom_core::{Error, ErrorKind, Result, Seed};
use emberloom_data::{LoadedStep, MicroBatch};

use super::broadcast::broadcast;
use super::parameters::{GradientSums, Parameters};
use super::shares::Shares;
use super::totals::{Means, Totals};
use crate::checkpoint::Checkpoint;
use crate::optimizer::OptimizerState;
use crate::{Optimizer, Parameter, SkipReason, UpdateContext, ValidationReport, World};

pub(super) struct Trainee<'a, M, O> {
    /// It is taken out only to be replaced.
    model: Option<M>,
    pub(super) parameters: Parameters,
    pub(super) objective: O,
    pub(super) optimizer: Box<dyn Optimizer + 'a>,
    state: OptimizerState,
    /// If the state is sharded.
    shares: Option<Shares>,
    pub(super) world: World,
    pub(super) kernels: Kernels,
    /// It records no gradients.
    pub(super) device: Device,
}

/// A step's loss, and its gradient for each trained parameter, summed over all targets.
pub(super) struct StepGradients {
    pub(super) means: Means,
    /// The norm of the mean loss's gradient.
    pub(super) norm: f64,
    sums: Vec<Tensor<2>>,
}

impl StepGradients {
    pub(super) fn reason_to_skip(&self) -> Option<SkipReason> {
        if self.means.weight == 0.0 {
            return Some(SkipReason::NoTargets);
        }
        (!self.means.loss.is_finite() || !self.norm.is_finite()).then_some(SkipReason::NotFinite)
    }
}

impl<'a, M: Module, O: Objective<M>> Trainee<'a, M, O> {
    pub(super) fn new(
        model: M,
        objective: O,
        optimizer: Box<dyn Optimizer + 'a>,
        world: World,
        seed: Seed,
    ) -> Result<Self> {
        let no_tensors =
            || Error::new(ErrorKind::InvalidSetting, "the model has no parameter to train");
        let device = model.devices().into_iter().next().ok_or_else(no_tensors)?.without_autodiff();
        // Burn's own layers draw their weights when they are first looked at, which is now.
        device.seed(seed.derive("lazy weights").random().bits());
        let model = model.train();
        let parameters = Parameters::of(&model)?;
        optimizer.check(&parameters.trained)?;
        let (state, kernels) = (OptimizerState::default(), Kernels::new());
        Ok(Self {
            model: Some(model),
            parameters,
            objective,
            optimizer,
            state,
            shares: None,
            world,
            kernels,
            device,
        })
    }

    /// Call it before there is any state.
    pub(super) fn shard_state(&mut self) {
        let may_cut = !self.optimizer.needs_whole_matrices();
        self.shares = Some(Shares::new(&self.parameters.trained, may_cut, &self.world));
    }

    pub(super) fn is_sharded(&self) -> bool {
        self.shares.is_some()
    }

    pub(super) fn model(&self) -> &M {
        self.model.as_ref().expect(REPLACED)
    }

    /// Runs a step's micro-batches forward and backward.
    pub(super) fn gradients(
        &self,
        step: &LoadedStep<O::Batch>,
        recompute: Recompute,
    ) -> Result<StepGradients> {
        let (model, device) = (self.model(), self.device.clone().autodiff());
        let mut totals = Totals::default();
        let mut sums: GradientSums = vec![None; self.parameters.trained.len()];
        for micro_batch in &step.micro_batches {
            let context = self.context(&device, micro_batch).recompute(recompute);
            let loss = self.objective.loss(model, &micro_batch.batch, &context)?;
            totals.add(&loss)?;
            context.backward(&loss, |pass| self.parameters.accumulate(model, pass, &mut sums))?;
        }
        (totals.tokens, totals.has_gradient) = (step.tokens, sums.iter().any(Option::is_some));
        let means = totals.means(&self.world)?;
        if means.weight > 0.0 && !means.has_gradient {
            return Err(Error::new(
                ErrorKind::InvalidSetting,
                "the loss depends on no trained parameter",
            ));
        }

        let or_zero = |(sum, parameter): (Option<_>, &Parameter)| {
            sum.unwrap_or_else(|| Tensor::zeros(parameter.matrix_shape(), &self.device))
        };
        let sums = sums.into_iter().zip(&self.parameters.trained).map(or_zero).collect();
        let sums = self.world.communicator().sum_tensors(sums)?;
        let norm = self.kernels.squared_norm(&sums)?.sqrt() / means.weight;
        // Its rounding depends on the processor, and no rank may clip or skip alone.
        let norm = f64::from_bits(self.world.exchange(norm.to_bits())?[0]);
        Ok(StepGradients { means, norm, sums })
    }

    /// Makes the update with the number `update`. After an error, the model is gone.
    pub(super) fn update(
        &mut self,
        gradients: StepGradients,
        max_norm: Option<f64>,
        learning_rate: f64,
        update: u64,
    ) -> Result<()> {
        let clipping = max_norm.map_or(1.0, |most| (most / gradients.norm).min(1.0));
        let scale = clipping / gradients.means.weight;
        let (model, mut sums) = (self.model.take().expect(REPLACED), gradients.sums.into_iter());
        let mut next_sum = || sums.next().expect("each parameter has a gradient");
        let mut step = |parameter: &Parameter, value, sum| {
            let context =
                UpdateContext { parameter, learning_rate, update, kernels: &self.kernels };
            let gradient = self.kernels.scale(sum, scale)?;
            self.optimizer.update(value, gradient, self.state.of(&parameter.name), &context)
        };
        let model = match &self.shares {
            None => self
                .parameters
                .replace(model, |parameter, value| step(parameter, value, next_sum()))?,
            Some(shares) => shares.update(&self.parameters, model, next_sum, step)?,
        };
        self.model = Some(model);
        Ok(())
    }

    pub(super) fn validate(
        &self,
        step: u64,
        batches: impl Iterator<Item = Result<LoadedStep<O::Batch>>>,
    ) -> Result<ValidationReport> {
        let model = self.model().valid();
        let (mut totals, mut samples) = (Totals::default(), 0);
        for loaded in batches {
            let loaded = loaded?;
            (totals.tokens, samples) = (totals.tokens + loaded.tokens, loaded.positions.end);
            for micro_batch in &loaded.micro_batches {
                let context = self.context(&self.device, micro_batch);
                totals.add(&self.objective.loss(&model, &micro_batch.batch, &context)?)?;
            }
        }
        let Means { loss, metrics, tokens, .. } = totals.means(&self.world)?;
        Ok(ValidationReport { step, loss, tokens, samples, metrics })
    }

    fn context(&self, device: &Device, micro_batch: &MicroBatch<O::Batch>) -> StepContext {
        // Burn's generator cannot be saved, so it is keyed by the data, like all other randomness.
        if let Some(seed) = micro_batch.context.seeds("burn").next() {
            device.seed(seed.random().bits());
        }
        StepContext::new(device, &self.kernels, micro_batch.context.clone())
    }

    /// Gives every rank the tensors of rank 0, in case a module has drawn its own at random.
    pub(super) fn take_first_ranks_weights(&mut self) -> Result<()> {
        self.model = Some(broadcast(self.model.take().expect(REPLACED), &self.world)?);
        Ok(())
    }

    pub(super) fn model_tensors(&self) -> Vec<NamedTensor> {
        // `valid` brings running statistics up to date.
        module_tensors(&self.model().valid())
    }

    /// If the state is sharded, all ranks must call it, and only rank 0 gets the tensors.
    pub(super) fn optimizer_tensors(&self) -> Result<Vec<NamedTensor>> {
        match &self.shares {
            Some(shares) => shares.gather(&self.state, &self.device),
            None => Ok(self.state.tensors()),
        }
    }

    pub(super) fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let known = module_tensors(self.model());
        if let Some(extra) = checkpoint
            .model
            .names()
            .iter()
            .find(|name| !known.iter().any(|tensor| tensor.name == **name))
        {
            return Err(Error::new(
                ErrorKind::Incompatible,
                format!("it holds {extra}, which the model lacks"),
            ));
        }
        drop(known);
        self.model = Some(load_module(self.model.take().expect(REPLACED), |name| {
            checkpoint.model.get(name)
        })?);
        self.state = OptimizerState::load(&checkpoint.optimizer, &self.device, |name, whole| {
            match &self.shares {
                Some(shares) => shares.cut(name, whole),
                None => Some(whole),
            }
        })?;
        Ok(())
    }
}

const REPLACED: &str = "a run ends when replacing its model fails";
