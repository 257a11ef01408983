use burn::Tensor;

pub(super) fn layer_norm(
    input: Tensor<2>,
    weight: Tensor<1>,
    bias: Tensor<1>,
    epsilon: f64,
) -> Tensor<2> {
    let centered = input.clone() - input.mean_dim(1);
    let variance = centered.clone().square().mean_dim(1);
    centered / (variance + epsilon).sqrt() * weight.unsqueeze() + bias.unsqueeze()
}
