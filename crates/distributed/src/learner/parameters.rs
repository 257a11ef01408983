//! Finds a module's trained tensors, collects their gradients, and replaces them.

use std::collections::HashMap;

use burn::Tensor;
use burn::module::{Module, Param, ParamId};
use burn::tensor::Gradients;
use emberloom_compute::state::{Mapper, Visitor, map_module, visit_module};
use emberloom_core::{Error, ErrorKind, Result};

use crate::Parameter;

/// The tensors of a module that is set for training, in the order of its fields.
#[derive(Default)]
pub(super) struct Parameters {
    pub(super) trained: Vec<Parameter>,
    /// The names of frozen parameters, and of state such as running means.
    pub(super) untrained: Vec<String>,
    ids: Vec<ParamId>,
}

/// A gradient for each trained parameter that the loss has depended on.
pub(super) type GradientSums = Vec<Option<Tensor<2>>>;

fn is_trained<const D: usize>(tensor: &Tensor<D>) -> bool {
    tensor.is_require_grad() && !tensor.dims().contains(&0)
}

impl Visitor for Parameters {
    fn float<const D: usize>(&mut self, name: &str, param: &Param<Tensor<D>>) {
        if is_trained(&param.val()) {
            self.trained
                .push(Parameter { name: name.to_owned(), shape: param.val().dims().to_vec() });
            self.ids.push(param.id);
        } else {
            self.untrained.push(name.to_owned());
        }
    }
}

impl Parameters {
    pub(super) fn of(model: &impl Module) -> Result<Self> {
        let mut found = Self::default();
        visit_module(model, &mut found);
        let refuse = |message| Err(Error::new(ErrorKind::InvalidSetting, message));
        if found.trained.is_empty() {
            return refuse("the model has no parameter to train".to_owned());
        }
        let mut names = HashMap::new();
        for (id, Parameter { name, .. }) in found.ids.iter().zip(&found.trained) {
            if let Some(first) = names.insert(id, name) {
                return refuse(format!(
                    "{first} and {name} are clones of one parameter, and would drift apart; keep it in one field"
                ));
            }
        }
        Ok(found)
    }

    /// The number of trained values.
    pub(super) fn size(&self) -> usize {
        self.trained.iter().map(|parameter| parameter.shape.iter().product::<usize>()).sum()
    }

    /// Adds one backward pass's `gradients` to `sums`.
    pub(super) fn accumulate(
        &self,
        model: &impl Module,
        gradients: Gradients,
        sums: &mut GradientSums,
    ) {
        struct Accumulate<I>(Gradients, I);

        impl<'a, I: Iterator<Item = (&'a Parameter, &'a mut Option<Tensor<2>>)>> Visitor for Accumulate<I> {
            fn float<const D: usize>(&mut self, _: &str, param: &Param<Tensor<D>>) {
                if is_trained(&param.val())
                    && let Some((parameter, sum)) = self.1.next()
                    && let Some(gradient) = param.val().grad_remove(&mut self.0)
                {
                    let gradient = gradient.reshape(parameter.matrix_shape());
                    *sum = Some(sum.take().into_iter().fold(gradient, Tensor::add));
                }
            }
        }

        visit_module(model, &mut Accumulate(gradients, self.trained.iter().zip(sums)));
    }

    /// Replaces each trained parameter, in order, with what `update` makes of it as a matrix.
    pub(super) fn replace<M: Module>(
        &self,
        model: M,
        update: impl FnMut(&Parameter, Tensor<2>) -> Result<Tensor<2>>,
    ) -> Result<M> {
        struct Replace<'a, F> {
            parameters: std::slice::Iter<'a, Parameter>,
            update: F,
            outcome: Result<()>,
        }

        impl<F: FnMut(&Parameter, Tensor<2>) -> Result<Tensor<2>>> Mapper for Replace<'_, F> {
            fn float<const D: usize>(&mut self, name: &str, tensor: Tensor<D>) -> Tensor<D> {
                let is_next = self.outcome.is_ok() && is_trained(&tensor);
                let Some(parameter) = is_next.then(|| self.parameters.next()).flatten() else {
                    return tensor;
                };
                let (shape, device) = (tensor.dims(), tensor.device());
                // The tensor is handed over, not cloned, so that it can be updated in place.
                match (self.update)(parameter, tensor.inner().reshape(parameter.matrix_shape())) {
                    Ok(value) => Tensor::from_inner(value.reshape(shape)).require_grad(),
                    Err(error) => {
                        self.outcome = Err(error.context(format_args!("updating {name}")));
                        Tensor::empty(shape, &device)
                    }
                }
            }
        }

        let mut mapper = Replace { parameters: self.trained.iter(), update, outcome: Ok(()) };
        let model = map_module(model, &mut mapper);
        mapper.outcome.map(|()| model)
    }
}
