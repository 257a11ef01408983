//! The model under training, with its optimizer.

use std::collections::HashSet;

use burn::Tensor;
use burn::module::Module;
use burn::tensor::Device;
use emberloom_compute::kernels::Kernels;
use emberloom_compute::state::module_tensors;
use emberloom_compute::{ActivationLimit, Objective, Precision};
use emberloom_core::{Error, ErrorKind, Result, Seed};

use super::broadcast::broadcast;
use super::parameters::Parameters;
use super::passes::StepGradients;
use super::shares::Shares;
use super::stopwatch::Stopwatch;
use crate::checkpoint::{Checkpoint, Held, Section, Spread};
use crate::optimizer::{OptimizerState, Update};
use crate::plan::ModelSize;
use crate::{Optimizer, Parameter, Phase, UpdateContext, World};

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
    pub(super) activation_limit: ActivationLimit,
    /// It records no gradients.
    pub(super) device: Device,
}

impl<'a, M: Module, O: Objective<M>> Trainee<'a, M, O> {
    pub(super) fn new(
        model: M,
        objective: O,
        optimizer: Box<dyn Optimizer + 'a>,
        world: World,
        seed: Seed,
        precision: Precision,
    ) -> Result<Self> {
        let no_tensors =
            || Error::new(ErrorKind::InvalidSetting, "the model has no parameter to train");
        let device = model.devices().into_iter().next().ok_or_else(no_tensors)?.without_autodiff();
        // Burn's own layers draw their weights when they are first looked at, which is now.
        device.seed(seed.derive("lazy weights").random().bits());
        let model = model.train();
        let parameters = Parameters::of(&model)?;
        optimizer.check(&parameters.trained)?;
        let (state, kernels) =
            (OptimizerState::default(), Kernels::new().with_precision(precision, &device)?);
        Ok(Self {
            model: Some(model),
            parameters,
            objective,
            optimizer,
            state,
            shares: None,
            world,
            kernels,
            activation_limit: ActivationLimit::default(),
            device,
        })
    }

    pub(super) fn size(&self) -> ModelSize {
        let trained = &self.parameters.trained;
        ModelSize {
            values: self.model().num_params(),
            trained: self.parameters.size(),
            state: trained.iter().map(|parameter| self.optimizer.state_size(parameter)).sum(),
            tensors: trained.len(),
        }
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

    /// Makes the update with the number `update`. After an error, the model is gone.
    pub(super) fn update(
        &mut self,
        gradients: StepGradients,
        max_norm: Option<f64>,
        learning_rate: f64,
        update: u64,
        stopwatch: &mut Stopwatch,
    ) -> Result<()> {
        stopwatch.enter(Phase::Optimizer)?;
        let kernels = &stopwatch.watch(&self.kernels);
        let clipping = max_norm.map_or(1.0, |most| (most / gradients.norm).min(1.0));
        let scale = clipping / gradients.means.weight;
        let (hollow, values) = self.parameters.take(self.model.take().expect(REPLACED));
        let mut step = |pairs: Vec<(&Parameter, [Tensor<2>; 2])>| {
            let states = self.state.of_each(pairs.iter().map(|(parameter, _)| parameter.name()));
            let updates =
                pairs.into_iter().zip(states).map(|((parameter, [value, gradient]), state)| {
                    let context = UpdateContext { parameter, learning_rate, update, kernels };
                    Update { value, gradient, state, context }
                });
            self.optimizer.update_all(updates.collect(), scale)
        };
        let pairs = values.into_iter().zip(gradients.sums).map(<[_; 2]>::from);
        let pairs = self.parameters.trained.iter().zip(pairs).collect();
        let values = match &self.shares {
            None => step(pairs)?,
            Some(shares) => shares.update(pairs, |own| {
                let values = step(own)?;
                // What follows is the exchange of the ranks' new rows.
                stopwatch.enter(Phase::Reduction)?;
                Ok(values)
            })?,
        };
        self.model = Some(self.parameters.put(hollow, values));
        // State that cannot be saved is refused now, and not after hours.
        if self.is_sharded() && update == 1 { self.tensors().map(drop) } else { Ok(()) }
    }

    /// Gives every rank the tensors of rank 0, in case a module has drawn its own at random.
    pub(super) fn take_first_ranks_weights(&mut self) -> Result<()> {
        self.model = Some(broadcast(self.model.take().expect(REPLACED), &self.world)?);
        Ok(())
    }

    /// What this rank has of a checkpoint's tensors.
    pub(super) fn tensors(&self) -> Result<Vec<Held>> {
        let trained: HashSet<_> = self.parameters.trained.iter().map(Parameter::name).collect();
        let mut held = Vec::new();
        // `valid` brings running statistics up to date. They differ by rank, and rank 0's are saved.
        for tensor in module_tensors(&self.model().valid()) {
            let spread = if trained.contains(&*tensor.name) { Spread::Copied } else { Spread::Own };
            if spread == Spread::Copied || self.world.is_first() {
                held.push(Held { section: Section::Model, tensor, spread });
            }
        }
        for (parameter, tensor) in self.state.tensors() {
            let spread = match &self.shares {
                Some(shares) => shares.spread(parameter, tensor.shape[0]),
                None => Ok(Spread::Copied),
            };
            let spread = spread.map_err(|error| error.context(&tensor.name))?;
            held.push(Held { section: Section::Optimizer, tensor, spread });
        }
        Ok(held)
    }

    pub(super) fn restore_model(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.model = Some(checkpoint.weights_into(self.model.take().expect(REPLACED))?);
        Ok(())
    }

    pub(super) fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.restore_model(checkpoint)?;
        let keep = |parameter: &str, rows| match &self.shares {
            Some(shares) => shares.own_rows(parameter, rows),
            None => Ok(Some(0..rows)),
        };
        self.state = OptimizerState::load(&checkpoint.optimizer, &self.device, keep)?;
        Ok(())
    }
}

const REPLACED: &str = "a run ends when replacing its model fails";
