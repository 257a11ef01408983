use burn::Tensor;

pub(super) fn linear(
    input: Tensor<2>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
    residual: Option<Tensor<2>>,
) -> Tensor<2> {
    let terms = [bias.map(Tensor::unsqueeze), residual];
    terms.into_iter().flatten().fold(input.matmul(weight), Tensor::add)
}
