//! Takes tensors out of Burn's graph, and puts a kernel's result back in with its backward pass.

use std::fmt;

use burn::Tensor;
use burn::backend::Flex;
use burn::tensor::{DType, GradientCheckpointingStrategy as Strategy};
use burn_autodiff::Autodiff;
use burn_autodiff::checkpoint::base::Checkpointer;
use burn_autodiff::checkpoint::strategy::{
    BalancedCheckpointing, CheckpointStrategy, NoCheckpointing,
};
use burn_autodiff::grads::Gradients;
use burn_autodiff::ops::{Backward, NodeGuard, Ops, OpsKind};
use burn_flex::FlexTensor;

use super::Host;

type Recorded = <Autodiff<Flex> as burn::backend::BackendTypes>::FloatTensorPrimitive;

const ON_CPU: &str = "kernels are chosen by their tensors' device";

/// An input's place in the graph. The default is that of an input that is absent or outside it.
#[derive(Default)]
pub(in crate::kernels) struct Link {
    node: Option<(NodeGuard, Strategy)>,
    wants_gradient: bool,
}

impl Link {
    pub(in crate::kernels) fn wants_gradient(&self) -> bool {
        self.wants_gradient
    }

    /// Like [`detach`], but a transposed matrix is not copied. Read it through [`Host::matrix`].
    pub(in crate::kernels) fn matrix(tensor: Tensor<2>) -> (Host, Self) {
        let (tensor, link) = Self::split(tensor);
        (Host::dense(tensor, true), link)
    }

    /// Like [`detach`], for an input that may be absent.
    pub(in crate::kernels) fn optional<const D: usize>(
        tensor: Option<Tensor<D>>,
    ) -> (Option<Host>, Self) {
        let (host, link) = tensor.map(detach).unzip();
        (host, link.unwrap_or_default())
    }

    fn split<const D: usize>(tensor: Tensor<D>) -> (FlexTensor, Self) {
        let Some(strategy) = tensor.gradient_checkpointing_strategy() else {
            return (tensor.try_into_primitive::<Flex>().expect(ON_CPU), Self::default());
        };
        let recorded = match strategy {
            Strategy::Disabled => tensor.try_into_primitive::<Autodiff<Flex, NoCheckpointing>>(),
            Strategy::Balanced => {
                tensor.try_into_primitive::<Autodiff<Flex, BalancedCheckpointing>>()
            }
        };
        let recorded = recorded.expect(ON_CPU);
        let wants_gradient = recorded.is_tracked();
        let (tensor, node) = recorded.into_parts();
        (tensor, Self { node: Some((node, strategy)), wants_gradient })
    }
}

/// A tensor's memory in row-major order, and its place in the graph.
pub(in crate::kernels) fn detach<const D: usize>(tensor: Tensor<D>) -> (Host, Link) {
    let (tensor, link) = Link::split(tensor);
    (Host::dense(tensor, false), link)
}

/// Makes `output` a function of `inputs`.
///
/// `backward` gets the output's gradient and which inputs want one, and gives at least those.
pub(in crate::kernels) fn attach<const D: usize, const N: usize>(
    output: Host,
    inputs: [Link; N],
    backward: impl FnOnce(Host, [bool; N]) -> [Option<Host>; N] + Send + 'static,
) -> Tensor<D> {
    let Some(strategy) = inputs.iter().find_map(|link| Some(link.node.as_ref()?.1)) else {
        return output.into_tensor();
    };
    let constant = || Recorded::new(FlexTensor::zeros([1].into(), DType::F32)).node();
    let nodes = inputs.map(|link| link.node.map_or_else(constant, |(node, _)| node));
    let step = Step(backward);
    match strategy {
        Strategy::Disabled => {
            Tensor::from_primitive::<Autodiff<Flex, NoCheckpointing>>(record::<NoCheckpointing, N>(
                step, nodes, output,
            ))
        }
        Strategy::Balanced => {
            Tensor::from_primitive::<Autodiff<Flex, BalancedCheckpointing>>(record::<
                BalancedCheckpointing,
                N,
            >(
                step, nodes, output
            ))
        }
    }
}

fn record<C: CheckpointStrategy, const N: usize>(
    step: impl Backward<Flex, N, State = ()>,
    nodes: [NodeGuard; N],
    output: Host,
) -> Recorded {
    match step.prepare::<C>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish((), output.0),
        OpsKind::UnTracked(step) => step.finish(output.0),
    }
}

struct Step<F>(F);

impl<F, const N: usize> Backward<Flex, N> for Step<F>
where
    F: FnOnce(Host, [bool; N]) -> [Option<Host>; N] + Send + 'static,
{
    type State = ();

    fn backward(self, ops: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let upstream = Host::dense(gradients.consume::<Flex>(&ops.node), false);
        let results = self.0(upstream, ops.parents.each_ref().map(Option::is_some));
        for (parent, gradient) in ops.parents.into_iter().zip(results) {
            if let Some(parent) = parent {
                gradients.register::<Flex>(parent.id, gradient.expect("this gradient is wanted").0);
            }
        }
    }
}

impl<F> fmt::Debug for Step<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an emberloom kernel")
    }
}
