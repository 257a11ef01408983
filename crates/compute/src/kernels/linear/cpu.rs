use std::ops::Range;

use burn::Tensor;

use crate::graph::Link;
use crate::kernels::cpu::{
    Cpu, Element, Finished, Gradient, Host, Lanes, Matrix, MatrixMut, Product, Vector, attach,
    detach_as, detach_matrix, detach_optional, vectorize,
};

pub(super) fn linear<E: Element>(
    cpu: &Cpu,
    input: Tensor<2>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
    residual: Option<Tensor<2>>,
) -> Tensor<2> {
    let (input, input_link) = detach_as::<E, 2>(input);
    let (layer, [weight_link, bias_link]) = Layer::detach(cpu, weight, bias);
    let (residual, residual_link) = detach_optional(residual);
    let output = layer.forward(&input, residual);
    attach(output, [input_link, weight_link, bias_link, residual_link], move |upstream, wanted| {
        let [for_input, for_weight, for_bias] =
            layer.backward(&input, &upstream, [wanted[0], wanted[1], wanted[2]]);
        [for_input, for_weight, for_bias, Some(upstream.into())]
    })
}

/// A weight and its bias.
pub(in crate::kernels) struct Layer {
    cpu: Cpu,
    /// `[inputs, outputs]`, in either order.
    weight: Host,
    bias: Option<Host>,
}

impl Layer {
    pub(in crate::kernels) fn detach(
        cpu: &Cpu,
        weight: Tensor<2>,
        bias: Option<Tensor<1>>,
    ) -> (Self, [Link; 2]) {
        let ((weight, weight_link), (bias, bias_link)) =
            (detach_matrix(weight), detach_optional(bias));
        (Self { cpu: cpu.clone(), weight, bias }, [weight_link, bias_link])
    }

    pub(in crate::kernels) fn dims(&self) -> [usize; 2] {
        self.weight.dims()
    }

    pub(in crate::kernels) fn forward<E: Element>(
        &self,
        input: &Host<E>,
        residual: Option<Host<E>>,
    ) -> Host<E> {
        let ([rows, _], [_, width]) = (input.dims(), self.dims());
        let mut output = self.cpu.alloc([rows, width]);
        match residual {
            Some(residual) => self.write(input, 0..width, [residual.matrix()], output.matrix_mut()),
            None => self.write(input, 0..width, [], output.matrix_mut()),
        }
        output
    }

    /// Writes some `columns` of the output, with `terms` added.
    pub(in crate::kernels) fn write<E: Element, const N: usize>(
        &self,
        input: &Host<E>,
        columns: Range<usize>,
        terms: [Matrix<'_, E>; N],
        output: MatrixMut<'_, E>,
    ) {
        self.project(input, columns, terms, [output], |finished, bias| {
            let Finished { sums, inputs, outputs: [mut output], .. } = finished;
            vectorize!(self.cpu.isa, |lanes| {
                for row in 0..sums.shape()[0] {
                    let (sums, terms, output) =
                        (sums.row(row), inputs.map(|it| it.row(row)), output.row(row));
                    for at in lanes.starts(sums.len()) {
                        let mut sum = bias.added(lanes, sums, at);
                        for terms in terms {
                            sum = sum + lanes.load(&terms[at..]);
                        }
                        sum.store(&mut output[at..]);
                    }
                }
            });
        });
    }

    /// [`Product::par_finish`] for `input` times some `columns` of the weight, with the sums' bias.
    pub(in crate::kernels) fn project<E: Element, const INPUTS: usize, const OUTPUTS: usize>(
        &self,
        input: &Host<E>,
        columns: Range<usize>,
        inputs: [Matrix<'_, E>; INPUTS],
        outputs: [MatrixMut<'_, E>; OUTPUTS],
        finish: impl Fn(Finished<'_, E, INPUTS, OUTPUTS>, Bias<'_>) + Sync,
    ) {
        let (input, bias) =
            (input.matrix(), self.bias.as_ref().map(|bias| &bias.values()[columns.clone()]));
        let weight = self.cpu.weight::<E>(
            &self.weight,
            self.weight.matrix().columns(columns),
            input.shape()[0],
        );
        Product::new(input, &weight).par_finish(self.cpu.isa, inputs, outputs, |finished| {
            let bias = Bias(bias.map(|bias| &bias[finished.columns.clone()]));
            finish(finished, bias);
        });
    }

    /// Calls `work` with the product that is the input's gradient.
    pub(in crate::kernels) fn for_input<E: Element, T>(
        &self,
        upstream: &Host<E>,
        work: impl FnOnce(Product<'_>) -> T,
    ) -> T {
        let (upstream, weight) = (upstream.matrix(), self.weight.matrix().transposed());
        work(Product::new(
            upstream,
            &self.cpu.weight::<E>(&self.weight, weight, upstream.shape()[0]),
        ))
    }

    /// The `wanted` gradients, of the input, the weight and the bias.
    pub(in crate::kernels) fn backward<E: Element>(
        &self,
        input: &Host<E>,
        upstream: &Host<E>,
        wanted: [bool; 3],
    ) -> [Option<Gradient>; 3] {
        let for_input = || self.for_input(upstream, |product| self.cpu.matmul::<E>(product)).into();
        // In the weight's own order, or the learner would have to copy it into that.
        let for_weight = || {
            let (input, upstream) = (input.matrix(), upstream.matrix());
            if self.weight.is_transposed() {
                self.cpu
                    .matmul::<f32>(Product::new(upstream.transposed(), input))
                    .transposed()
                    .into()
            } else {
                self.cpu.matmul::<f32>(Product::new(input.transposed(), upstream)).into()
            }
        };
        let for_bias = || self.cpu.sum_rows(upstream.values(), self.dims()[1]).into();
        // The weight's product has few and long tasks, so those of the others fill the gaps.
        let (for_weight, (for_input, for_bias)) = rayon::join(
            || wanted[1].then(for_weight),
            || (wanted[0].then(for_input), wanted[2].then(for_bias)),
        );
        [for_input, for_weight, for_bias]
    }
}

/// The bias of some columns, if there is one.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Bias<'a>(Option<&'a [f32]>);

impl Bias<'_> {
    /// The vector of `sums` that starts `at`, plus its bias.
    #[inline(always)]
    pub(in crate::kernels) fn added<L: Lanes>(
        self,
        lanes: L,
        sums: &[f32],
        at: usize,
    ) -> Vector<L> {
        match self.0 {
            Some(bias) => lanes.load(&sums[at..]) + lanes.load(&bias[at..]),
            None => lanes.load(&sums[at..]),
        }
    }
}
