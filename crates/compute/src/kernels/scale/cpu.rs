use burn::Tensor;

use crate::kernels::cpu::{Cpu, detach};

pub(super) fn scale(cpu: &Cpu, tensor: Tensor<2>, factor: f32) -> Tensor<2> {
    let (mut tensor, _) = detach(tensor);
    cpu.scale(&mut tensor, factor);
    tensor.into_tensor()
}
