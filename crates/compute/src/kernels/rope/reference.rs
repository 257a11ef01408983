use burn::Tensor;

use crate::kernels::Heads;

pub(super) fn rope(qkv: Tensor<2>, heads: Heads, table: Tensor<2>) -> Tensor<2> {
    let ([rows, head_width], count) = (table.dims(), heads.queries() + heads.key_values());
    let halves = |tensor: Tensor<3>| {
        [0, 1].map(|half| tensor.clone().narrow(2, half * head_width / 2, head_width / 2))
    };
    let [cos, sin] = halves(table.cast(qkv.dtype()).reshape([rows, 1, head_width]));
    let values = qkv.clone().narrow(1, count * head_width, heads.key_values() * head_width);
    let [x, y] = halves(qkv.narrow(1, 0, count * head_width).reshape([rows, count, head_width]));
    let turned = vec![x.clone() * cos.clone() - y.clone() * sin.clone(), y * cos + x * sin];
    Tensor::cat(vec![Tensor::cat(turned, 2).reshape([rows, count * head_width]), values], 1)
}
