use burn::Tensor;
use rayon::prelude::*;

use crate::kernels::cpu::{
    Cpu, Element, Gradient, Host, Lanes, ROWS_PER_TASK, attach, detach, detach_as, vectorize,
};

pub(super) fn layer_norm<E: Element>(
    cpu: &Cpu,
    input: Tensor<2>,
    weight: Tensor<1>,
    bias: Tensor<1>,
    epsilon: f32,
) -> Tensor<2> {
    let (input, input_link) = detach_as::<E, 2>(input);
    let (weight, weight_link) = detach(weight);
    let (bias, bias_link) = detach(bias);
    let [rows, width] = input.dims();
    let task = ROWS_PER_TASK * width;

    let mut output = cpu.alloc::<E, 2>([rows, width]);
    let norm = Norm { weight: weight.values(), epsilon };
    let bias = bias.values();
    output.values_mut().par_chunks_mut(task).zip(input.values().par_chunks(task)).for_each(
        |(output, input)| {
            vectorize!(cpu.isa, |lanes| {
                for (output, input) in output.chunks_exact_mut(width).zip(input.chunks_exact(width))
                {
                    norm.forward(lanes, input, bias, output);
                }
            });
        },
    );

    let cpu = cpu.clone();
    attach(output, [input_link, weight_link, bias_link], move |gradient, _| {
        backward(&cpu, Norm { weight: weight.values(), epsilon }, &input, gradient).map(Some)
    })
}

/// The gradients of the input, the weight and the bias.
fn backward<E: Element>(
    cpu: &Cpu,
    norm: Norm<'_>,
    input: &Host<E>,
    mut gradient: Host<E>,
) -> [Gradient; 3] {
    let [rows, width] = input.dims();
    let task = ROWS_PER_TASK * width;
    let [mut weight_sums, mut bias_sums] =
        [(); 2].map(|()| cpu.alloc::<f32, 2>([rows.div_ceil(ROWS_PER_TASK), width]));
    let tasks = (
        gradient.values_mut().par_chunks_mut(task),
        input.values().par_chunks(task),
        weight_sums.values_mut().par_chunks_mut(width),
        bias_sums.values_mut().par_chunks_mut(width),
    );
    tasks.into_par_iter().for_each(|(gradient, input, weight_sum, bias_sum)| {
        weight_sum.fill(0.0);
        bias_sum.fill(0.0);
        vectorize!(cpu.isa, |lanes| {
            for (gradient, input) in gradient.chunks_exact_mut(width).zip(input.chunks_exact(width))
            {
                lanes.add_to(bias_sum, gradient);
                norm.backward(lanes, input, gradient, weight_sum);
            }
        });
    });
    [
        gradient.into(),
        cpu.sum_rows(weight_sums.values(), width).into(),
        cpu.sum_rows(bias_sums.values(), width).into(),
    ]
}

/// The work on one row.
#[derive(Clone, Copy)]
struct Norm<'a> {
    weight: &'a [f32],
    epsilon: f32,
}

impl Norm<'_> {
    /// The mean, and 1 over the deviation. The backward pass finds them again from the cached row.
    #[inline(always)]
    fn statistics(self, lanes: impl Lanes, input: &[impl Element]) -> (f32, f32) {
        let (mut sum, mut squares) = (lanes.splat(0.0), lanes.splat(0.0));
        for at in lanes.starts(input.len()) {
            sum = sum + lanes.load(&input[at..]);
        }
        let mean = sum.sum() / input.len() as f32;
        for at in lanes.starts(input.len()) {
            let centered = lanes.load_or(&input[at..], mean) - mean;
            squares = centered.mul_add(centered, squares);
        }
        (mean, (squares.sum() / input.len() as f32 + self.epsilon).sqrt().recip())
    }

    #[inline(always)]
    fn forward(
        self,
        lanes: impl Lanes,
        input: &[impl Element],
        bias: &[f32],
        output: &mut [impl Element],
    ) {
        let (mean, scale) = self.statistics(lanes, input);
        for at in lanes.starts(input.len()) {
            let normal = (lanes.load(&input[at..]) - mean) * scale;
            normal
                .mul_add(lanes.load(&self.weight[at..]), lanes.load(&bias[at..]))
                .store(&mut output[at..]);
        }
    }

    /// Turns the output's `gradient` into the input's, and adds the weight's to `weight_sum`.
    #[inline(always)]
    fn backward(
        self,
        lanes: impl Lanes,
        input: &[impl Element],
        gradient: &mut [impl Element],
        weight_sum: &mut [f32],
    ) {
        let (mean, scale) = self.statistics(lanes, input);
        let (mut sum, mut along_normal) = (lanes.splat(0.0), lanes.splat(0.0));
        for at in lanes.starts(input.len()) {
            let (normal, upstream) =
                ((lanes.load(&input[at..]) - mean) * scale, lanes.load(&gradient[at..]));
            upstream.mul_add(normal, lanes.load(&weight_sum[at..])).store(&mut weight_sum[at..]);
            let weighted = upstream * lanes.load(&self.weight[at..]);
            (sum, along_normal) = (sum + weighted, weighted.mul_add(normal, along_normal));
        }
        let (shift, slope) =
            (sum.sum() / input.len() as f32, along_normal.sum() / input.len() as f32);
        for at in lanes.starts(input.len()) {
            let normal = (lanes.load(&input[at..]) - mean) * scale;
            let weighted = lanes.load(&gradient[at..]) * lanes.load(&self.weight[at..]);
            ((weighted - shift - normal * slope) * scale).store(&mut gradient[at..]);
        }
    }
}
