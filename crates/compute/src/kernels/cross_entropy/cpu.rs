//! The result is one number, so the gradients are known up to a factor while a chunk's logits are
//! at hand. They are computed then, and the backward pass only scales them.

use burn::Tensor;
use rayon::prelude::*;

use super::Target;
use crate::kernels::cpu::{
    Cpu, ELEMENTS_PER_TASK, Host, Lanes, Product, attach, detach, vectorize,
};

/// The rows whose logits exist at once: 64 MiB of them, unless that leaves the products too thin.
pub(super) fn chunk_rows(vocabulary: usize) -> usize {
    ((64 << 20) / size_of::<f32>() / vocabulary).clamp(128, 512)
}

pub(super) fn cross_entropy(
    cpu: &Cpu,
    hidden: Tensor<2>,
    weight: Tensor<2>,
    targets: &[Target],
) -> Tensor<1> {
    let (hidden, hidden_link) = detach(hidden);
    let (weight, weight_link) = detach(weight);
    let [vocabulary, width] = weight.dims();
    let mut for_hidden = hidden_link.wants_gradient().then(|| cpu.zeros::<2>(hidden.dims()));
    let mut for_weight = weight_link.wants_gradient().then(|| cpu.zeros([vocabulary, width]));

    let mut loss = 0.0;
    for targets in targets.chunks(chunk_rows(vocabulary)) {
        let mut inputs = cpu.alloc([targets.len(), width]);
        for (input, target) in inputs.values_mut().chunks_exact_mut(width).zip(targets) {
            input.copy_from_slice(&hidden.values()[target.row * width..][..width]);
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
            for (values, target) in inputs.values().chunks_exact(width).zip(targets) {
                gradient.row(target.row).copy_from_slice(values);
            }
        }
    }

    let mut output = cpu.alloc([1]);
    output.values_mut()[0] = loss as f32;
    let cpu = cpu.clone();
    attach(output, [hidden_link, weight_link], move |upstream, _| {
        let (factor, mut gradients) = (upstream.values()[0], [for_hidden, for_weight]);
        for gradient in gradients.iter_mut().flatten().filter(|_| factor != 1.0) {
            cpu.scale(gradient, factor);
        }
        gradients
    })
}

/// Replaces the logits with the gradient of their summed loss, and returns that loss.
fn turn_into_gradients(cpu: &Cpu, logits: &mut Host, targets: &[Target]) -> f64 {
    let [_, vocabulary] = logits.dims();
    let row_loss = |(row, &Target { id, weight, .. }): (&mut [f32], &Target)| {
        vectorize!(cpu.isa, |lanes| {
            let largest = lanes.largest(row);
            let shortfall = largest - row[id];
            let sum = lanes.exponentiate(row, 1.0, largest);
            let factor = weight.plain + weight.path * (row[id] / sum);
            lanes.scale(row, factor / sum);
            row[id] -= factor;
            f64::from(factor) * (f64::from(shortfall) + f64::from(sum).ln())
        })
    };
    let rows = logits.values_mut().par_chunks_mut(vocabulary).zip(targets);
    let losses: Vec<f64> =
        rows.with_min_len(ELEMENTS_PER_TASK.div_ceil(vocabulary)).map(row_loss).collect();
    losses.iter().sum()
}
