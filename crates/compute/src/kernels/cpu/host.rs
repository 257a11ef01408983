use std::marker::PhantomData;
use std::sync::Arc;

use burn::Tensor;
use burn::backend::{Flex, TensorMetadata};
use burn_flex::{FlexTensor, Layout};
use burn_std::Bytes;

use super::{Element, Matrix, MatrixMut};

/// A tensor of Burn's CPU backend, seen as memory. Clones share it until one is written to.
#[derive(Clone, Debug)]
pub(in crate::kernels) struct Host<E = f32>(pub(super) FlexTensor, PhantomData<E>);

impl<E: Element> Host<E> {
    pub(super) fn new<const D: usize>(bytes: Bytes, shape: [usize; D]) -> Self {
        Self(FlexTensor::new(bytes, Layout::contiguous(shape.into()), E::dtype()), PhantomData)
    }

    /// The tensor in row-major order. With `keep_transposed`, column-major order will do too.
    pub(super) fn dense(tensor: FlexTensor, keep_transposed: bool) -> Self {
        let is_dense = |tensor: &FlexTensor| tensor.layout().contiguous_offsets().is_some();
        let keep = is_dense(&tensor) || (keep_transposed && is_dense(&tensor.transpose(0, 1)));
        Self(if keep { tensor } else { tensor.to_contiguous() }, PhantomData)
    }

    /// The tensor, outside any graph.
    pub(in crate::kernels) fn into_tensor<const D: usize>(self) -> Tensor<D> {
        Tensor::from_primitive::<Flex>(self.0)
    }

    pub(in crate::kernels) fn dims<const D: usize>(&self) -> [usize; D] {
        self.0.shape().dims()
    }

    /// How many tensors have its memory.
    pub(super) fn owners(&self) -> usize {
        Arc::strong_count(&self.0.data_arc()) - 1
    }

    /// It is the same for all of them.
    pub(super) fn address(&self) -> usize {
        self.0.bytes().as_ptr().addr()
    }

    /// Whether this matrix is in column-major order.
    pub(in crate::kernels) fn is_transposed(&self) -> bool {
        self.0.layout().contiguous_offsets().is_none()
    }

    /// The transpose of this matrix, in the same memory.
    pub(in crate::kernels) fn transposed(&self) -> Self {
        Self(self.0.transpose(0, 1), PhantomData)
    }

    pub(in crate::kernels) fn values(&self) -> &[E] {
        &self.0.storage()[self.extent()]
    }

    pub(in crate::kernels) fn values_mut(&mut self) -> &mut [E] {
        let extent = self.extent();
        &mut self.0.storage_mut()[extent]
    }

    pub(in crate::kernels) fn matrix(&self) -> Matrix<'_, E> {
        let [rows, columns] = self.dims();
        if self.is_transposed() {
            Matrix::new(self.values(), [columns, rows]).transposed()
        } else {
            Matrix::new(self.values(), [rows, columns])
        }
    }

    pub(in crate::kernels) fn matrix_mut(&mut self) -> MatrixMut<'_, E> {
        let shape = self.dims();
        MatrixMut::new(self.values_mut(), shape)
    }

    fn extent(&self) -> std::ops::Range<usize> {
        let layout = self.0.layout();
        layout.start_offset()..layout.start_offset() + layout.num_elements()
    }
}
