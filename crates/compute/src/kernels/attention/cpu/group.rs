//! Flash attention: each thread holds one block of scores at a time.

use std::ops::Range;

use rayon::prelude::*;

use crate::kernels::cpu::{
    Cpu, Element, Format, Lanes, Matrix, MatrixMut, Panels, Product, Vector, blocks,
};

/// The queries and the keys in a block of scores.
pub(super) const BLOCK: usize = 192;

/// `count` blocks of equal width.
pub(super) fn side_by_side<E: Copy>(
    mut matrix: MatrixMut<'_, E>,
    count: usize,
) -> impl Iterator<Item = MatrixMut<'_, E>> {
    let width = matrix.shape()[1] / count;
    (0..count).map(move |_| matrix.take_columns(width))
}

/// Blocks of [`BLOCK`] rows.
pub(super) fn stacked<E: Copy>(
    mut matrix: MatrixMut<'_, E>,
) -> impl Iterator<Item = MatrixMut<'_, E>> {
    blocks(matrix.shape()[0], BLOCK).map(move |rows| matrix.take_rows(rows.len()))
}

/// The rows of one block of `matrix`.
pub(super) fn block<E: Copy>(matrix: Matrix<'_, E>, index: usize) -> Range<usize> {
    index * BLOCK..matrix.shape()[0].min((index + 1) * BLOCK)
}

/// One key-value head of one sample, with the query heads that use it.
pub(super) struct Group<'a, E> {
    /// `[queries, heads * head_width]`.
    pub(super) queries: Matrix<'a, E>,
    /// `[keys, head_width]`, as are the values.
    pub(super) keys: Matrix<'a, E>,
    pub(super) values: Matrix<'a, E>,
    /// How many keys each query sees.
    pub(super) visible: &'a [usize],
    pub(super) heads: usize,
    pub(super) scale: f32,
    pub(super) cpu: &'a Cpu,
}

impl<E: Element> Group<'_, E> {
    /// How many blocks of keys a block of queries sees. Each query sees a part of the first.
    pub(super) fn key_blocks(&self, query_block: usize) -> usize {
        self.visible[block(self.queries, query_block).end - 1].div_ceil(BLOCK)
    }

    /// How many blocks of keys any query sees.
    pub(super) fn seen_blocks(&self) -> usize {
        self.visible[self.visible.len() - 1].div_ceil(BLOCK)
    }

    /// How many of `keys` the `query` sees.
    #[inline(always)]
    pub(super) fn seen(&self, query: usize, keys: &Range<usize>) -> usize {
        self.visible[query].clamp(keys.start, keys.end) - keys.start
    }

    /// `exp(score * scale - shift)` for the vector of a row's `scores` that starts `at`. It is 0 past
    /// the first `seen` of the row.
    #[inline(always)]
    pub(super) fn weights<L: Lanes>(
        &self,
        lanes: L,
        scores: &[f32],
        at: usize,
        seen: usize,
        shift: f32,
    ) -> Vector<L> {
        if at >= seen {
            return lanes.splat(0.0);
        }
        let scores = lanes.load(&scores[at..]).first_or(seen - at, f32::NEG_INFINITY);
        scores.mul_add(lanes.splat(self.scale), lanes.splat(-shift)).exp()
    }

    /// One query head's part of some rows of a matrix that holds all of the group's heads.
    pub(super) fn part<'m, T: Copy>(
        &self,
        matrix: Matrix<'m, T>,
        rows: &Range<usize>,
        head: usize,
    ) -> Matrix<'m, T> {
        let width = matrix.shape()[1] / self.heads;
        matrix.rows(rows.clone()).columns(head * width..(head + 1) * width)
    }

    /// Calls `work` with each block of the keys that are seen, for each of `sides`, as a right factor.
    ///
    /// A side is the keys or the values, and whether to transpose them.
    pub(super) fn with_packed<const N: usize>(
        &self,
        sides: [(Matrix<'_, E>, bool); N],
        work: impl FnOnce(&[[Panels<'_>; N]]),
    ) {
        let format = Format::of::<E>();
        let factors = |index| {
            sides.map(|(matrix, is_transposed)| {
                let rows = matrix.rows(block(matrix, index));
                if is_transposed { rows.transposed() } else { rows }
            })
        };
        let len = |factor: &Matrix<'_, E>| Panels::len(format, factor.shape());
        let per_block = factors(0).iter().map(len).sum();
        self.cpu.with_room(self.seen_blocks() * per_block, |room| {
            let blocks = room.par_chunks_mut(per_block).enumerate().map(|(index, mut room)| {
                factors(index).map(|factor| {
                    let words = room
                        .split_off_mut(..len(&factor))
                        .expect("no block is larger than the first");
                    Panels::pack(self.cpu.isa, format, factor.into(), words)
                })
            });
            work(&blocks.collect::<Vec<_>>());
        });
    }

    /// Writes `left * right` to the start of rows that are [`BLOCK`] long.
    pub(super) fn scores(&self, left: Matrix<'_, E>, right: Panels<'_>, scores: &mut [f32]) {
        Product::new(left, right)
            .write(self.cpu.isa, MatrixMut::new(scores, [left.shape()[0], BLOCK]));
    }
}

/// What [`Group::scores`] has written for so many rows and columns.
pub(super) fn written(scores: &[f32], rows: usize, columns: usize) -> Matrix<'_> {
    Matrix::new(scores, [rows, BLOCK]).columns(0..columns)
}
