//! Sums the gradients of a step's backward passes.

use burn::Tensor;
use burn::module::{Module, Param};
use burn::tensor::Gradients;
use emberloom_compute::state::{Visitor, visit_module};
use emberloom_compute::{GradientSums, LossSum, StepContext};
use emberloom_core::Result;

use super::parameters::is_trained;
use crate::Parameter;

pub(super) struct Accumulator<'a, M> {
    model: &'a M,
    trained: &'a [Parameter],
    /// What the CPU's kernels add up in place.
    in_place: GradientSums,
    /// The rest, for each trained parameter.
    sums: Vec<Option<Tensor<2>>>,
}

impl<'a, M: Module> Accumulator<'a, M> {
    pub(super) fn new(model: &'a M, trained: &'a [Parameter]) -> Self {
        struct Open(GradientSums);

        impl Visitor for Open {
            fn float<const D: usize>(&mut self, _: &str, param: &Param<Tensor<D>>) {
                if is_trained(&param.val()) {
                    self.0.open(param.val());
                }
            }
        }

        let mut open = Open(GradientSums::default());
        visit_module(model, &mut open);
        Self { model, trained, in_place: open.0, sums: vec![None; trained.len()] }
    }

    pub(super) fn backward(&mut self, context: &StepContext, loss: &LossSum) -> Result<()> {
        let Self { model, trained, in_place, sums } = self;
        in_place.during(|| {
            context.backward(loss, |pass| add(*model, Source::Pass(pass), trained, sums))
        })
    }

    /// A gradient for each trained parameter that a loss has depended on.
    pub(super) fn finish(mut self) -> Vec<Option<Tensor<2>>> {
        add(self.model, Source::InPlace(self.in_place), self.trained, &mut self.sums);
        self.sums
    }
}

enum Source {
    Pass(Gradients),
    InPlace(GradientSums),
}

fn add(model: &impl Module, source: Source, trained: &[Parameter], sums: &mut [Option<Tensor<2>>]) {
    struct Add<I>(Source, I);

    impl<'a, I: Iterator<Item = (&'a Parameter, &'a mut Option<Tensor<2>>)>> Visitor for Add<I> {
        fn float<const D: usize>(&mut self, _: &str, param: &Param<Tensor<D>>) {
            if is_trained(&param.val())
                && let Some((parameter, sum)) = self.1.next()
                && let Some(gradient) = match &mut self.0 {
                    Source::Pass(gradients) => param.val().grad_remove(gradients),
                    Source::InPlace(sums) => sums.take(param.val()),
                }
            {
                let gradient = gradient.reshape(parameter.matrix_shape());
                *sum = Some(sum.take().into_iter().fold(gradient, Tensor::add));
            }
        }
    }

    visit_module(model, &mut Add(source, trained.iter().zip(sums)));
}
