mod cpu;
#[cfg(feature = "gpu")]
mod gpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};

/// What all parameters share in one AdamW update, under PyTorch's names.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct AdamWStep {
    pub betas: [f64; 2],
    pub epsilon: f64,
    /// The number of this update, from 1.
    pub step: u64,
    /// What each gradient is first multiplied by.
    pub gradient_scale: f64,
}

/// One parameter's part in it.
#[derive(Debug)]
#[expect(missing_docs)]
pub struct AdamWUpdate {
    /// The parameter and its two moments.
    pub state: [Tensor<2>; 3],
    pub gradient: Tensor<2>,
    pub learning_rate: f64,
    pub weight_decay: f64,
}

impl AdamWStep {
    /// What each moment is divided by, to make up for its start at zero.
    fn corrections(&self) -> [f64; 2] {
        self.betas.map(|beta| 1.0 - beta.powf(self.step as f64))
    }
}

impl Kernels {
    /// Each parameter and its two moments, after PyTorch's AdamW update.
    #[doc(hidden)]
    pub fn adamw(&self, updates: Vec<AdamWUpdate>, step: AdamWStep) -> Result<Vec<[Tensor<2>; 3]>> {
        if updates.is_empty() {
            return Ok(Vec::new());
        }
        let mut call = Call::new(self, "adamw");
        for AdamWUpdate { state, gradient, .. } in &updates {
            let shape = call.parameter("gradient", gradient, [ANY, ANY])?;
            for (name, tensor) in
                ["parameter", "first moment", "second moment"].into_iter().zip(state)
            {
                call.parameter(name, tensor, shape)?;
            }
        }
        Ok(call.run(|code| match code {
            Code::Cpu(cpu) => updates.into_iter().map(|it| cpu::adamw(cpu, it, &step)).collect(),
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => gpu::adamw(gpu, updates, step),
            Code::Reference => updates.into_iter().map(|it| reference::adamw(it, &step)).collect(),
        }))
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
                    let update = AdamWUpdate {
                        state,
                        gradient: random(shape, step),
                        learning_rate: 0.1,
                        weight_decay: 0.2,
                    };
                    let step =
                        AdamWStep { betas: [0.9, 0.95], epsilon: 1e-3, step, gradient_scale: 0.7 };
                    state = kernels.adamw(vec![update], step)?.remove(0);
                }
                Ok(state.into_iter().chain([value]).collect())
            });
        }
    }
}
