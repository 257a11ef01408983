use burn::Tensor;

use crate::kernels::call::indices;

pub(super) fn embedding(table: Tensor<2>, ids: &[u32], residual: Option<Tensor<2>>) -> Tensor<2> {
    let ids = indices(ids.iter().map(|&id| id as usize), &table.device());
    residual.into_iter().fold(table.select(0, ids), Tensor::add)
}
