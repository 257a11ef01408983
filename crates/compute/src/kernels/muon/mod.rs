mod cpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};

/// A Newton-Schulz step takes each singular value `s` to `a s + b s^3 + c s^5`.
const COEFFICIENTS: [f64; 3] = [3.4445, -4.775, 2.0315];
const STEPS: usize = 5;
/// The least norm that a direction is divided by.
const EPSILON: f64 = 1e-7;

/// What all matrices share in one Muon update.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct MuonStep {
    pub momentum: f64,
    pub weight_decay: f64,
    /// What each gradient is first multiplied by.
    pub gradient_scale: f64,
}

/// One matrix's part in it.
#[derive(Debug)]
#[expect(missing_docs)]
pub struct MuonUpdate {
    /// The parameter and the running mean of its gradients.
    pub state: [Tensor<2>; 2],
    pub gradient: Tensor<2>,
    pub learning_rate: f64,
}

/// What gives an orthogonal matrix of `shape` a root mean square of 0.2, like an update of AdamW.
fn adamw_scale([rows, columns]: [usize; 2]) -> f64 {
    0.2 * (rows.max(columns) as f64).sqrt()
}

impl Kernels {
    /// Each matrix and its mean gradient, after PyTorch's Muon update with Nesterov momentum and
    /// `match_rms_adamw`.
    #[doc(hidden)]
    pub fn muon(&self, updates: Vec<MuonUpdate>, step: MuonStep) -> Result<Vec<[Tensor<2>; 2]>> {
        if updates.is_empty() {
            return Ok(Vec::new());
        }
        let mut call = Call::new(self, "muon").without_gpu();
        for MuonUpdate { state: [value, mean], gradient, .. } in &updates {
            let shape = call.parameter("gradient", gradient, [ANY, ANY])?;
            call.parameter("parameter", value, shape)?;
            call.parameter("momentum", mean, shape)?;
        }
        Ok(call.run(|code| match code {
            Code::Cpu(cpu) => cpu::muon(cpu, updates, &step),
            _ => updates.into_iter().map(|it| reference::muon(it, &step)).collect(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::DType;

    use super::super::testing::{AWKWARD, check, random};
    use super::*;

    const STEP: MuonStep = MuonStep { momentum: 0.9, weight_decay: 0.2, gradient_scale: 0.7 };

    #[test]
    fn matches_the_reference_over_several_steps() {
        let shapes =
            AWKWARD.into_iter().flat_map(|[rows, columns]| [[rows, columns], [columns, rows]]);
        let values = Vec::from_iter(shapes.map(|shape| random(shape, 0)));
        check("all shapes at once".to_owned(), |kernels| {
            let mut states = Vec::from_iter(values.iter().map(|it| [it.clone(), it.zeros_like()]));
            for seed in 1..=3 {
                let updates = states.into_iter().map(|state| MuonUpdate {
                    gradient: random(state[0].dims(), seed),
                    state,
                    learning_rate: 0.1,
                });
                states = kernels.muon(updates.collect(), STEP)?;
            }
            Ok(states.into_iter().flatten().collect())
        });
    }

    /// What one update makes of a matrix of zeros.
    fn change(kernels: &Kernels, gradient: Tensor<2>) -> Tensor<2> {
        let state = [gradient.zeros_like(), gradient.zeros_like()];
        let update = MuonUpdate { state, gradient, learning_rate: 1.0 };
        let [value, _] = kernels.muon(vec![update], STEP).unwrap().remove(0);
        value.cast(DType::F64)
    }

    fn norm(matrix: Tensor<2>) -> f64 {
        matrix.square().sum().sqrt().into_scalar()
    }

    #[test]
    fn hard_gradients_lose_no_more_accuracy_than_in_the_plain_iteration() {
        let term = |seed| random([48, 1], seed).matmul(random([1, 200], 100 + seed));
        let fading = |rank, ratio: f64| {
            (0..rank).map(|at| term(at) * ratio.powi(at as i32)).reduce(Tensor::add).unwrap()
        };
        let cases = [
            ("rank 1", term(0)),
            ("rank 4", fading(4, 1.0)),
            ("ill-conditioned", fading(48, 0.85)),
            ("singular in f32", fading(48, 0.6)),
            ("one large direction", term(0) + random([48, 200], 1) * 0.01),
            ("below epsilon", fading(4, 1.0) * 1e-10),
            ("zero", term(0).zeros_like()),
        ];
        for (case, wide) in cases {
            for gradient in [wide.clone(), wide.transpose()] {
                let exact = change(&Kernels::new(), gradient.clone().cast(DType::F64));
                let [ours, plain] = [Kernels::new(), Kernels::new().reference()]
                    .map(|kernels| norm(change(&kernels, gradient.clone()) - exact.clone()));
                let limit = (2.0 * plain).max(1e-5 * norm(exact));
                assert!(ours <= limit, "{case}: the error is {ours}, against {plain}");
            }
        }
    }
}
