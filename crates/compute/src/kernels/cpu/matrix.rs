//! Borrowed blocks of matrices.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

use super::prefetch::Region;

/// A block of a row-major matrix, or the transpose of one.
#[derive(Clone, Copy, Debug)]
pub(in crate::kernels) struct Matrix<'a, E = f32> {
    /// Starts at the first element, and includes the last.
    values: &'a [E],
    shape: [usize; 2],
    /// One of the two is 1.
    strides: [usize; 2],
}

impl<'a, E: Copy> Matrix<'a, E> {
    pub(in crate::kernels) fn new(values: &'a [E], shape: [usize; 2]) -> Self {
        Self { values: &values[..shape[0] * shape[1]], shape, strides: [shape[1], 1] }
    }

    #[inline]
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
    pub(in crate::kernels) fn row(&self, row: usize) -> &'a [E] {
        assert!(self.is_row_major());
        &self.values[row * self.strides[0]..][..self.shape[1]]
    }

    /// Where it lies in memory.
    #[inline]
    pub(in crate::kernels) fn region(self) -> Region {
        let Self { shape, strides, .. } =
            if self.is_row_major() { self } else { self.transposed() };
        Region::new(self.values.as_ptr(), shape, strides[0])
    }

    /// The same memory as wider elements, if its rows hold whole and aligned ones.
    #[inline]
    pub(super) fn cast<T: Pod>(self) -> Option<Matrix<'a, T>>
    where
        E: Pod,
    {
        let ([rows, columns], [stride, _]) = (self.shape, self.strides);
        let ratio = size_of::<T>() / size_of::<E>();
        let values =
            bytemuck::try_cast_slice(&self.values[..(rows - 1) * stride + columns]).ok()?;
        let is_whole = self.is_row_major() && stride.is_multiple_of(ratio);
        is_whole.then(|| Matrix {
            values,
            shape: [rows, columns / ratio],
            strides: [stride / ratio, 1],
        })
    }
}

/// A block of a row-major matrix that nothing else can reach.
///
/// Blocks that lie side by side interleave in memory, so slices cannot express them.
#[derive(Debug)]
pub(in crate::kernels) struct MatrixMut<'a, E = f32> {
    first: *mut E,
    shape: [usize; 2],
    /// At least the number of columns, so that rows do not overlap.
    stride: usize,
    borrow: PhantomData<&'a mut [E]>,
}

// SAFETY: it is an exclusive borrow of elements.
unsafe impl<E: Send> Send for MatrixMut<'_, E> {}

impl<'a, E: Copy> MatrixMut<'a, E> {
    pub(in crate::kernels) fn new(values: &'a mut [E], shape: [usize; 2]) -> Self {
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

    #[inline]
    fn take(&mut self, axis: usize, count: usize, stride: usize) -> Self {
        assert!(count <= self.shape[axis]);
        let mut taken = Self { ..*self };
        taken.shape[axis] = count;
        self.shape[axis] -= count;
        self.first = self.first.wrapping_add(count * stride);
        taken
    }

    /// Borrows some of it.
    #[inline]
    pub(in crate::kernels) fn block(
        &mut self,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> MatrixMut<'_, E> {
        let mut rest = self.whole();
        rest.take_rows(rows.start);
        rest.take_columns(columns.start);
        rest.take_rows(rows.len()).take_columns(columns.len())
    }

    /// Where it lies in memory.
    #[inline]
    pub(in crate::kernels) fn region(&self) -> Region {
        Region::new(self.first, self.shape, self.stride)
    }

    /// So many columns of each row from `column` on, if it has those and `ROWS` rows.
    #[inline(always)]
    pub(super) fn whole_rows<const ROWS: usize>(
        &mut self,
        column: usize,
        len: usize,
    ) -> Option<[&mut [E]; ROWS]> {
        let (first, stride) = (self.first, self.stride);
        let is_inside =
            self.shape[0] == ROWS && len > 0 && len <= self.shape[1].checked_sub(column)?;
        // SAFETY: the rows are inside this block and apart, and it is borrowed for as long as they live.
        let row =
            |row| unsafe { std::slice::from_raw_parts_mut(first.add(row * stride + column), len) };
        is_inside.then(|| std::array::from_fn(row))
    }

    /// Borrows all of it.
    #[inline]
    pub(in crate::kernels) fn whole(&mut self) -> MatrixMut<'_, E> {
        MatrixMut { borrow: PhantomData, ..*self }
    }

    #[inline]
    pub(in crate::kernels) fn row(&mut self, row: usize) -> &mut [E] {
        assert!(row < self.shape[0]);
        let [_, columns] = self.shape;
        if columns == 0 {
            return &mut [];
        }
        // SAFETY: the row is inside this block, which is borrowed for as long as the slice lives.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.stride), columns) }
    }
}
