mod adamw;
mod muon;
mod selection;
mod state;

use burn::Tensor;
use emberloom_compute::kernels::Kernels;
use emberloom_core::{Error, Result, Settings};

pub use self::adamw::{AdamW, ParameterGroup};
pub use self::muon::Muon;
pub(crate) use self::state::OptimizerState;
pub use self::state::ParameterState;

/// A rule that turns a parameter and its gradient into its next value.
///
/// The learner owns the state, and saves it under the parameter's name and the state's kind.
/// Frozen parameters are never updated, and have no state.
pub trait Optimizer {
    /// What the state means, such as `"adamw"`. A run refuses to resume under another name.
    fn name(&self) -> &str;

    /// The next value of one parameter.
    ///
    /// Each parameter comes as a matrix: its first dimension by all the others, or one row for a
    /// vector. `gradient` is that of the step's mean loss, already clipped.
    fn update(
        &self,
        value: Tensor<2>,
        gradient: Tensor<2>,
        state: &mut ParameterState,
        context: &UpdateContext<'_>,
    ) -> Result<Tensor<2>>;

    /// The next value of each parameter, whose gradient is still to be multiplied by `scale`. It lets
    /// a GPU do all in a few launches.
    #[doc(hidden)]
    fn update_all(&self, updates: Vec<Update<'_>>, scale: f64) -> Result<Vec<Tensor<2>>> {
        let next = |Update { value, gradient, state, context }: Update<'_>| {
            let shape = value.dims();
            let next =
                self.update(value, context.kernels.scale(gradient, scale)?, state, &context)?;
            if next.dims() != shape {
                return Err(Error::data(format!(
                    "the optimizer has made {:?} of {shape:?}",
                    next.dims()
                )));
            }
            Ok(next)
        };
        let named = |update: Update<'_>| {
            let name = &update.context.parameter.name;
            next(update).map_err(|error| error.context(format_args!("updating {name}")))
        };
        updates.into_iter().map(named).collect()
    }

    /// Whether a row's update depends on other rows. If not, sharded state is cut by rows, and
    /// [`update`](Self::update) gets some of a parameter's rows. Otherwise each rank takes whole parameters.
    fn needs_whole_matrices(&self) -> bool {
        true
    }

    /// The number of f32 values that it keeps for `parameter`, for the run's plan. The default is AdamW's.
    fn state_size(&self, parameter: &Parameter) -> usize {
        2 * parameter.size()
    }

    /// Checks the optimizer's settings against the trained parameters, before the first step.
    fn check(&self, parameters: &[Parameter]) -> Result<()> {
        let _ = parameters;
        Ok(())
    }

    /// The settings to record. If they differ when a run resumes, that is reported.
    fn settings(&self) -> Settings {
        Settings::new()
    }
}

impl<T: Optimizer + ?Sized> Optimizer for Box<T> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn update(
        &self,
        value: Tensor<2>,
        gradient: Tensor<2>,
        state: &mut ParameterState,
        context: &UpdateContext<'_>,
    ) -> Result<Tensor<2>> {
        (**self).update(value, gradient, state, context)
    }

    fn update_all(&self, updates: Vec<Update<'_>>, scale: f64) -> Result<Vec<Tensor<2>>> {
        (**self).update_all(updates, scale)
    }

    fn needs_whole_matrices(&self) -> bool {
        (**self).needs_whole_matrices()
    }

    fn state_size(&self, parameter: &Parameter) -> usize {
        (**self).state_size(parameter)
    }

    fn check(&self, parameters: &[Parameter]) -> Result<()> {
        (**self).check(parameters)
    }

    fn settings(&self) -> Settings {
        (**self).settings()
    }
}

/// The arguments of one [`Optimizer::update`].
#[doc(hidden)]
#[derive(Debug)]
pub struct Update<'a> {
    pub(crate) value: Tensor<2>,
    pub(crate) gradient: Tensor<2>,
    pub(crate) state: &'a mut ParameterState,
    pub(crate) context: UpdateContext<'a>,
}

impl Update<'_> {
    /// [`Optimizer::update`], for an optimizer that has its own `update_all`.
    fn alone(self, optimizer: &impl Optimizer) -> Result<Tensor<2>> {
        Ok(optimizer.update_all(vec![self], 1.0)?.remove(0))
    }
}

/// One of the model's trained tensors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub(crate) name: String,
    pub(crate) shape: Vec<usize>,
}

impl Parameter {
    /// The path of fields that leads to it, such as `h.0.ln_1.weight`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its shape in the model.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of its values.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn matrix_shape(&self) -> [usize; 2] {
        match self.shape[..] {
            [rows, _, ..] => [rows, self.shape[1..].iter().product()],
            _ => [1, self.shape.iter().product()],
        }
    }
}

/// What an [`Optimizer`] may know about the update at hand.
#[derive(Clone, Copy, Debug)]
pub struct UpdateContext<'a> {
    pub(crate) parameter: &'a Parameter,
    pub(crate) learning_rate: f64,
    pub(crate) update: u64,
    pub(crate) kernels: &'a Kernels,
}

impl UpdateContext<'_> {
    /// The parameter to update.
    pub fn parameter(&self) -> &Parameter {
        self.parameter
    }

    /// The schedule's learning rate for this step.
    pub fn learning_rate(&self) -> f64 {
        self.learning_rate
    }

    /// The number of this update, from 1. Skipped steps do not count.
    pub fn update(&self) -> u64 {
        self.update
    }
}
