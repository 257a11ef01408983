use burn::tensor::Device;
use emberloom_core::{CollateContext, Seed};

use crate::Precision;
use crate::device::is_cpu;
use crate::kernels::Kernels;

/// What an [`Objective`](crate::Objective) may know about the micro-batch at hand.
#[derive(Clone, Debug)]
pub struct StepContext {
    device: Device,
    kernels: Kernels,
    items: CollateContext,
}

impl StepContext {
    /// The context of `items` on `device`. It is one of training if the device records gradients.
    ///
    /// The learner makes its own. Make one to call an objective yourself.
    pub fn new(device: &Device, kernels: &Kernels, items: CollateContext) -> Self {
        Self { device: device.clone(), kernels: kernels.clone(), items }
    }

    /// The device for the batch's tensors.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The fused operations.
    pub fn kernels(&self) -> &Kernels {
        &self.kernels
    }

    /// The type in which products are computed. Never [`Precision::Auto`].
    pub fn precision(&self) -> Precision {
        Precision::F32
    }

    /// What to round a batch's number of rows up to a multiple of. It is 1 on the CPU.
    ///
    /// A GPU compiles and tunes its kernels again for each new kind of shape.
    pub fn row_multiple(&self) -> usize {
        if is_cpu(&self.device) { 1 } else { 128 }
    }

    /// True in training, and false in validation.
    pub fn is_training(&self) -> bool {
        self.device.is_autodiff()
    }

    /// A seed for each item of the batch, which does not depend on how the step was divided.
    pub fn seeds(&self, purpose: &str) -> impl ExactSizeIterator<Item = Seed> + '_ {
        self.items.seeds(purpose)
    }
}
