//! The gradient of a rotation is the rotation back, so only the table is kept.

use burn::Tensor;
use rayon::prelude::*;

use crate::kernels::Heads;
use crate::kernels::cpu::{
    Cpu, ELEMENTS_PER_TASK, Element, Host, Isa, Lanes, attach, detach, detach_as, vectorize,
};

pub(super) fn rope<E: Element>(
    cpu: &Cpu,
    qkv: Tensor<2>,
    heads: Heads,
    table: Tensor<2>,
) -> Tensor<2> {
    let ((qkv, link), (table, _), isa) = (detach_as::<E, 2>(qkv), detach(table), cpu.isa);
    attach(turn(isa, qkv, heads, &table, 1.0), [link], move |gradient, _| {
        [Some(turn(isa, gradient, heads, &table, -1.0).into())]
    })
}

/// `direction` is 1 or -1.
fn turn<E: Element>(
    isa: Isa,
    mut qkv: Host<E>,
    heads: Heads,
    table: &Host,
    direction: f32,
) -> Host<E> {
    let ([_, columns], [_, head_width]) = (qkv.dims(), table.dims());
    let (half, turned) = (head_width / 2, (heads.queries() + heads.key_values()) * head_width);
    let rows = qkv.values_mut().par_chunks_mut(columns).zip(table.values().par_chunks(head_width));
    rows.with_min_len(ELEMENTS_PER_TASK.div_ceil(columns)).for_each(|(row, table)| {
        let (cosines, sines) = table.split_at(half);
        vectorize!(isa, |lanes| {
            for head in row[..turned].chunks_exact_mut(head_width) {
                let (first, second) = head.split_at_mut(half);
                for at in lanes.starts(half) {
                    let (x, y) = (lanes.load(&first[at..]), lanes.load(&second[at..]));
                    let (cos, sin) =
                        (lanes.load(&cosines[at..]), lanes.load(&sines[at..]) * direction);
                    (x * cos - y * sin).store(&mut first[at..]);
                    (y * cos + x * sin).store(&mut second[at..]);
                }
            }
        });
    });
    qkv
}
