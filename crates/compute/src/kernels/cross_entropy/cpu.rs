//! The result is one number, so the gradients are known up to a factor while a chunk's logits are
//! at hand. They are computed then, and the backward pass only scales them.

use burn::Tensor;
use rayon::prelude::*;

use crate::kernels::cpu::{
    Cpu, ELEMENTS_PER_TASK, Host, Lanes, Product, attach, detach, vectorize,
};

/// The rows whose logits exist at once.
pub(super) const CHUNK_ROWS: usize = 512;

pub(super) fn cross_entropy(
    cpu: &Cpu,
    hidden: Tensor<2>,
    weight: Tensor<2>,
    targets: &[Option<u32>],
) -> Tensor<1> {
    let (hidden, hidden_link) = detach(hidden);
    let (weight, weight_link) = detach(weight);
    let [_, width] = hidden.dims();
    let zeros = |like: &Host| {
        let mut zeros = cpu.alloc::<2>(like.dims());
        zeros.values_mut().fill(0.0);
        zeros
    };
    let mut for_hidden = hidden_link.wants_gradient().then(|| zeros(&hidden));
    let mut for_weight = weight_link.wants_gradient().then(|| zeros(&weight));

    let trained =
        targets.iter().enumerate().filter_map(|(row, &target)| Some((row, target? as usize)));
    let (rows, targets): (Vec<_>, Vec<_>) = trained.unzip();
    let mut loss = 0.0;
    for (rows, targets) in rows.chunks(CHUNK_ROWS).zip(targets.chunks(CHUNK_ROWS)) {
        let mut inputs = cpu.alloc([rows.len(), width]);
        for (input, &row) in inputs.values_mut().chunks_exact_mut(width).zip(rows) {
            input.copy_from_slice(&hidden.values()[row * width..][..width]);
        }
        let mut logits = cpu.matmul(Product::new(inputs.matrix(), weight.matrix().transposed()));
        loss += turn_into_gradients(cpu, &mut logits, targets);

        if let Some(gradient) = &mut for_weight {
            let product = Product::new(logits.matrix().transposed(), inputs.matrix());
            product.accumulate(true).par_write(cpu.isa, gradient.matrix_mut());
        }
        if let Some(gradient) = &mut for_hidden {
            Product::new(logits.matrix(), weight.matrix()).par_write(cpu.isa, inputs.matrix_mut());
            let mut gradient = gradient.matrix_mut();
            for (values, &row) in inputs.values().chunks_exact(width).zip(rows) {
                gradient.row(row).copy_from_slice(values);
            }
        }
    }

    let mut output = cpu.alloc([1]);
    output.values_mut()[0] = loss as f32;
    let isa = cpu.isa;
    attach(output, [hidden_link, weight_link], move |upstream, _| {
        let (factor, mut gradients) = (upstream.values()[0], [for_hidden, for_weight]);
        for gradient in gradients.iter_mut().flatten().filter(|_| factor != 1.0) {
            let tasks = gradient.values_mut().par_chunks_mut(ELEMENTS_PER_TASK);
            tasks.for_each(|values| vectorize!(isa, |lanes| lanes.scale(values, factor)));
        }
        gradients
    })
}

/// Replaces the logits with the gradient of their summed loss, and returns that loss.
fn turn_into_gradients(cpu: &Cpu, logits: &mut Host, targets: &[usize]) -> f64 {
    let [_, vocabulary] = logits.dims();
    let row_loss = |(row, &target): (&mut [f32], &usize)| {
        vectorize!(cpu.isa, |lanes| {
            let largest = lanes.largest(row);
            let shortfall = largest - row[target];
            let sum = lanes.exponentiate(row, 1.0, largest);
            lanes.scale(row, sum.recip());
            row[target] -= 1.0;
            f64::from(shortfall) + f64::from(sum).ln()
        })
    };
    let rows = logits.values_mut().par_chunks_mut(vocabulary).zip(targets);
    let losses: Vec<f64> =
        rows.with_min_len(ELEMENTS_PER_TASK.div_ceil(vocabulary)).map(row_loss).collect();
    losses.iter().sum()
}
