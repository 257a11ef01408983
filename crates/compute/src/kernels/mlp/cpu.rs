//! The activation is applied to the first product's sums while they are in the cache. The backward
//! pass does the same with its slope, which gives the activation's result again for nothing.

use burn::Tensor;

use super::Activation;
use crate::kernels::cpu::{
    Cpu, Element, Finished, Host, Isa, Lanes, Product, attach, detach_as, detach_optional,
    vectorize,
};
use crate::kernels::linear::cpu::Layer;
use crate::kernels::{gelu, swiglu};

pub(super) fn mlp<E: Element>(
    cpu: &Cpu,
    input: Tensor<2>,
    [first, second]: [Tensor<2>; 2],
    [first_bias, second_bias]: [Option<Tensor<1>>; 2],
    activation: Activation,
    residual: Option<Tensor<2>>,
) -> Tensor<2> {
    let (input, input_link) = detach_as::<E, 2>(input);
    let (first, [first_link, first_bias_link]) = Layer::detach(cpu, first, first_bias);
    let (second, [second_link, second_bias_link]) = Layer::detach(cpu, second, second_bias);
    let (residual, residual_link) = detach_optional(residual);
    let ([rows, _], [_, wide_width], [inner_width, _]) =
        (input.dims(), first.dims(), second.dims());

    let [mut wide, mut inner] = [wide_width, inner_width].map(|width| cpu.alloc([rows, width]));
    match activation {
        Activation::Gelu => project_gelu(cpu.isa, &first, &input, &mut wide, &mut inner),
        Activation::SwiGlu => project_swiglu(cpu.isa, &first, &input, &mut wide, &mut inner),
    }
    let output = second.forward(&inner, residual);

    let cpu = cpu.clone();
    let links =
        [input_link, first_link, first_bias_link, second_link, second_bias_link, residual_link];
    attach(output, links, move |upstream, wanted| {
        let mut inner = cpu.alloc([rows, inner_width]);
        second.for_input(&upstream, |for_inner| match activation {
            Activation::Gelu => undo_gelu(cpu.isa, for_inner, &mut wide, &mut inner),
            Activation::SwiGlu => undo_swiglu(cpu.isa, for_inner, &mut wide, &mut inner),
        });
        let ([_, for_second, for_second_bias], [for_input, for_first, for_first_bias]) =
            rayon::join(
                || second.backward(&inner, &upstream, [false, wanted[3], wanted[4]]),
                || first.backward(&input, &wide, [wanted[0], wanted[1], wanted[2]]),
            );
        [for_input, for_first, for_first_bias, for_second, for_second_bias, Some(upstream.into())]
    })
}

/// Writes the layer's output to `wide`, and its activation to `inner`.
fn project_gelu<E: Element>(
    isa: Isa,
    layer: &Layer,
    input: &Host<E>,
    wide: &mut Host<E>,
    inner: &mut Host<E>,
) {
    let outputs = [wide.matrix_mut(), inner.matrix_mut()];
    layer.project(input, 0..layer.dims()[1], [], outputs, |finished, bias| {
        let Finished { sums, outputs: [mut wide, mut inner], .. } = finished;
        vectorize!(isa, |lanes| {
            for row in 0..sums.shape()[0] {
                let (sums, wide, inner) = (sums.row(row), wide.row(row), inner.row(row));
                for at in lanes.starts(sums.len()) {
                    let sum = bias.added(lanes, sums, at);
                    sum.store(&mut wide[at..]);
                    gelu::cpu::value(lanes, E::stored(sum)).store(&mut inner[at..]);
                }
            }
        });
    });
}

fn project_swiglu<E: Element>(
    isa: Isa,
    layer: &Layer,
    input: &Host<E>,
    wide: &mut Host<E>,
    inner: &mut Host<E>,
) {
    let ([_, width], mut ups) = (inner.dims(), wide.matrix_mut());
    let mut gates = ups.take_columns(width);
    layer.write(input, 0..width, [], gates.whole());
    layer.project(
        input,
        width..2 * width,
        [],
        [gates, ups, inner.matrix_mut()],
        |finished, bias| {
            let Finished { sums, outputs: [mut gates, mut ups, mut inner], .. } = finished;
            vectorize!(isa, |lanes| {
                for row in 0..sums.shape()[0] {
                    let (sums, gates, ups, inner) =
                        (sums.row(row), gates.row(row), ups.row(row), inner.row(row));
                    for at in lanes.starts(sums.len()) {
                        let up = bias.added(lanes, sums, at);
                        up.store(&mut ups[at..]);
                        swiglu::cpu::value(lanes, lanes.load(&gates[at..]), E::stored(up))
                            .store(&mut inner[at..]);
                    }
                }
            });
        },
    );
}

/// Replaces `wide` with its gradient, given that of its activation, and writes the activation to `inner`.
fn undo_gelu<E: Element>(
    isa: Isa,
    for_inner: Product<'_>,
    wide: &mut Host<E>,
    inner: &mut Host<E>,
) {
    for_inner.par_finish(isa, [], [wide.matrix_mut(), inner.matrix_mut()], |finished| {
        let Finished { sums, outputs: [mut wide, mut inner], .. } = finished;
        vectorize!(isa, |lanes| {
            for row in 0..sums.shape()[0] {
                let (sums, wide, inner) = (sums.row(row), wide.row(row), inner.row(row));
                for at in lanes.starts(sums.len()) {
                    let [value, slope] = gelu::cpu::value_and_slope(lanes, lanes.load(&wide[at..]));
                    value.store(&mut inner[at..]);
                    (lanes.load(&sums[at..]) * slope).store(&mut wide[at..]);
                }
            }
        });
    });
}

fn undo_swiglu<E: Element>(
    isa: Isa,
    for_inner: Product<'_>,
    wide: &mut Host<E>,
    inner: &mut Host<E>,
) {
    let ([_, width], mut ups) = (inner.dims(), wide.matrix_mut());
    for_inner.par_finish(isa, [], [ups.take_columns(width), ups, inner.matrix_mut()], |finished| {
        let Finished { sums, outputs: [mut gates, mut ups, mut inner], .. } = finished;
        vectorize!(isa, |lanes| {
            for row in 0..sums.shape()[0] {
                let (sums, gates, ups, inner) =
                    (sums.row(row), gates.row(row), ups.row(row), inner.row(row));
                for at in lanes.starts(sums.len()) {
                    let inputs = [&mut gates[at..], &mut ups[at..]];
                    swiglu::cpu::turn_into_gradients(lanes, inputs, lanes.load(&sums[at..]))
                        .store(&mut inner[at..]);
                }
            }
        });
    });
}
