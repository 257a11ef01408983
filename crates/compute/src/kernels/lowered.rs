use burn::Tensor;
use burn::tensor::{DType, bf16};

use super::Kernels;
use super::cpu::{attach, detach};
use crate::device::is_cpu;

impl Kernels {
    /// `activations` in the type of [`precision`](Self::precision).
    ///
    /// A model calls it once, on its embeddings, and all operations after that follow. One that does
    /// not stays in f32.
    pub fn lowered(&self, activations: Tensor<2>) -> Tensor<2> {
        let Some(dtype) = self.precision.lower_type() else { return activations };
        let suits_cpu = (activations.dtype(), dtype) == (DType::F32, DType::BF16)
            && is_cpu(&activations.device());
        // Burn's cast gives the same values, but on one thread.
        let Some(cpu) = self.cpu.clone().filter(|_| suits_cpu) else {
            return activations.cast(dtype);
        };
        let (activations, link) = detach(activations);
        attach(cpu.converted::<bf16>(&activations), [link], move |gradient, _| {
            [Some(cpu.converted::<f32>(&gradient).into())]
        })
    }
}
