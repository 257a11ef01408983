use burn::Tensor;
use rayon::prelude::*;

use crate::kernels::cpu::{Cpu, ELEMENTS_PER_TASK, Lanes, Vector, attach, detach, vectorize};

pub(super) fn swiglu(cpu: &Cpu, gate_up: Tensor<2>) -> Tensor<2> {
    let (mut input, link) = detach(gate_up);
    let [rows, columns] = input.dims();
    let (isa, inner, task_rows) = (cpu.isa, columns / 2, ELEMENTS_PER_TASK.div_ceil(columns));

    let mut output = cpu.alloc([rows, inner]);
    let tasks = output.values_mut().par_chunks_mut(inner).zip(input.values().par_chunks(columns));
    tasks.with_min_len(task_rows).for_each(|(output, input)| {
        let (gates, ups) = input.split_at(inner);
        vectorize!(isa, |lanes| {
            for at in lanes.starts(inner) {
                let gate = lanes.load(&gates[at..]);
                (gate * sigmoid(lanes, gate) * lanes.load(&ups[at..])).store(&mut output[at..]);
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
                    let (gate, up) = (lanes.load(&gates[at..]), lanes.load(&ups[at..]));
                    let (open, upstream) = (sigmoid(lanes, gate), lanes.load(&upstream[at..]));
                    let silu = gate * open;
                    let slope = silu.mul_add(lanes.splat(1.0) - open, open);
                    (upstream * up * slope).store(&mut gates[at..]);
                    (upstream * silu).store(&mut ups[at..]);
                }
            });
        });
        [Some(input)]
    })
}

#[inline(always)]
fn sigmoid<L: Lanes>(lanes: L, x: Vector<L>) -> Vector<L> {
    lanes.splat(1.0) / ((x * -1.0).exp() + 1.0)
}
