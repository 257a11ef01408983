use burn::Tensor;

pub(super) fn rms_norm(input: Tensor<2>, weight: Tensor<1>, epsilon: f64) -> Tensor<2> {
    let mean_square = input.clone().square().mean_dim(1);
    input / (mean_square + epsilon).sqrt() * weight.unsqueeze()
}
