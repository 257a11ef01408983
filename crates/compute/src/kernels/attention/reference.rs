use burn::Tensor;
use burn::tensor::activation::softmax;
use emberloom_core::Spans;

use super::Visibility;
use crate::kernels::Heads;
use crate::kernels::call::{indices, padded_length};

/// Pads the samples to one length, and hides what a token must not see.
pub(super) fn attention(
    qkv: Tensor<2>,
    spans: &Spans,
    heads: Heads,
    visibility: Visibility,
) -> Tensor<2> {
    let (device, head_width) = (qkv.device(), qkv.dims()[1] / heads.total());
    let (queries, key_values) = (heads.queries(), heads.key_values());
    let samples: Vec<_> = spans.ranges().iter().filter(|rows| !rows.is_empty()).collect();
    let (count, len) = (samples.len(), padded_length(spans.longest(), &device));
    let slots = || samples.iter().flat_map(|&rows| (0..len).map(move |position| (rows, position)));

    let padded = qkv
        .select(0, indices(slots().map(|(rows, at)| (rows.start + at).min(rows.end - 1)), &device));
    let part = |first: usize, heads: usize| {
        padded
            .clone()
            .narrow(1, first * head_width, heads * head_width)
            .reshape([count, len, heads, head_width])
            .swap_dims(1, 2)
    };
    // The query heads of a group are stacked, so that keys and values need not be repeated.
    let stacked = |tensor: Tensor<4>| {
        let columns = tensor.dims()[3];
        tensor.reshape([count, key_values, heads.group() * len, columns])
    };
    let scores = stacked(part(0, queries)).matmul(part(queries, key_values).transpose());
    let scores = scores.reshape([count, queries, len, len]) / (head_width as f64).sqrt();

    let visible = indices(slots().map(|(rows, at)| visibility.keys(at, rows.len())), &device);
    let (visible, keys) =
        (visible.reshape([count, 1, len, 1]), indices(0..len, &device).reshape([1, 1, 1, len]));
    let hidden = keys.expand(scores.dims()).greater_equal(visible.expand(scores.dims()));
    let output = stacked(softmax(scores.mask_fill(hidden, f32::MIN), 3))
        .matmul(part(queries + key_values, key_values))
        .reshape([count, queries, len, head_width]);

    let mut slot_of_row = vec![0; spans.rows()];
    for (slot, (rows, at)) in slots().enumerate().filter(|(_, (rows, at))| *at < rows.len()) {
        slot_of_row[rows.start + at] = slot;
    }
    let output = output.swap_dims(1, 2).reshape([count * len, queries * head_width]);
    output.select(0, indices(slot_of_row, &device))
}
