use burn::Tensor;
use burn::tensor::activation::silu;

pub(super) fn swiglu(gate_up: Tensor<2>) -> Tensor<2> {
    let inner = gate_up.dims()[1] / 2;
    silu(gate_up.clone().narrow(1, 0, inner)) * gate_up.narrow(1, inner, inner)
}
