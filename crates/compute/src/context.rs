use burn::Tensor;
use burn::module::Module;
use burn::tensor::{Device, Gradients};
use emberloom_core::{CollateContext, Result, Seed};

use crate::device::is_cpu;
use crate::kernels::Kernels;
use crate::recompute::Tape;
use crate::{ActivationLimit, LossSum, Precision, RankGroup, Recompute};

/// What an [`Objective`](crate::Objective) may know about the micro-batch at hand.
#[derive(Clone, Debug)]
pub struct StepContext {
    device: Device,
    kernels: Kernels,
    items: CollateContext,
    recompute: Recompute,
    activation_limit: ActivationLimit,
    group: Option<RankGroup>,
    tape: Tape,
}

impl StepContext {
    /// The context of `items` on `device`. It is one of training if the device records gradients.
    ///
    /// The learner makes its own. Make one to call an objective yourself, and then get the gradients
    /// from [`backward`](Self::backward).
    pub fn new(device: &Device, kernels: &Kernels, items: CollateContext) -> Self {
        let (recompute, tape) = (Recompute::default(), Tape::default());
        Self {
            device: device.clone(),
            kernels: kernels.clone(),
            items,
            recompute,
            activation_limit: ActivationLimit::default(),
            group: None,
            tape,
        }
    }

    /// Sets what [`recomputes`](Self::recomputes) answers. The default is [`Recompute::Auto`].
    #[must_use]
    pub fn recompute(self, recompute: Recompute) -> Self {
        Self { recompute, ..self }
    }

    /// Sets where [`Recompute::Auto`] begins to recompute.
    #[doc(hidden)]
    #[must_use]
    pub fn activation_limit(self, activation_limit: ActivationLimit) -> Self {
        Self { activation_limit, ..self }
    }

    /// Sets the ranks that share the batch.
    #[doc(hidden)]
    #[must_use]
    pub fn shared_by(self, group: Option<RankGroup>) -> Self {
        Self { group, ..self }
    }

    /// The ranks that share the batch, if this one does not have it alone. That happens only to an
    /// objective that [allows it](crate::Objective::can_share_samples).
    pub fn group(&self) -> Option<&RankGroup> {
        self.group.as_ref()
    }

    /// The device for the batch's tensors.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The fused operations.
    pub fn kernels(&self) -> &Kernels {
        &self.kernels
    }

    /// The type that [`Kernels::lowered`] gives. Never [`Precision::Auto`].
    pub fn precision(&self) -> Precision {
        self.kernels.precision()
    }

    /// What to round a batch's number of rows up to a multiple of. It is 1 for one rank on the CPU.
    ///
    /// A GPU compiles and tunes its kernels again for each new kind of shape, and the ranks of a
    /// [`group`](Self::group) take equally many rows.
    pub fn row_multiple(&self) -> usize {
        let on_one_rank = if is_cpu(&self.device) { 1 } else { 128 };
        on_one_rank * self.group().map_or(1, RankGroup::size)
    }

    /// True in training, and false in validation.
    pub fn is_training(&self) -> bool {
        self.device.is_autodiff()
    }

    /// A seed for each item of the batch, which does not depend on how the step was divided.
    pub fn seeds(&self, purpose: &str) -> impl ExactSizeIterator<Item = Seed> + '_ {
        self.items.seeds(purpose)
    }

    /// Whether a model should pass its blocks through [`recomputed`](Self::recomputed), if it would
    /// otherwise keep `activation_bytes` for the backward pass. It is false in validation.
    pub fn recomputes(&self, activation_bytes: usize) -> bool {
        self.is_training() && self.activation_limit.recomputes(self.recompute, activation_bytes)
    }

    /// `forward(module, input)`, of which only the input and the output are kept.
    /// [`backward`](Self::backward) runs it again; Burn's own `backward` would stop at the output.
    /// With an input on a device that records no gradients, it is a plain call.
    ///
    /// - `forward` must give the same values each time. It first sees `module.valid()` and an input
    ///   that records no gradients, so key any randomness by [`seeds`](Self::seeds).
    /// - A module with a training flag that is on, as in Burn's dropout and batch norm, is run once
    ///   and keeps its activations, with a warning.
    /// - No operation behind `input` may also reach the loss around this segment, so put a residual
    ///   connection inside `forward`. Parameters and the outputs of segments may be used anywhere.
    pub fn recomputed<M: Module + 'static>(
        &self,
        module: &M,
        input: Tensor<2>,
        forward: impl Fn(&M, Tensor<2>) -> Result<Tensor<2>> + Send + 'static,
    ) -> Result<Tensor<2>> {
        self.tape.record(module, input, forward)
    }

    /// Runs the backward pass of `loss`, and then those of the [`recomputed`](Self::recomputed)
    /// segments of this context and its clones, from the last to the first.
    ///
    /// `sink` gets the gradients of each pass. A parameter's gradient is the sum over all of them.
    /// It is never called if the loss depends on no tensor that requires a gradient.
    pub fn backward(&self, loss: &LossSum, sink: impl FnMut(Gradients)) -> Result<()> {
        self.tape.backward(loss.sum(), sink)
    }
}
