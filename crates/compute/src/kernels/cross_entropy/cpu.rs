//! The result is one number, so the gradients are known up to a factor while a chunk's logits are
//! at hand. They are computed then, and the backward pass only scales them.

use burn::Tensor;
use rayon::prelude::*;

use super::Target;
use crate::kernels::cpu::{
    BLOCK_ROWS, Cpu, ELEMENTS_PER_TASK, Element, Host, Lanes, Product, attach, blocks, detach,
    detach_as, vectorize,
};

/// The rows whose logits exist at once: up to 20 MiB of them, but whole blocks of a product.
pub(super) fn chunk_rows(vocabulary: usize) -> usize {
    ((20 << 20) / size_of::<f32>() / vocabulary / BLOCK_ROWS).clamp(1, 16) * BLOCK_ROWS
}

pub(super) fn cross_entropy<E: Element>(
    cpu: &Cpu,
    hidden: Tensor<2>,
    weight: Tensor<2>,
    targets: &[Target],
) -> Tensor<1> {
    let (hidden, hidden_link) = detach_as::<E, 2>(hidden);
    let (weight, weight_link) = detach(weight);
    let ([rows, width], [vocabulary, _]) = (hidden.dims(), weight.dims());
    let packed = |matrix| cpu.weight::<E>(&weight, matrix, targets.len());
    let to_logits = packed(weight.matrix().transposed());
    // It has a row for each target.
    let mut for_inputs = hidden_link
        .wants_gradient()
        .then(|| (cpu.alloc::<f32, 2>([targets.len(), width]), packed(weight.matrix())));
    let mut for_weight: Option<Host> = weight_link.wants_gradient().then(|| match targets {
        [] => cpu.zeros([vocabulary, width]),
        _ => cpu.alloc([vocabulary, width]),
    });

    let (mut loss, trained) = (0.0, Vec::from_iter(targets.iter().map(|target| target.row)));
    for chunk in blocks(targets.len(), chunk_rows(vocabulary)) {
        let inputs = cpu.gather(hidden.matrix(), &trained[chunk.clone()]);
        let mut logits = cpu.matmul(Product::new(inputs.matrix(), &to_logits));
        loss += turn_into_gradients(cpu, &mut logits, &targets[chunk.clone()]);
        rayon::join(
            || {
                let Some((gradient, weight)) = &mut for_inputs else { return };
                let product = Product::new(logits.matrix(), &*weight).rounded_to::<E>();
                product.par_write(cpu.isa, gradient.matrix_mut().block(chunk.clone(), 0..width));
            },
            || {
                let Some(gradient) = &mut for_weight else { return };
                let product = Product::new(logits.matrix().transposed(), inputs.matrix());
                product.accumulate(chunk.start > 0).par_write(cpu.isa, gradient.matrix_mut());
            },
        );
    }

    let mut output: Host = cpu.alloc([1]);
    output.values_mut()[0] = loss as f32;
    let (cpu, for_inputs) = (cpu.clone(), for_inputs.map(|(gradient, _)| gradient));
    attach(output, [hidden_link, weight_link], move |upstream, _| {
        let (factor, mut gradients) = (upstream.values()[0], [for_inputs, for_weight]);
        for gradient in gradients.iter_mut().flatten().filter(|_| factor != 1.0) {
            cpu.scale(gradient, factor);
        }
        let [for_inputs, for_weight] = gradients;
        let for_hidden = for_inputs.map(|for_inputs| {
            let mut for_hidden = cpu.alloc::<E, 2>([rows, width]);
            cpu.scatter(for_inputs.matrix(), &trained, for_hidden.matrix_mut());
            for_hidden.into()
        });
        [for_hidden, for_weight.map(Into::into)]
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
