use burn::Tensor;
use rayon::prelude::*;

use super::Window;
use crate::kernels::Heads;
use crate::kernels::cpu::{Cpu, Element, Lanes, Matrix, detach_as, vectorize};

pub(super) fn cached_attention<E: Element>(
    cpu: &Cpu,
    qkv: Tensor<2>,
    windows: &[Window],
    heads: Heads,
    entries: Tensor<2>,
) -> (Tensor<2>, Tensor<2>) {
    let ((qkv, _), (mut entries, _)) = (detach_as::<E, 2>(qkv), detach_as::<E, 2>(entries));
    let qkv = qkv.matrix();
    let head_width = qkv.shape()[1] / heads.total();
    let (width, key_width) = (heads.queries() * head_width, heads.key_values() * head_width);

    let mut writable = entries.matrix_mut();
    for (row, window) in windows.iter().enumerate() {
        writable.row(window.end - 1).copy_from_slice(&qkv.row(row)[width..]);
    }

    let mut output = cpu.alloc::<E, 2>([windows.len(), width]);
    let cache = entries.matrix();
    output.values_mut().par_chunks_mut(head_width).enumerate().for_each_init(
        Vec::new,
        |scores, (task, output)| {
            let (row, head) = (task / heads.queries(), task % heads.queries());
            let start = head / heads.group() * head_width;
            let part = |start| cache.rows(windows[row].clone()).columns(start..start + head_width);
            let (query, keys, values) = (
                &qkv.row(row)[head * head_width..][..head_width],
                part(start),
                part(key_width + start),
            );
            scores.resize(windows[row].len(), 0.0);
            vectorize!(cpu.isa, |lanes| attend(lanes, query, [keys, values], scores, output));
        },
    );
    (output.into_tensor(), entries.into_tensor())
}

#[inline(always)]
fn attend<E: Element>(
    lanes: impl Lanes,
    query: &[E],
    [keys, values]: [Matrix<'_, E>; 2],
    scores: &mut [f32],
    output: &mut [E],
) {
    for (key, score) in scores.iter_mut().enumerate() {
        *score = lanes.dot(query, keys.row(key));
    }
    let scale = (query.len() as f32).sqrt().recip();
    let sum = lanes.exponentiate(scores, scale, lanes.largest(scores) * scale);
    for at in lanes.starts(output.len()) {
        let mut mixed = lanes.splat(0.0);
        for (key, &weight) in scores.iter().enumerate() {
            mixed = lanes.load(&values.row(key)[at..]).mul_add(lanes.splat(weight), mixed);
        }
        (mixed / sum).store(&mut output[at..]);
    }
}
