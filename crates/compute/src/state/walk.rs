//! Walks a Burn module with each tensor's dotted name, such as `h.0.ln_1.weight`.

use burn::Tensor;
use burn::module::{Module, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::{Bool, Int};

/// Looks at a module's tensors.
#[expect(missing_docs, unused_variables)]
pub trait Visitor {
    fn float<const D: usize>(&mut self, name: &str, param: &Param<Tensor<D>>);
    fn int<const D: usize>(&mut self, name: &str, param: &Param<Tensor<D, Int>>) {}
    fn bool<const D: usize>(&mut self, name: &str, param: &Param<Tensor<D, Bool>>) {}
}

/// Replaces a module's tensors.
#[expect(missing_docs, unused_variables)]
pub trait Mapper {
    fn float<const D: usize>(&mut self, name: &str, tensor: Tensor<D>) -> Tensor<D>;

    fn int<const D: usize>(&mut self, name: &str, tensor: Tensor<D, Int>) -> Tensor<D, Int> {
        tensor
    }

    fn bool<const D: usize>(&mut self, name: &str, tensor: Tensor<D, Bool>) -> Tensor<D, Bool> {
        tensor
    }
}

/// Shows `visitor` each tensor, in the order of the module's fields.
pub fn visit_module(module: &impl Module, visitor: &mut impl Visitor) {
    module.visit(&mut Named { path: Vec::new(), inner: visitor });
}

/// Passes each tensor through `mapper`, in the order of the module's fields.
pub fn map_module<M: Module>(module: M, mapper: &mut impl Mapper) -> M {
    module.map(&mut Named { path: Vec::new(), inner: mapper })
}

struct Named<'a, T> {
    path: Vec<String>,
    inner: &'a mut T,
}

impl<T: Visitor> ModuleVisitor for Named<'_, T> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.inner.float(&self.path.join("."), param);
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<D, Int>>) {
        self.inner.int(&self.path.join("."), param);
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<D, Bool>>) {
        self.inner.bool(&self.path.join("."), param);
    }
}

impl<T: Mapper> ModuleMapper for Named<'_, T> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|tensor| self.inner.float(&self.path.join("."), tensor))
    }

    fn map_int<const D: usize>(&mut self, param: Param<Tensor<D, Int>>) -> Param<Tensor<D, Int>> {
        param.map(|tensor| self.inner.int(&self.path.join("."), tensor))
    }

    fn map_bool<const D: usize>(
        &mut self,
        param: Param<Tensor<D, Bool>>,
    ) -> Param<Tensor<D, Bool>> {
        param.map(|tensor| self.inner.bool(&self.path.join("."), tensor))
    }
}
