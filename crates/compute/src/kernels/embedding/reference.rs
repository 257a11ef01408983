use burn::Tensor;

use crate::kernels::call::indices;

pub(super) fn embedding(table: Tensor<2>, ids: &[u32], residual: Option<Tensor<2>>) -> Tensor<2> {
    let ids = indices(ids.iter().map(|&id| id as usize), &table.device());
    let add = |rows: Tensor<2>, residual: Tensor<2>| rows.cast(residual.dtype()) + residual;
    residual.into_iter().fold(table.select(0, ids), add)
}
