//! [`graph`] for tensors that are seen as memory.

use burn::Tensor;
use burn::backend::{BackendTensor, DispatchKindConversion, DispatchTensor, Flex};
use burn_flex::FlexTensor;

use super::{Element, Host};
use crate::graph::{self, Link};

/// A parameter's memory in row-major order, and its place in the graph.
pub(in crate::kernels) fn detach<const D: usize>(tensor: Tensor<D>) -> (Host, Link) {
    detach_as(tensor)
}

/// Like [`detach`], for activations.
pub(in crate::kernels) fn detach_as<E: Element, const D: usize>(
    tensor: Tensor<D>,
) -> (Host<E>, Link) {
    let (tensor, link) = graph::detach(tensor);
    (Host::dense(primitive(tensor), false), link)
}

/// Like [`detach`], but a transposed matrix is not copied. Read it through [`Host::matrix`].
pub(in crate::kernels) fn detach_matrix(tensor: Tensor<2>) -> (Host, Link) {
    let (tensor, link) = graph::detach(tensor);
    (Host::dense(primitive(tensor), true), link)
}

/// Like [`detach`], for an input that may be absent.
pub(in crate::kernels) fn detach_optional<E: Element, const D: usize>(
    tensor: Option<Tensor<D>>,
) -> (Option<Host<E>>, Link) {
    let (host, link) = tensor.map(detach_as).unzip();
    (host, link.unwrap_or_default())
}

/// An input's gradient, of any type.
pub(in crate::kernels) struct Gradient(FlexTensor);

impl<E> From<Host<E>> for Gradient {
    fn from(host: Host<E>) -> Self {
        Self(host.0)
    }
}

/// As [`graph::attach`].
pub(in crate::kernels) fn attach<E: Element, const D: usize, const N: usize>(
    output: Host<E>,
    inputs: [Link; N],
    backward: impl FnOnce(Host<E>, [bool; N]) -> [Option<Gradient>; N] + Send + 'static,
) -> Tensor<D> {
    let erase =
        |Gradient(tensor)| DispatchTensor::from_backend(BackendTensor::<Flex>::Float(tensor));
    graph::attach(output.into_tensor(), inputs, move |upstream, wanted| {
        backward(Host::dense(primitive(upstream), false), wanted)
            .map(|gradient| gradient.map(erase))
    })
}

fn primitive<const D: usize>(tensor: Tensor<D>) -> FlexTensor {
    tensor.try_into_primitive::<Flex>().expect("kernels are chosen by their tensors' device")
}
