use burn::Tensor;
use burn::tensor::IndexingUpdateOp;
use burn::tensor::activation::softmax;

use super::Window;
use crate::kernels::Heads;
use crate::kernels::call::{indices, padded_length};

pub(super) fn cached_attention(
    qkv: Tensor<2>,
    windows: &[Window],
    heads: Heads,
    entries: Tensor<2>,
) -> (Tensor<2>, Tensor<2>) {
    let (device, rows, head_width) = (qkv.device(), windows.len(), qkv.dims()[1] / heads.total());
    let (width, key_width) = (heads.queries() * head_width, heads.key_values() * head_width);
    let len = padded_length(windows.iter().map(Window::len).max().unwrap_or(0), &device);

    // Each entry starts at zero and is written once.
    let own = indices(windows.iter().map(|window| window.end - 1), &device);
    let entries = entries.select_assign(
        0,
        own,
        qkv.clone().narrow(1, width, 2 * key_width),
        IndexingUpdateOp::Add,
    );

    let seen = windows
        .iter()
        .flat_map(|window| (0..len).map(|at| (window.start + at).min(window.end - 1)));
    let seen = entries.clone().select(0, indices(seen, &device));
    let part = |part| {
        seen.clone()
            .narrow(1, part * key_width, key_width)
            .reshape([rows, len, heads.key_values(), head_width])
            .swap_dims(1, 2)
    };
    let queries =
        qkv.narrow(1, 0, width).reshape([rows, heads.key_values(), heads.group(), head_width]);
    let scores = queries.matmul(part(0).transpose()) / (head_width as f64).sqrt();

    let visible = indices(windows.iter().map(Window::len), &device).reshape([rows, 1, 1, 1]);
    let keys = indices(0..len, &device).reshape([1, 1, 1, len]);
    let hidden = keys.expand(scores.dims()).greater_equal(visible.expand(scores.dims()));
    (softmax(scores.mask_fill(hidden, f32::MIN), 3).matmul(part(1)).reshape([rows, width]), entries)
}
