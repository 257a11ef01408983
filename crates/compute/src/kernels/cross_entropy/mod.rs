mod cpu;
#[cfg(feature = "gpu")]
mod gpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};
use super::cpu::typed;

/// The most rows in a chunk. Each chunk adds to all of the weight's gradient, so small ones are slow.
const MOST_GPU_ROWS: usize = 4096;

/// The most rows whose logits exist at once.
pub(crate) fn logit_rows(vocabulary: usize, is_on_gpu: bool) -> usize {
    if is_on_gpu { MOST_GPU_ROWS } else { cpu::chunk_rows(vocabulary.max(1)) }
}

/// How much a target counts in [`Kernels::weighted_cross_entropy`].
///
/// A target with the cross-entropy `l` adds `l * (plain + path * p)`. There `p = exp(-l)` is the
/// probability that the model gives the target, which is held constant in the gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TargetWeight {
    plain: f32,
    path: f32,
}

impl TargetWeight {
    /// A weight that does not depend on the model.
    pub const fn new(plain: f32) -> Self {
        Self { plain, path: 0.0 }
    }

    /// Adds `path` times the target's probability to the weight.
    #[must_use]
    pub const fn path(self, path: f32) -> Self {
        Self { path, ..self }
    }
}

/// A row that carries loss.
#[derive(Clone, Copy)]
struct Target {
    row: usize,
    id: usize,
    weight: TargetWeight,
}

impl Kernels {
    /// The cross-entropy of the logits `hidden * weight^T`, summed over the rows with a target: `[1]`.
    ///
    /// `hidden` is `[rows, width]`, `weight` is `[vocabulary, width]`, and `targets` has an entry
    /// for each row. Rows without a target are skipped, and the kernels hold one chunk of logits.
    pub fn cross_entropy(
        &self,
        hidden: Tensor<2>,
        weight: Tensor<2>,
        targets: &[Option<u32>],
    ) -> Result<Tensor<1>> {
        let weights = vec![TargetWeight::new(1.0); targets.len()];
        summed_loss(Call::new(self, "cross_entropy"), hidden, weight, targets, &weights)
    }

    /// Like [`cross_entropy`](Self::cross_entropy), with each row's loss scaled by its entry of
    /// `weights`. The entries of rows without a target are not read.
    pub fn weighted_cross_entropy(
        &self,
        hidden: Tensor<2>,
        weight: Tensor<2>,
        targets: &[Option<u32>],
        weights: &[TargetWeight],
    ) -> Result<Tensor<1>> {
        summed_loss(Call::new(self, "weighted_cross_entropy"), hidden, weight, targets, weights)
    }
}

fn summed_loss(
    mut call: Call<'_>,
    hidden: Tensor<2>,
    weight: Tensor<2>,
    targets: &[Option<u32>],
    weights: &[TargetWeight],
) -> Result<Tensor<1>> {
    let [rows, width] = call.operand("input", &hidden, [ANY, ANY])?;
    let [vocabulary, _] = call.parameter("weight", &weight, [ANY, width])?;
    for (name, count) in [("targets", targets.len()), ("target weights", weights.len())] {
        if count != rows {
            let problem = format!("there are {rows} rows");
            return Err(call.refuse(&format!("the number of {name}"), count, problem));
        }
    }
    call.ids(targets.iter().flatten().copied(), vocabulary)?;
    let targets: Vec<_> = (0..rows)
        .filter_map(|row| Some(Target { row, id: targets[row]? as usize, weight: weights[row] }))
        .collect();
    for &Target { row, weight: TargetWeight { plain, path }, .. } in &targets {
        if let Some(value) = [plain, path].into_iter().find(|value| !value.is_finite()) {
            return Err(call.refuse(
                &format!("the weight of row {row}"),
                value,
                "it must be finite",
            ));
        }
    }
    Ok(call.run(|code| match code {
        Code::Cpu(cpu) => typed!(hidden, cpu::cross_entropy(cpu, hidden, weight, &targets)),
        #[cfg(feature = "gpu")]
        Code::Gpu(gpu) => gpu::cross_entropy(gpu, hidden, weight, targets),
        Code::Reference => reference::cross_entropy(hidden, weight, &targets),
    }))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, assert_close, check_gradients, random};
    use super::*;
    use crate::read_floats;

    #[test]
    fn matches_the_reference() {
        let sizes = AWKWARD
            .into_iter()
            .zip([1, 2, 17, 30, 64, 300, 33])
            .chain([([3 * cpu::chunk_rows(7), 5], 7), ([1500, 3], 8192)]);
        for ([rows, width], vocabulary) in sizes {
            let targets: Vec<_> = (0..rows)
                .map(|row| (row % 5 != 1).then_some((7 * row % vocabulary) as u32))
                .collect();
            check_gradients([[rows, width], [vocabulary, width]], |kernels, [hidden, weight]| {
                Ok(kernels
                    .cross_entropy(kernels.lowered(hidden), weight * 0.3, &targets)?
                    .unsqueeze())
            });
            let weights: Vec<_> = (0..rows)
                .map(|row| TargetWeight::new((row % 4) as f32 / 2.0).path((row % 3) as f32))
                .collect();
            check_gradients([[rows, width], [vocabulary, width]], |kernels, [hidden, weight]| {
                let loss = kernels.weighted_cross_entropy(
                    kernels.lowered(hidden),
                    weight * 0.3,
                    &targets,
                    &weights,
                );
                Ok(loss?.unsqueeze())
            });
        }
    }

    #[test]
    fn the_probability_in_a_weight_has_no_gradient() {
        let loss_and_gradient = |weight| {
            let (hidden, table) = (random([1, 3], 0).autodiff().require_grad(), random([4, 3], 1));
            let loss =
                Kernels::new().weighted_cross_entropy(hidden.clone(), table, &[Some(2)], &[weight]);
            let loss = loss.unwrap();
            let gradient = hidden.grad(&loss.backward()).unwrap();
            [read_floats(loss).unwrap(), read_floats(gradient).unwrap()].concat()
        };
        let plain = loss_and_gradient(TargetWeight::new(1.0));
        let factor = 2.0 + 3.0 * (-plain[0]).exp();
        let expected: Vec<_> = plain.iter().map(|value| value * factor).collect();
        assert_close(&loss_and_gradient(TargetWeight::new(2.0).path(3.0)), &expected, "weighted");
    }

    #[test]
    fn bad_weights_are_named() {
        let error = |weights: &[TargetWeight]| {
            let (hidden, table) = (random([2, 2], 0), random([5, 2], 0));
            let loss =
                Kernels::new().weighted_cross_entropy(hidden, table, &[None, Some(1)], weights);
            loss.unwrap_err().to_string()
        };
        let infinite = TargetWeight::new(f32::INFINITY);
        assert!(error(&[infinite]).contains("target weights is 1, but there are 2 rows"));
        assert!(error(&[infinite; 2]).contains("the weight of row 1 is inf"));
    }

    #[test]
    fn only_large_vocabularies_get_smaller_chunks() {
        assert_eq!([7, 2048, 8192, 151_936].map(cpu::chunk_rows), [4608, 2304, 576, 288]);
    }

    #[test]
    fn no_targets_give_no_loss_and_no_gradient() {
        check_gradients([[3, 4], [5, 4]], |kernels, [hidden, weight]| {
            let loss = kernels.cross_entropy(hidden, weight, &[None; 3])?;
            assert_eq!(read_floats(loss.clone())?, [0.0]);
            Ok(loss.unsqueeze())
        });
    }

    #[test]
    fn a_target_outside_the_vocabulary_is_named() {
        let error = Kernels::new()
            .cross_entropy(random([1, 2], 0), random([5, 2], 0), &[Some(5)])
            .unwrap_err();
        assert_eq!(error.to_string(), "cross_entropy: an id is 5, but the table has 5 rows");
    }
}
