use burn::Tensor;

use super::AdamWStep;

pub(super) fn adamw(
    [value, mean, square]: [Tensor<2>; 3],
    gradient: Tensor<2>,
    step: &AdamWStep,
) -> [Tensor<2>; 3] {
    let ([beta1, beta2], [correction1, correction2]) = (step.betas, step.corrections());
    let mean = mean * beta1 + gradient.clone() * (1.0 - beta1);
    let square = square * beta2 + gradient.square() * (1.0 - beta2);
    let direction =
        (mean.clone() / correction1) / ((square.clone() / correction2).sqrt() + step.epsilon);
    let value =
        value * (1.0 - step.learning_rate * step.weight_decay) - direction * step.learning_rate;
    [value, mean, square]
}
