//! As on the CPU, the gradients are computed while a chunk's logits are at hand.

use burn::Tensor;
use burn::tensor::DType;
use cubecl::prelude::*;

use super::{MOST_GPU_ROWS, Target};
use crate::kernels::gpu::{
    Array, Buffer, Gpu, Spec, Stream, UNITS, attach, detach, launch, team_max, team_sum,
};

/// The most logits in a chunk, unless the device's largest buffer is smaller.
const MOST_LOGITS: usize = 1 << 30;

pub(super) fn cross_entropy(
    gpu: &Gpu,
    hidden: Tensor<2>,
    weight: Tensor<2>,
    targets: Vec<Target>,
) -> Tensor<1> {
    let ((hidden, hidden_link), (weight, weight_link)) = (detach(hidden), detach(weight));
    let wanted = [&hidden_link, &weight_link].map(|link| link.wants_gradient());
    let specs =
        [Some(Spec::vector(1)), wanted[0].then(|| hidden.spec()), wanted[1].then(|| weight.spec())];
    let specs = Vec::from_iter(specs.into_iter().flatten());
    let outputs = gpu.enqueue_many([hidden, weight], &specs, move |on, [hidden, weight]| {
        loss_and_gradients(on, &hidden, weight, &targets, wanted).into_iter().flatten().collect()
    });
    let mut outputs = outputs.into_iter();
    let loss = outputs.next().expect("the loss comes first");
    let gradients = wanted.map(|wanted| wanted.then(|| outputs.next()).flatten());
    attach(loss, [hidden_link, weight_link], move |upstream, _| {
        let factor = upstream.into_tensor::<1>().unsqueeze::<2>();
        let scale = |gradient: Tensor<2>| factor.clone().cast(gradient.dtype()) * gradient;
        gradients.map(|gradient| gradient.map(|it| Array::new(scale(it.into_tensor()))))
    })
}

fn loss_and_gradients(
    on: &Stream,
    hidden: &Buffer,
    weight: Buffer,
    targets: &[Target],
    [wants_hidden, wants_weight]: [bool; 2],
) -> [Option<Buffer>; 3] {
    let (dtype, vocabulary) = (hidden.spec().dtype, weight.spec().rows);
    let weight = on.cast(weight, dtype);
    let (mut loss, for_hidden, mut for_weight) =
        (None, wants_hidden.then(|| on.zeros(hidden.spec())), None);
    let add =
        |sum: Option<Buffer>, term| Some(sum.into_iter().fold(term, |term, sum| on.add(sum, term)));

    let room = MOST_LOGITS.min(on.client.properties().memory.max_page_size as usize / dtype.size());
    let most = hidden.spec().rows.min(1 << (room / vocabulary).clamp(1, MOST_GPU_ROWS).ilog2());
    for targets in targets.chunks(most).chain(targets.is_empty().then_some(targets)) {
        // The rows that fill the chunk up are zeros, with a weight of 0.
        let len = padded(targets.len(), most);
        let (mut rows, mut ids, mut weights) =
            (vec![u32::MAX; len], vec![0; len], vec![[0.0; 2]; len]);
        for (at, Target { row, id, weight }) in targets.iter().enumerate() {
            (rows[at], ids[at], weights[at]) =
                (*row as u32, *id as u32, [weight.plain, weight.path]);
        }
        let inputs = on.gather(hidden, &rows);
        let logits = on.product(&inputs, &weight.transposed(), dtype);
        let (losses, size) =
            (on.empty(Spec::matrix([len, 1], DType::F32)), Stream::vector_size(vocabulary));
        let (ids, weights) = (on.upload(&ids), on.upload(&weights));
        launch!(
            on,
            turn_into_gradients,
            on.grid(len * UNITS),
            size,
            logits.arg(),
            ids.arg(),
            weights.arg(),
            losses.arg(),
            len,
            vocabulary / size,
            logits.element()
        );

        loss = add(loss, on.sum_rows(&losses, None));
        if let Some(gradient) = &for_hidden {
            on.scatter(&on.product(&logits, &weight, dtype), &rows, gradient);
        }
        if wants_weight {
            for_weight = add(for_weight, on.product(&logits.transposed(), &inputs, DType::F32));
        }
    }
    [loss, for_hidden, for_weight]
}

/// The rows of a chunk with so many `targets`. Burn may compile its products again for each size,
/// so there are only four, and a number of targets that varies meets them all in the first steps.
fn padded(targets: usize, most: usize) -> usize {
    targets.max(1).next_multiple_of((most.next_power_of_two() / 4).max(128)).min(most)
}

/// A cube replaces one row of logits with the gradient of its loss.
#[cube(launch, create_dummy_kernel)]
fn turn_into_gradients<F: Float, N: Size>(
    logits: &mut [Vector<F, N>],
    ids: &[u32],
    weights: &[f32],
    losses: &mut [f32],
    rows: usize,
    width: usize,
    #[define(F)] _element: ElemType,
) {
    let (row, unit, size) = (CUBE_POS, UNIT_POS as usize, N::value());
    if row < rows {
        let (start, id) = (row * width, ids[row] as usize);
        // The largest logit so far, and the sum of `exp(logit - largest)`.
        let mut largest = f32::MIN.runtime();
        let mut sum = 0.0f32;
        let mut target = 0.0f32;
        for column in range_stepped(unit, width, UNITS) {
            let values = Vector::<f32, N>::cast_from(logits[start + column]);
            let mut raised = largest;
            #[unroll]
            for lane in 0..size {
                raised = max(raised, values.extract(lane));
                target = select(column * size + lane == id, values.extract(lane), target);
            }
            sum =
                sum * (largest - raised).exp() + (values - Vector::new(raised)).exp().vector_sum();
            largest = raised;
        }
        let top = team_max(largest, UNITS);
        let total = team_sum(sum * (largest - top).exp(), UNITS);
        let loss = total.ln() + (top - team_sum(target, UNITS));
        let factor = weights[2 * row] + weights[2 * row + 1] * (-loss).exp();
        if unit == 0 {
            losses[row] = factor * loss;
        }
        for column in range_stepped(unit, width, UNITS) {
            let values = Vector::<f32, N>::cast_from(logits[start + column]);
            let mut slopes = (values - Vector::new(top)).exp() * Vector::new(factor / total);
            #[unroll]
            for lane in 0..size {
                slopes.insert(
                    lane,
                    slopes.extract(lane) - select(column * size + lane == id, factor, 0.0f32),
                );
            }
            logits[start + column] = Vector::cast_from(slopes);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::padded;

    #[test]
    fn any_number_of_targets_falls_into_four_sizes() {
        for most in [1, 100, 128, 384, 3968, 4096] {
            assert!((0..=most).all(|targets| (targets..=most).contains(&padded(targets, most))));
            let sizes = BTreeSet::from_iter((0..=most).map(|targets| padded(targets, most)));
            assert!(sizes.len() <= 4 && !sizes.contains(&0), "{sizes:?}");
        }
    }
}
