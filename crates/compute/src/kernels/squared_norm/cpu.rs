use burn::Tensor;
use rayon::prelude::*;

use crate::kernels::cpu::{Cpu, ELEMENTS_PER_TASK, Lanes, detach, vectorize};

/// The squared norm of each piece of each tensor.
pub(super) fn squared_norms(cpu: &Cpu, tensors: &[Tensor<2>]) -> Vec<f32> {
    let tensors: Vec<_> = tensors.iter().map(|tensor| detach(tensor.clone()).0).collect();
    let pieces: Vec<_> =
        tensors.iter().flat_map(|tensor| tensor.values().chunks(ELEMENTS_PER_TASK)).collect();
    pieces.par_iter().map(|piece| vectorize!(cpu.isa, |lanes| lanes.dot(piece, piece))).collect()
}
