use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code, indices};
use super::cpu::{Cpu, Element, attach, detach_as, typed};

impl Kernels {
    /// Some `rows` of `input`, which must ascend.
    #[doc(hidden)]
    pub fn select_rows(&self, input: Tensor<2>, rows: &[usize]) -> Result<Tensor<2>> {
        let mut call = Call::new(self, "select_rows");
        let [count, _] = call.operand("input", &input, [ANY, ANY])?;
        call.rows(rows, |row| row < count)?;
        Ok(call.without_gpu().run(|code| match code {
            Code::Cpu(cpu) => typed!(input, on_cpu(cpu, input, rows)),
            _ => {
                let rows = indices(rows.iter().copied(), &input.device());
                input.select(0, rows)
            }
        }))
    }
}

fn on_cpu<E: Element>(cpu: &Cpu, input: Tensor<2>, rows: &[usize]) -> Tensor<2> {
    let (input, link) = detach_as::<E, 2>(input);
    let (cpu, rows, shape) = (cpu.clone(), rows.to_vec(), input.dims::<2>());
    attach(cpu.gather(input.matrix(), &rows), [link], move |upstream, _| {
        let mut gradient = cpu.alloc::<E, 2>(shape);
        cpu.scatter(upstream.matrix(), &rows, gradient.matrix_mut());
        [Some(gradient.into())]
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check_gradients};

    #[test]
    fn matches_the_reference() {
        for shape in AWKWARD {
            let rows = Vec::from_iter((0..shape[0]).filter(|row| row % 3 != 1));
            check_gradients([shape], |kernels, [input]| {
                kernels.select_rows(kernels.lowered(input), &rows)
            });
        }
    }
}
