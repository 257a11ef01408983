//! Since `(1 + tanh u) / 2` is `sigmoid(2 u)`, GELU is `x sigmoid(A x + B x^3)`: one `exp`.

use burn::Tensor;
use rayon::prelude::*;

use crate::kernels::cpu::{
    Cpu, ELEMENTS_PER_TASK as TASK, Element, Lanes, Vector, attach, detach_as, vectorize,
};

/// `2 sqrt(2 / pi)`.
const A: f32 = 1.595_769_2;
const B: f32 = A * 0.044715;

pub(super) fn gelu<E: Element>(cpu: &Cpu, input: Tensor<2>) -> Tensor<2> {
    let (input, link) = detach_as::<E, 2>(input);
    let isa = cpu.isa;
    let mut output = cpu.alloc::<E, 2>(input.dims());
    output.values_mut().par_chunks_mut(TASK).zip(input.values().par_chunks(TASK)).for_each(
        |(output, input)| {
            vectorize!(isa, |lanes| {
                for at in lanes.starts(input.len()) {
                    value(lanes, lanes.load(&input[at..])).store(&mut output[at..]);
                }
            });
        },
    );

    attach(output, [link], move |mut gradient, _| {
        let tasks = gradient.values_mut().par_chunks_mut(TASK).zip(input.values().par_chunks(TASK));
        tasks.for_each(|(gradient, input)| {
            vectorize!(isa, |lanes| {
                for at in lanes.starts(input.len()) {
                    let [_, slope] = value_and_slope(lanes, lanes.load(&input[at..]));
                    (lanes.load(&gradient[at..]) * slope).store(&mut gradient[at..]);
                }
            });
        });
        [Some(gradient.into())]
    })
}

#[inline(always)]
pub(in crate::kernels) fn value<L: Lanes>(lanes: L, x: Vector<L>) -> Vector<L> {
    x * gate(lanes, x)
}

#[inline(always)]
pub(in crate::kernels) fn value_and_slope<L: Lanes>(lanes: L, x: Vector<L>) -> [Vector<L>; 2] {
    let gate = gate(lanes, x);
    let steepness = (x * x).mul_add(lanes.splat(3.0 * B), lanes.splat(A));
    [x * gate, (x * gate).mul_add((lanes.splat(1.0) - gate) * steepness, gate)]
}

#[inline(always)]
fn gate<L: Lanes>(lanes: L, x: Vector<L>) -> Vector<L> {
    lanes.splat(1.0) / ((x * (x * x).mul_add(lanes.splat(-B), lanes.splat(-A))).exp() + 1.0)
}
