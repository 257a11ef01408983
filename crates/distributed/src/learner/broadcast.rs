use burn::Tensor;
use burn::module::Module;
use emberloom_compute::state::{Mapper, map_module};
use emberloom_core::Result;

use crate::World;

/// `model` with the float tensors of rank 0. Each is summed with the zeros of the other ranks.
pub(super) fn broadcast<M: Module>(model: M, world: &World) -> Result<M> {
    let mut broadcast = Broadcast(world, Ok(()));
    let model = map_module(model, &mut broadcast);
    broadcast.1.map(|()| model)
}

struct Broadcast<'a>(&'a World, Result<()>);

impl Mapper for Broadcast<'_> {
    fn float<const D: usize>(&mut self, _: &str, tensor: Tensor<D>) -> Tensor<D> {
        let (own, len) = (tensor.clone().without_autodiff(), tensor.shape().num_elements());
        if self.1.is_err() || len == 0 {
            return tensor;
        }
        let term = if self.0.is_first() { own } else { own.zeros_like() };
        match self.0.communicator().sum_tensors(vec![term.reshape([1, len])]) {
            Ok(mut sum) => {
                let first = sum.remove(0).reshape(tensor.dims());
                let first = if tensor.device().is_autodiff() { first.autodiff() } else { first };
                first.set_require_grad(tensor.is_require_grad())
            }
            Err(error) => {
                self.1 = Err(error);
                tensor
            }
        }
    }
}
