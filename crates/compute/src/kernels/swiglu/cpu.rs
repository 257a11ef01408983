use burn::Tensor;
use rayon::prelude::*;

use crate::kernels::cpu::{
    Cpu, ELEMENTS_PER_TASK, Element, Lanes, Vector, attach, detach_as, vectorize,
};

pub(super) fn swiglu<E: Element>(cpu: &Cpu, gate_up: Tensor<2>) -> Tensor<2> {
    let (mut input, link) = detach_as::<E, 2>(gate_up);
    let [rows, columns] = input.dims();
    let (isa, inner, task_rows) = (cpu.isa, columns / 2, ELEMENTS_PER_TASK.div_ceil(columns));

    let mut output = cpu.alloc::<E, 2>([rows, inner]);
    let tasks = output.values_mut().par_chunks_mut(inner).zip(input.values().par_chunks(columns));
    tasks.with_min_len(task_rows).for_each(|(output, input)| {
        let (gates, ups) = input.split_at(inner);
        vectorize!(isa, |lanes| {
            for at in lanes.starts(inner) {
                value(lanes, lanes.load(&gates[at..]), lanes.load(&ups[at..]))
                    .store(&mut output[at..]);
            }
        });
    });

    // The input is a block's widest tensor and is of no use afterwards, so its gradient replaces it.
    attach(output, [link], move |upstream, _| {
        let tasks =
            input.values_mut().par_chunks_mut(columns).zip(upstream.values().par_chunks(inner));
        tasks.with_min_len(task_rows).for_each(|(input, upstream)| {
            let (gates, ups) = input.split_at_mut(inner);
            vectorize!(isa, |lanes| {
                for at in lanes.starts(inner) {
                    turn_into_gradients(
                        lanes,
                        [&mut gates[at..], &mut ups[at..]],
                        lanes.load(&upstream[at..]),
                    );
                }
            });
        });
        [Some(input.into())]
    })
}

#[inline(always)]
pub(in crate::kernels) fn value<L: Lanes>(lanes: L, gate: Vector<L>, up: Vector<L>) -> Vector<L> {
    gate * sigmoid(lanes, gate) * up
}

/// Replaces the first vector of both inputs with its gradient, and returns their [`value`].
#[inline(always)]
pub(in crate::kernels) fn turn_into_gradients<L: Lanes, E: Element>(
    lanes: L,
    [gates, ups]: [&mut [E]; 2],
    upstream: Vector<L>,
) -> Vector<L> {
    let (gate, up) = (lanes.load(gates), lanes.load(ups));
    let open = sigmoid(lanes, gate);
    let silu = gate * open;
    (upstream * up * silu.mul_add(lanes.splat(1.0) - open, open)).store(gates);
    (upstream * silu).store(ups);
    silu * up
}

#[inline(always)]
fn sigmoid<L: Lanes>(lanes: L, x: Vector<L>) -> Vector<L> {
    lanes.splat(1.0) / ((x * -1.0).exp() + 1.0)
}
