//! What the CPU kernels are built from.
//!
//! Each kernel gives the same bits on any number of threads: wherever work is summed, it is divided
//! by fixed sizes and added in a fixed order.

mod autodiff;
mod element;
mod gemm;
mod host;
mod isa;
mod matrix;
mod pool;
mod prefetch;
mod room;
mod rows;
mod shuffles;
mod simd;
mod weights;

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use burn_flex::FlexTensor;
use rayon::prelude::*;

pub(super) use self::autodiff::{
    Gradient, attach, detach, detach_as, detach_matrix, detach_optional,
};
pub(super) use self::element::{Element, typed};
pub(super) use self::gemm::{BLOCK_ROWS, Finished, Format, Panels, Product};
pub(super) use self::host::Host;
pub(crate) use self::isa::Isa;
#[cfg(target_arch = "x86_64")]
pub(super) use self::isa::once;
pub(super) use self::isa::vectorize;
pub(super) use self::matrix::{Matrix, MatrixMut};
use self::pool::Pool;
pub(super) use self::simd::{Lanes, Vector};
pub(super) use self::weights::Shelf;

/// The size of one task of row-wise work.
pub(super) const ROWS_PER_TASK: usize = 64;
/// The size of one task of elementwise work.
pub(super) const ELEMENTS_PER_TASK: usize = 1 << 14;

/// The instructions to use, and the memory to reuse.
#[derive(Clone, Debug)]
pub(super) struct Cpu {
    pub(super) isa: Isa,
    pool: Arc<Pool>,
    /// Backward passes hold a `Cpu`, and one that never runs must not hold on to the weights.
    shelf: Weak<Mutex<Shelf>>,
}

impl Cpu {
    pub(super) fn new(isa: Isa) -> Self {
        Self { isa, pool: Arc::default(), shelf: Weak::new() }
    }

    /// A tensor with whatever values its memory last held.
    pub(super) fn alloc<E: Element, const D: usize>(&self, shape: [usize; D]) -> Host<E> {
        Host::new(self.pool.take(shape.iter().product::<usize>() * size_of::<E>()), shape)
    }

    /// A tensor of zeros, written on all threads.
    pub(super) fn zeros<E: Element>(&self, shape: [usize; 2]) -> Host<E> {
        let mut zeros = self.alloc(shape);
        zeros.values_mut().par_chunks_mut(ELEMENTS_PER_TASK).for_each(bytemuck::fill_zeroes);
        zeros
    }

    /// Multiplies a tensor by `factor` on all threads, in place unless it is shared.
    pub(super) fn scale(&self, tensor: &mut Host<impl Element>, factor: f32) {
        let tasks = tensor.values_mut().par_chunks_mut(ELEMENTS_PER_TASK);
        tasks.for_each(|values| vectorize!(self.isa, |lanes| lanes.scale(values, factor)));
    }

    /// A matrix in another type, written on all threads.
    pub(super) fn converted<E: Element>(&self, matrix: &Host<impl Element>) -> Host<E> {
        let mut converted = self.alloc::<E, 2>(matrix.dims());
        let tasks = (
            matrix.values().par_chunks(ELEMENTS_PER_TASK),
            converted.values_mut().par_chunks_mut(ELEMENTS_PER_TASK),
        );
        tasks
            .into_par_iter()
            .for_each(|(from, to)| vectorize!(self.isa, |lanes| lanes.convert(from, to)));
        converted
    }

    /// `product` as a new tensor, on all threads.
    pub(super) fn matmul<E: Element>(&self, product: Product<'_>) -> Host<E> {
        let mut output = self.alloc(product.shape());
        product.par_write(self.isa, output.matrix_mut());
        output
    }

    /// The sum of the rows of `[rows, width]` values: `[width]`.
    pub(super) fn sum_rows<E: Element>(&self, values: &[E], width: usize) -> Host {
        let task = ROWS_PER_TASK * width;
        let mut sums: Host = self.alloc([values.len().div_ceil(task) * width]);
        sums.values_mut().par_chunks_mut(width).zip(values.par_chunks(task)).for_each(
            |(sum, rows)| {
                sum.fill(0.0);
                vectorize!(self.isa, |lanes| {
                    for row in rows.chunks_exact(width) {
                        lanes.add_to(sum, row);
                    }
                });
            },
        );
        if values.len() > task { self.sum_rows(sums.values(), width) } else { sums }
    }
}

/// `0..len` in pieces of `size`.
#[inline(always)]
pub(super) fn blocks(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.div_ceil(size)).map(move |block| block * size..len.min((block + 1) * size))
}

/// The sum of two tensors of one shape, in f32 or bf16. It is in the place of one that is not shared.
pub(crate) fn add_on_cpu(first: FlexTensor, second: FlexTensor) -> FlexTensor {
    fn add<E: Element>(tensors: [FlexTensor; 2]) -> FlexTensor {
        let [first, second] = tensors.map(|tensor| Host::<E>::dense(tensor, false));
        let (mut sum, term) = if first.owners() == 1 { (first, second) } else { (second, first) };
        let (isa, terms) = (Isa::chosen_or_fastest(), term.values().par_chunks(ELEMENTS_PER_TASK));
        let tasks = sum.values_mut().par_chunks_mut(ELEMENTS_PER_TASK).zip_eq(terms);
        tasks.for_each(|(sums, terms)| vectorize!(isa, |lanes| lanes.add_to(sums, terms)));
        sum.0
    }

    typed!(first, add([first, second]))
}
