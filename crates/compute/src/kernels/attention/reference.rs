use burn::Tensor;
use burn::tensor::activation::softmax;
use emberloom_core::Spans;

use super::Visibility;
use crate::kernels::call::{indices, padded_length};

/// Pads the samples to one length, and hides what a token must not see.
pub(super) fn attention(
    qkv: Tensor<2>,
    spans: &Spans,
    heads: usize,
    visibility: Visibility,
) -> Tensor<2> {
    let (device, width) = (qkv.device(), qkv.dims()[1] / 3);
    let samples: Vec<_> = spans.ranges().iter().filter(|rows| !rows.is_empty()).collect();
    let (count, len, head_width) =
        (samples.len(), padded_length(spans.longest(), &device), width / heads);
    let slots = || samples.iter().flat_map(|&rows| (0..len).map(move |position| (rows, position)));

    let padded = qkv
        .select(0, indices(slots().map(|(rows, at)| (rows.start + at).min(rows.end - 1)), &device));
    let part = |part| {
        padded
            .clone()
            .narrow(1, part * width, width)
            .reshape([count, len, heads, head_width])
            .swap_dims(1, 2)
    };
    let scores = part(0).matmul(part(1).transpose()) / (head_width as f64).sqrt();

    let visible = indices(slots().map(|(rows, at)| visibility.keys(at, rows.len())), &device);
    let (visible, keys) =
        (visible.reshape([count, 1, len, 1]), indices(0..len, &device).reshape([1, 1, 1, len]));
    let hidden = keys.expand(scores.dims()).greater_equal(visible.expand(scores.dims()));
    let output = softmax(scores.mask_fill(hidden, f32::MIN), 3).matmul(part(2));

    let mut slot_of_row = vec![0; spans.rows()];
    for (slot, (rows, at)) in slots().enumerate().filter(|(_, (rows, at))| *at < rows.len()) {
        slot_of_row[rows.start + at] = slot;
    }
    output.swap_dims(1, 2).reshape([count * len, width]).select(0, indices(slot_of_row, &device))
}
