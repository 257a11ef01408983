use burn::Tensor;

pub(super) fn squared_norms(tensors: &[Tensor<2>]) -> Tensor<1> {
    Tensor::cat(tensors.iter().map(|tensor| tensor.clone().square().sum()).collect(), 0)
}
