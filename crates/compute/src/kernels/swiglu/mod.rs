pub(super) mod cpu;
#[cfg(feature = "gpu")]
pub(super) mod gpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};
use super::cpu::typed;

impl Kernels {
    /// `silu(gate) * up`: `[rows, inner]`.
    ///
    /// `gate_up` is `[rows, 2 * inner]`: each row's gate, then the values that it scales.
    pub fn swiglu(&self, gate_up: Tensor<2>) -> Result<Tensor<2>> {
        let mut call = Call::new(self, "swiglu");
        let [_, columns] = call.operand("input", &gate_up, [ANY, ANY])?;
        if !columns.is_multiple_of(2) {
            return Err(call.refuse("the width of the input", columns, "it must be even"));
        }
        Ok(call.run(|code| match code {
            Code::Cpu(cpu) => typed!(gate_up, cpu::swiglu(cpu, gate_up)),
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => gpu::swiglu(gpu, gate_up),
            Code::Reference => reference::swiglu(gate_up),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check_gradients, random};
    use super::*;

    #[test]
    fn matches_the_reference_near_zero_and_far_out() {
        for [rows, inner] in AWKWARD {
            for scale in [1.0, 30.0] {
                check_gradients([[rows, 2 * inner]], |kernels, [input]| {
                    kernels.swiglu(kernels.lowered(input * scale))
                });
            }
        }
    }

    #[test]
    fn an_odd_width_is_named() {
        let error = Kernels::new().swiglu(random([2, 3], 0)).unwrap_err();
        assert_eq!(error.to_string(), "swiglu: the width of the input is 3, but it must be even");
    }
}
