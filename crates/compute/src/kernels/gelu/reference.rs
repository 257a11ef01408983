use burn::Tensor;

pub(super) fn gelu(input: Tensor<2>) -> Tensor<2> {
    let cube = input.clone().square() * input.clone();
    let angle = (input.clone() + cube * 0.044715) * std::f64::consts::FRAC_2_PI.sqrt();
    input * (angle.tanh() + 1.0) * 0.5
}
