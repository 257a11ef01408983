//! Borrowed blocks of matrices.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

/// A block of a row-major matrix, or the transpose of one.
#[derive(Clone, Copy, Debug)]
pub(in crate::kernels) struct Matrix<'a> {
    /// Starts at the first element, and includes the last.
    values: &'a [f32],
    shape: [usize; 2],
    /// One of the two is 1.
    strides: [usize; 2],
}

impl<'a> Matrix<'a> {
    pub(in crate::kernels) fn new(values: &'a [f32], shape: [usize; 2]) -> Self {
        Self { values: &values[..shape[0] * shape[1]], shape, strides: [shape[1], 1] }
    }

    /// `rows` rows that are all `row`.
    pub(in crate::kernels) fn repeated(row: &'a [f32], rows: usize) -> Self {
        Self { values: row, shape: [rows, row.len()], strides: [0, 1] }
    }

    pub(in crate::kernels) fn transposed(self) -> Self {
        let ([rows, columns], [down, across]) = (self.shape, self.strides);
        Self { shape: [columns, rows], strides: [across, down], ..self }
    }

    #[inline]
    pub(in crate::kernels) fn shape(&self) -> [usize; 2] {
        self.shape
    }

    #[inline]
    pub(super) fn is_row_major(&self) -> bool {
        self.strides[1] == 1
    }

    #[inline]
    pub(in crate::kernels) fn rows(self, rows: Range<usize>) -> Self {
        self.narrow(0, rows)
    }

    #[inline]
    pub(in crate::kernels) fn columns(self, columns: Range<usize>) -> Self {
        self.narrow(1, columns)
    }

    #[inline]
    fn narrow(mut self, axis: usize, range: Range<usize>) -> Self {
        assert!(range.start < range.end && range.end <= self.shape[axis]);
        self.values = &self.values[range.start * self.strides[axis]..];
        self.shape[axis] = range.len();
        self
    }

    /// A row of a matrix that is not transposed.
    #[inline]
    pub(in crate::kernels) fn row(&self, row: usize) -> &'a [f32] {
        assert!(self.is_row_major());
        &self.values[row * self.strides[0]..][..self.shape[1]]
    }
}

/// A block of a row-major matrix that nothing else can reach.
///
/// Blocks that lie side by side interleave in memory, so slices cannot express them.
#[derive(Debug)]
pub(in crate::kernels) struct MatrixMut<'a> {
    first: *mut f32,
    shape: [usize; 2],
    /// At least the number of columns, so that rows do not overlap.
    stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it is an exclusive borrow of floats.
unsafe impl Send for MatrixMut<'_> {}

impl<'a> MatrixMut<'a> {
    pub(in crate::kernels) fn new(values: &'a mut [f32], shape: [usize; 2]) -> Self {
        assert!(shape[0].checked_mul(shape[1]).is_some_and(|len| len <= values.len()));
        Self { first: values.as_mut_ptr(), shape, stride: shape[1], borrow: PhantomData }
    }

    #[inline]
    pub(in crate::kernels) fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Removes the first `count` rows, and returns them.
    pub(in crate::kernels) fn take_rows(&mut self, count: usize) -> Self {
        self.take(0, count, self.stride)
    }

    /// Removes the first `count` columns, and returns them.
    pub(in crate::kernels) fn take_columns(&mut self, count: usize) -> Self {
        self.take(1, count, 1)
    }

    fn take(&mut self, axis: usize, count: usize, stride: usize) -> Self {
        assert!(count <= self.shape[axis]);
        let mut taken = Self { ..*self };
        taken.shape[axis] = count;
        self.shape[axis] -= count;
        self.first = self.first.wrapping_add(count * stride);
        taken
    }

    /// Borrows all of it.
    pub(in crate::kernels) fn whole(&mut self) -> MatrixMut<'_> {
        MatrixMut { borrow: PhantomData, ..*self }
    }

    #[inline]
    pub(in crate::kernels) fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.shape[0]);
        let [_, columns] = self.shape;
        if columns == 0 {
            return &mut [];
        }
        // SAFETY: the row is inside this block, which is borrowed for as long as the slice lives.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.stride), columns) }
    }
}
