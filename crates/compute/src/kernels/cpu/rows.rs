//! Picks some rows of a matrix, and puts them back.

use rayon::prelude::*;

use super::{Cpu, Element, Host, Lanes, Matrix, MatrixMut, ROWS_PER_TASK, blocks, vectorize};

impl Cpu {
    /// Some `rows` of `matrix`.
    pub(in crate::kernels) fn gather<E: Element>(
        &self,
        matrix: Matrix<'_, E>,
        rows: &[usize],
    ) -> Host<E> {
        let [_, width] = matrix.shape();
        let mut picked = self.alloc([rows.len(), width]);
        let tasks = picked.values_mut().par_chunks_mut(width).zip(rows).with_min_len(ROWS_PER_TASK);
        tasks.for_each(|(picked, &row)| picked.copy_from_slice(matrix.row(row)));
        picked
    }

    /// Writes the rows of `picked` to those `rows` of `all`, which ascend, and zeros to the others.
    pub(in crate::kernels) fn scatter<E: Element>(
        &self,
        picked: Matrix<'_, impl Element>,
        rows: &[usize],
        mut all: MatrixMut<'_, E>,
    ) {
        let tasks = blocks(all.shape()[0], ROWS_PER_TASK)
            .map(|rows| (rows.start, all.take_rows(rows.len())));
        Vec::from_iter(tasks).into_par_iter().for_each(|(first, mut block)| {
            for row in 0..block.shape()[0] {
                match rows.binary_search(&(first + row)) {
                    Ok(at) => {
                        vectorize!(self.isa, |lanes| lanes.convert(picked.row(at), block.row(row)))
                    }
                    Err(_) => bytemuck::fill_zeroes(block.row(row)),
                }
            }
        });
    }
}
