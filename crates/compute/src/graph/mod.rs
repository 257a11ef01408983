//! Takes tensors out of Burn's graph, and puts a result back in with a backward pass of our own.

mod sums;

use std::fmt;

use burn::Tensor;
use burn::backend::{
    Backend, BackendTensor, DispatchAutodiffContext, DispatchKindConversion, DispatchTensor,
    DispatchTensorKind as Kind, Flex,
};
use burn::tensor::{DType, GradientCheckpointingStrategy as Strategy};
use burn_autodiff::Autodiff;
use burn_autodiff::checkpoint::base::Checkpointer;
use burn_autodiff::checkpoint::strategy::{BalancedCheckpointing, NoCheckpointing};
use burn_autodiff::grads::Gradients;
use burn_autodiff::ops::{Backward, NodeGuard, Ops};
use burn_flex::FlexTensor;

pub use self::sums::GradientSums;
use crate::timer::TimedOperation;

type Recorded<B> = <Autodiff<B> as burn::backend::BackendTypes>::FloatTensorPrimitive;

/// Runs `$body` on the tensor in `$kind`, and names the variant that held it `$wrap`.
macro_rules! on_backend {
    ($kind:expr, |$tensor:ident, $wrap:pat_param| $body:expr) => {
        match $kind {
            Kind::Flex($tensor) => {
                let $wrap = Kind::Flex;
                $body
            }
            #[cfg(feature = "gpu")]
            Kind::Cube($tensor) => {
                let $wrap = Kind::Cube;
                $body
            }
            _ => panic!("this needs a device that `DeviceChoice` gives"),
        }
    };
}

/// An input's place in the graph. The default is that of an input that is absent or outside it.
#[derive(Default)]
pub(crate) struct Link {
    node: Option<(NodeGuard, Strategy)>,
    wants_gradient: bool,
    /// Whether its gradient outlasts the backward pass, as a parameter's does.
    is_leaf: bool,
}

impl Link {
    pub(crate) fn wants_gradient(&self) -> bool {
        self.wants_gradient
    }
}

/// A tensor outside the graph, and its place in it.
pub(crate) fn detach<const D: usize>(tensor: Tensor<D>) -> (Tensor<D>, Link) {
    let (strategy, kind) =
        (tensor.gradient_checkpointing_strategy(), tensor.clone().into_dispatch().kind);
    let (Some(strategy), Kind::Autodiff(kind)) = (strategy, kind) else {
        return (tensor, Link::default());
    };
    let node = on_backend!(*kind, |recorded, _| recorded.autodiff().node());
    let link = Link {
        node: Some((node, strategy)),
        wants_gradient: tensor.is_tracked(),
        is_leaf: tensor.is_require_grad(),
    };
    (tensor.inner(), link)
}

/// Makes `output` a function of `inputs`.
///
/// `backward` gets the output's gradient and which inputs want one, and gives at least those.
/// If it is attached within a timed operation, its time goes to that operation.
pub(crate) fn attach<const D: usize, const N: usize>(
    output: Tensor<D>,
    inputs: [Link; N],
    backward: impl FnOnce(Tensor<D>, [bool; N]) -> [Option<DispatchTensor>; N] + Send + 'static,
) -> Tensor<D> {
    let Some(strategy) = inputs.iter().find_map(|link| Some(link.node.as_ref()?.1)) else {
        return output;
    };
    let constant = || Recorded::<Flex>::new(FlexTensor::zeros([1].into(), DType::F32)).node();
    let are_leaves = inputs.each_ref().map(|link| link.is_leaf);
    let nodes = inputs.map(|link| link.node.map_or_else(constant, |(node, _)| node));
    let operation = TimedOperation::current();
    let pass = Box::new(move |upstream, wanted| {
        let pass = || backward(Tensor::from_dispatch(upstream), wanted);
        match operation {
            Some(operation) => operation.time(pass),
            None => pass(),
        }
    });
    let step = Step { pass, are_leaves };
    let kind = on_backend!(output.into_dispatch().kind, |output, wrap| wrap(
        step.record(nodes, output, strategy)
    ));
    let autodiff = DispatchAutodiffContext::Enabled(strategy);
    Tensor::from_dispatch(DispatchTensor { kind: Kind::Autodiff(Box::new(kind)), autodiff })
}

struct Step<const N: usize> {
    pass: Box<BackwardPass<N>>,
    are_leaves: [bool; N],
}

type BackwardPass<const N: usize> =
    dyn FnOnce(DispatchTensor, [bool; N]) -> [Option<DispatchTensor>; N] + Send;

impl<const N: usize> Step<N> {
    fn record<B: Backend>(
        self,
        nodes: [NodeGuard; N],
        output: BackendTensor<B>,
        strategy: Strategy,
    ) -> BackendTensor<B>
    where
        DispatchTensor: DispatchKindConversion<B>,
    {
        let output = output.float();
        BackendTensor::Autodiff(match strategy {
            Strategy::Disabled => Backward::<B, N>::prepare::<NoCheckpointing>(self, nodes)
                .compute_bound()
                .stateless(output),
            Strategy::Balanced => Backward::<B, N>::prepare::<BalancedCheckpointing>(self, nodes)
                .compute_bound()
                .stateless(output),
        })
    }
}

impl<B: Backend, const N: usize> Backward<B, N> for Step<N>
where
    DispatchTensor: DispatchKindConversion<B>,
{
    type State = ();

    fn backward(self, ops: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let upstream = BackendTensor::<B>::Float(gradients.consume::<B>(&ops.node));
        let wanted = ops.parents.each_ref().map(Option::is_some);
        let results = (self.pass)(DispatchTensor::from_backend(upstream), wanted);
        for ((parent, gradient), is_leaf) in
            ops.parents.into_iter().zip(results).zip(self.are_leaves)
        {
            let Some(parent) = parent else { continue };
            let earlier = || {
                DispatchTensor::from_backend(BackendTensor::<B>::Float(
                    gradients.consume::<B>(&parent),
                ))
            };
            let gradient = gradient.expect("this gradient is wanted");
            if let Some(gradient) = sums::gather(parent.id, is_leaf, gradient, earlier) {
                let gradient = DispatchTensor::try_into_backend(gradient);
                gradients.register::<B>(
                    parent.id,
                    gradient.expect("it is on its input's device").float(),
                );
            }
        }
    }
}

impl<const N: usize> fmt::Debug for Step<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an emberloom operation")
    }
}
