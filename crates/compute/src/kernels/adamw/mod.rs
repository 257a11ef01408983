mod cpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call};

/// The numbers of one AdamW update, under PyTorch's names.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct AdamWStep {
    pub learning_rate: f64,
    pub betas: [f64; 2],
    pub epsilon: f64,
    pub weight_decay: f64,
    /// The number of this update, from 1.
    pub step: u64,
}

impl AdamWStep {
    /// What each moment is divided by, to make up for its start at zero.
    fn corrections(&self) -> [f64; 2] {
        self.betas.map(|beta| 1.0 - beta.powf(self.step as f64))
    }
}

impl Kernels {
    /// Takes a parameter and its two moments, and returns them after PyTorch's AdamW update.
    #[doc(hidden)]
    pub fn adamw(
        &self,
        state: [Tensor<2>; 3],
        gradient: Tensor<2>,
        step: &AdamWStep,
    ) -> Result<[Tensor<2>; 3]> {
        let mut call = Call::new(self, "adamw");
        let shape = call.operand("gradient", &gradient, [ANY, ANY])?;
        for (name, tensor) in ["parameter", "first moment", "second moment"].into_iter().zip(&state)
        {
            call.operand(name, tensor, shape)?;
        }
        Ok(match call.choose() {
            Some(cpu) => cpu::adamw(cpu, state, gradient, step),
            None => reference::adamw(state, gradient, step),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check, random};
    use super::*;

    #[test]
    fn matches_the_reference_over_several_steps() {
        for shape in AWKWARD {
            check(format!("{shape:?}"), |kernels| {
                let value = random(shape, 0);
                let mut state = [value.clone(), value.zeros_like(), value.zeros_like()];
                for step in 1..=3 {
                    let numbers = AdamWStep {
                        learning_rate: 0.1,
                        betas: [0.9, 0.95],
                        epsilon: 1e-3,
                        weight_decay: 0.2,
                        step,
                    };
                    state = kernels.adamw(state, random(shape, step), &numbers)?;
                }
                Ok(state.into_iter().chain([value]).collect())
            });
        }
    }
}
