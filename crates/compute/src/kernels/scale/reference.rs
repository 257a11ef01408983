use burn::Tensor;

pub(super) fn scale(tensor: Tensor<2>, factor: f64) -> Tensor<2> {
    tensor * factor
}
