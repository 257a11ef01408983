use burn::Tensor;
use burn::tensor::activation::log_softmax;

use crate::kernels::call::indices;

pub(super) fn cross_entropy(
    hidden: Tensor<2>,
    weight: Tensor<2>,
    targets: &[Option<u32>],
) -> Tensor<1> {
    let device = hidden.device();
    let column = |value: fn(&Option<u32>) -> usize| {
        indices(targets.iter().map(value), &device).unsqueeze_dim(1)
    };
    let ids = column(|target| target.unwrap_or(0) as usize);
    let is_untrained = column(|target| target.is_some().into()).equal_elem(0);
    let log_probabilities = log_softmax(hidden.matmul(weight.transpose()), 1);
    -log_probabilities.gather(1, ids).mask_fill(is_untrained, 0.0).sum()
}
