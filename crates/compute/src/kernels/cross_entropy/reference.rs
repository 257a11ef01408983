use burn::Tensor;
use burn::tensor::TensorData;
use burn::tensor::activation::log_softmax;

use super::Target;
use crate::kernels::call::{indices, padded_length};

pub(super) fn cross_entropy(hidden: Tensor<2>, weight: Tensor<2>, targets: &[Target]) -> Tensor<1> {
    let (device, rows) = (hidden.device(), hidden.dims()[0]);
    let len = padded_length(targets.len().max(1), &device).min(rows);
    let mut slots = vec![None; len];
    let hidden = if len < rows {
        slots.iter_mut().zip(targets).for_each(|(slot, target)| *slot = Some(target));
        let row = |slot: &Option<&Target>| slot.or(targets.first()).map_or(0, |target| target.row);
        hidden.select(0, indices(slots.iter().map(row), &device))
    } else {
        targets.iter().for_each(|target| slots[target.row] = Some(target));
        hidden
    };

    let whole = |value: fn(&Target) -> usize| {
        indices(slots.iter().map(|slot| slot.map_or(0, value)), &device).unsqueeze_dim(1)
    };
    let log_probabilities = log_softmax(hidden.matmul(weight.transpose()), 1);
    let losses = -log_probabilities
        .gather(1, whole(|target| target.id))
        .mask_fill(whole(|_| 1).equal_elem(0), 0.0);

    let real = |value: fn(&Target) -> f32| {
        let values: Vec<_> = slots.iter().map(|slot| slot.map_or(0.0, value)).collect();
        Tensor::<2>::from_data(TensorData::new(values, [len, 1]), (&device, losses.dtype()))
    };
    let probabilities = (-losses.clone().detach()).exp();
    let factors =
        real(|target| target.weight.plain) + real(|target| target.weight.path) * probabilities;
    (losses * factors).sum()
}
