//! Since `(1 + tanh u) / 2` is `sigmoid(2 u)`, GELU is `x sigmoid(A x + B x^3)`: one `exp`.

use burn::Tensor;
use rayon::prelude::*;

use crate::kernels::cpu::{
    Cpu, ELEMENTS_PER_TASK as TASK, Lanes, Vector, attach, detach, vectorize,
};

/// `2 sqrt(2 / pi)`.
const A: f32 = 1.595_769_2;
const B: f32 = A * 0.044715;

pub(super) fn gelu(cpu: &Cpu, input: Tensor<2>) -> Tensor<2> {
    let (input, link) = detach(input);
    let isa = cpu.isa;
    let mut output = cpu.alloc::<2>(input.dims());
    output.values_mut().par_chunks_mut(TASK).zip(input.values().par_chunks(TASK)).for_each(
        |(output, input)| {
            vectorize!(isa, |lanes| {
                for at in lanes.starts(input.len()) {
                    let x = lanes.load(&input[at..]);
                    (x * gate(lanes, x)).store(&mut output[at..]);
                }
            });
        },
    );

    attach(output, [link], move |mut gradient, _| {
        let tasks = gradient.values_mut().par_chunks_mut(TASK).zip(input.values().par_chunks(TASK));
        tasks.for_each(|(gradient, input)| {
            vectorize!(isa, |lanes| {
                for at in lanes.starts(input.len()) {
                    let x = lanes.load(&input[at..]);
                    let gate = gate(lanes, x);
                    let gate_slope = gate * (lanes.splat(1.0) - gate) * (x * x * (3.0 * B) + A);
                    (lanes.load(&gradient[at..]) * x.mul_add(gate_slope, gate))
                        .store(&mut gradient[at..]);
                }
            });
        });
        [Some(gradient)]
    })
}

#[inline(always)]
fn gate<L: Lanes>(lanes: L, x: Vector<L>) -> Vector<L> {
    lanes.splat(1.0) / ((x * (x * x * -B - A)).exp() + 1.0)
}
