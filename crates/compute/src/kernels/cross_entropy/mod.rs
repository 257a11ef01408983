mod cpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call};

impl Kernels {
    /// The cross-entropy of the logits `hidden * weight^T`, summed over the rows with a target: `[1]`.
    ///
    /// `hidden` is `[rows, width]`, `weight` is `[vocabulary, width]`, and `targets` has an entry
    /// for each row. The CPU kernel skips rows without a target, and holds one chunk of logits.
    pub fn cross_entropy(
        &self,
        hidden: Tensor<2>,
        weight: Tensor<2>,
        targets: &[Option<u32>],
    ) -> Result<Tensor<1>> {
        let mut call = Call::new(self, "cross_entropy");
        let [rows, width] = call.operand("input", &hidden, [ANY, ANY])?;
        let [vocabulary, _] = call.operand("weight", &weight, [ANY, width])?;
        if targets.len() != rows {
            return Err(call.refuse(
                "the number of targets",
                targets.len(),
                format!("there are {rows} rows"),
            ));
        }
        call.ids(targets.iter().flatten().copied(), vocabulary)?;
        Ok(match call.choose() {
            Some(cpu) => cpu::cross_entropy(cpu, hidden, weight, targets),
            None => reference::cross_entropy(hidden, weight, targets),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check_gradients, random};
    use super::*;

    #[test]
    fn matches_the_reference() {
        let sizes = AWKWARD
            .into_iter()
            .zip([1, 2, 17, 30, 64, 300, 33])
            .chain([([3 * cpu::CHUNK_ROWS, 5], 7)]);
        for ([rows, width], vocabulary) in sizes {
            let targets: Vec<_> = (0..rows)
                .map(|row| (row % 5 != 1).then_some((7 * row % vocabulary) as u32))
                .collect();
            check_gradients([[rows, width], [vocabulary, width]], |kernels, [hidden, weight]| {
                Ok(kernels.cross_entropy(hidden, weight * 0.3, &targets)?.unsqueeze())
            });
        }
    }

    #[test]
    fn no_targets_give_no_loss_and_no_gradient() {
        check_gradients([[3, 4], [5, 4]], |kernels, [hidden, weight]| {
            let loss = kernels.cross_entropy(hidden, weight, &[None; 3])?;
            assert_eq!(crate::read_floats(loss.clone())?, [0.0]);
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
