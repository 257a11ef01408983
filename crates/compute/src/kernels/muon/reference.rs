use burn::Tensor;

use super::{COEFFICIENTS, EPSILON, MuonStep, MuonUpdate, STEPS, adamw_scale};

pub(super) fn muon(
    MuonUpdate { state: [value, mean], gradient, learning_rate }: MuonUpdate,
    step: &MuonStep,
) -> [Tensor<2>; 2] {
    let fresh = gradient * (step.gradient_scale * (1.0 - step.momentum));
    let mean = mean * step.momentum + fresh.clone();
    let direction = orthogonalized(mean.clone() * step.momentum + fresh);
    let rate = learning_rate * adamw_scale(value.dims());
    [value * (1.0 - learning_rate * step.weight_decay) - direction * rate, mean]
}

fn orthogonalized(matrix: Tensor<2>) -> Tensor<2> {
    let ([rows, columns], [a, b, c]) = (matrix.dims(), COEFFICIENTS);
    if rows > columns {
        return orthogonalized(matrix.transpose()).transpose();
    }
    let norm = matrix.clone().square().sum().sqrt().clamp_min(EPSILON);
    (0..STEPS).fold(matrix / norm.unsqueeze(), |x, _| {
        let gram = x.clone().matmul(x.clone().transpose());
        x.clone() * a + (gram.clone() * b + gram.clone().matmul(gram) * c).matmul(x)
    })
}
