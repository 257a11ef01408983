//! Adds up the gradients that our CPU kernels give to one tensor, in place and on all threads.
//!
//! Burn would add them on one thread, and begin a new set of gradients in each backward pass.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::mem;

use burn::Tensor;
use burn::backend::{
    BackendTensor, DispatchKindConversion, DispatchTensor, DispatchTensorKind as Kind, Flex,
};
use burn::tensor::DType;
use burn_autodiff::NodeId;
use burn_flex::FlexTensor;

use crate::kernels::add_on_cpu;

thread_local! {
    /// The sums of the backward pass that this thread is running.
    static CURRENT: RefCell<Option<GradientSums>> = const { RefCell::new(None) };
}

/// What the CPU's kernels have given to some parameters, over any number of backward passes.
///
/// What any other operation gives them is in each pass's own `Gradients`, as ever.
#[derive(Debug, Default)]
pub struct GradientSums {
    parameters: HashMap<NodeId, Option<FlexTensor>>,
    /// The computed tensors for which Burn is known to hold a gradient.
    reached: HashSet<NodeId>,
}

impl GradientSums {
    /// Begins a sum for `parameter`.
    pub fn open<const D: usize>(&mut self, parameter: Tensor<D>) {
        self.parameters.extend(node_of(parameter).map(|node| (node, None)));
    }

    /// Ends the sum for `parameter`.
    pub fn take<const D: usize>(&mut self, parameter: Tensor<D>) -> Option<Tensor<D>> {
        self.parameters.remove(&node_of(parameter)?)?.map(Tensor::from_primitive::<Flex>)
    }

    /// Collects from the backward passes that `work` runs on this thread.
    pub fn during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Lent<'a> {
            owner: &'a mut GradientSums,
            outer: Option<GradientSums>,
        }

        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                *self.owner = CURRENT.replace(self.outer.take()).unwrap_or_default();
                self.owner.reached.clear();
            }
        }

        let _lent = Lent { outer: CURRENT.replace(Some(mem::take(self))), owner: self };
        work()
    }
}

fn node_of<const D: usize>(tensor: Tensor<D>) -> Option<NodeId> {
    Some(super::detach(tensor).1.node?.0.id())
}

/// Takes in a `gradient` for `node`, and returns what is left to give to Burn.
///
/// `earlier` takes the gradient that Burn holds for it.
pub(super) fn gather(
    node: NodeId,
    is_leaf: bool,
    gradient: DispatchTensor,
    earlier: impl FnOnce() -> DispatchTensor,
) -> Option<DispatchTensor> {
    let is_ours = matches!(&gradient.kind, Kind::Flex(BackendTensor::Float(term)) if matches!(term.dtype(), DType::F32 | DType::BF16));
    if !is_ours {
        return Some(gradient);
    }
    if let Some(sum) = current(|sums| sums.parameters.get_mut(&node).map(Option::take)).flatten() {
        let sum = sum.into_iter().fold(on_cpu(gradient), add_on_cpu);
        current(|sums| sums.parameters.insert(node, Some(sum)));
        return None;
    }
    if is_leaf || current(|sums| sums.reached.insert(node)).unwrap_or(true) {
        return Some(gradient);
    }
    let sum = add_on_cpu(on_cpu(gradient), on_cpu(earlier()));
    Some(DispatchTensor::from_backend(BackendTensor::<Flex>::Float(sum)))
}

/// The borrow must end before other threads are waited for, as this one may run anything meanwhile.
fn current<T>(change: impl FnOnce(&mut GradientSums) -> T) -> Option<T> {
    CURRENT.with_borrow_mut(|sums| sums.as_mut().map(change))
}

fn on_cpu(gradient: DispatchTensor) -> FlexTensor {
    let tensor: BackendTensor<Flex> =
        DispatchTensor::try_into_backend(gradient).expect("a tensor's gradients are on one device");
    tensor.float()
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;

    use super::*;
    use crate::kernels::Kernels;
    use crate::read_floats;

    #[test]
    fn sums_are_burns_own_when_kernels_and_plain_operations_share_tensors() {
        let gradients = |collects: bool| {
            let (kernels, mut sums) = (Kernels::new(), GradientSums::default());
            let leaf = || Tensor::from_data([[1.0, -2.0], [3.0, 1.0]], &Device::flex().autodiff());
            let [opened, other]: [Tensor<2>; 2] = [(); 2].map(|()| leaf().require_grad());
            let mut totals = [(); 2].map(|()| Tensor::<2>::zeros([2, 2], &Device::flex()));
            sums.open(opened.clone());
            for _ in 0..2 {
                let linear = |input: &Tensor<2>, weight: &Tensor<2>| {
                    kernels
                        .linear(input.clone(), weight.clone(), None, Some(input.clone()))
                        .unwrap()
                };
                let shared = linear(&other, &opened) + opened.clone();
                let loss = (linear(&linear(&shared, &other), &opened) * shared).sum();
                let pass = if collects { sums.during(|| loss.backward()) } else { loss.backward() };
                for (total, leaf) in totals.iter_mut().zip([&opened, &other]) {
                    *total = total.clone() + leaf.grad(&pass).unwrap();
                }
            }
            let collected = sums.take(opened);
            assert_eq!(collected.is_some(), collects);
            let [opened, other] = totals;
            [collected.into_iter().fold(opened, Tensor::add), other]
                .map(|it| read_floats(it).unwrap())
        };
        assert_eq!(gradients(true), gradients(false));
    }
}
