mod cpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};

impl Kernels {
    /// `tensor * factor`, without gradients. Burn's CPU backend would do it on one thread.
    #[doc(hidden)]
    pub fn scale(&self, tensor: Tensor<2>, factor: f64) -> Result<Tensor<2>> {
        let tensor = tensor.without_autodiff();
        let mut call = Call::new(self, "scale");
        call.parameter("input", &tensor, [ANY, ANY])?;
        Ok(call.without_gpu().run(|code| match code {
            Code::Cpu(cpu) => cpu::scale(cpu, tensor, factor as f32),
            _ => reference::scale(tensor, factor),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check, random};

    #[test]
    fn matches_the_reference() {
        for shape in AWKWARD {
            check(format!("{shape:?}"), |kernels| Ok(vec![kernels.scale(random(shape, 0), 0.3)?]));
        }
    }
}
