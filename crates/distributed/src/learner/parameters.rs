//! Finds a module's trained tensors, and replaces them.

use std::collections::HashMap;

use burn::Tensor;
use burn::module::{Module, Param, ParamId};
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

pub(super) fn is_trained<const D: usize>(tensor: &Tensor<D>) -> bool {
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
        self.trained.iter().map(Parameter::size).sum()
    }

    /// Takes out the trained parameters as matrices, so that they can be updated in place. The module
    /// is of no use until they are [put back](Self::put).
    pub(super) fn take<M: Module>(&self, model: M) -> (M, Vec<Tensor<2>>) {
        struct Take<'a>(&'a [Parameter], Vec<Tensor<2>>);

        impl Mapper for Take<'_> {
            fn float<const D: usize>(&mut self, _: &str, tensor: Tensor<D>) -> Tensor<D> {
                if !is_trained(&tensor) {
                    return tensor;
                }
                let stand_in = Tensor::empty([1; D], &tensor.device()).require_grad();
                self.1.push(tensor.inner().reshape(self.0[self.1.len()].matrix_shape()));
                stand_in
            }
        }

        let mut take = Take(&self.trained, Vec::new());
        (map_module(model, &mut take), take.1)
    }

    pub(super) fn put<M: Module>(&self, hollow: M, values: Vec<Tensor<2>>) -> M {
        struct Put<I>(I);

        impl<'a, I: Iterator<Item = (&'a Parameter, Tensor<2>)>> Mapper for Put<I> {
            fn float<const D: usize>(&mut self, _: &str, tensor: Tensor<D>) -> Tensor<D> {
                if !is_trained(&tensor) {
                    return tensor;
                }
                let (parameter, value) = self.0.next().expect("each parameter has a value");
                let shape: [usize; D] = std::array::from_fn(|axis| parameter.shape[axis]);
                Tensor::from_inner(value.reshape(shape)).require_grad()
            }
        }

        map_module(hollow, &mut Put(self.trained.iter().zip(values)))
    }
}
