//! The matrix product, in f32 or bf16, with sums in f32.
//!
//! Each sum adds its terms in the same order however the output is divided among threads.

#[cfg(target_arch = "x86_64")]
mod avx512_bf16;
mod block;
mod dot;
mod factor;
mod pack;
mod panels;
#[cfg(test)]
mod tests;
mod tile;

use std::ops::Range;

use rayon::prelude::*;

pub(in crate::kernels) use self::block::BLOCK_ROWS;
use self::block::{BLOCK_COLUMNS, Block, Sink, even_size};
pub(in crate::kernels) use self::factor::{Factor, Format};
pub(in crate::kernels) use self::panels::Panels;
use self::tile::{STRIP, WIDEST_PANEL};
use super::prefetch::Upcoming;
use super::{Element, Isa, Lanes, Matrix, MatrixMut, blocks, vectorize};

/// The fewest multiplications that are worth a task.
const TASK_WORK: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(in crate::kernels) enum Right<'a> {
    /// Each task packs its part.
    Plain(Factor<'a>),
    Packed(Panels<'a>),
}

impl<'a, E: Element> From<Matrix<'a, E>> for Right<'a> {
    fn from(matrix: Matrix<'a, E>) -> Self {
        Self::Plain(matrix.into())
    }
}

impl<'a> From<Panels<'a>> for Right<'a> {
    fn from(panels: Panels<'a>) -> Self {
        Self::Packed(panels)
    }
}

impl Right<'_> {
    fn shape_and_format(self) -> ([usize; 2], Format) {
        match self {
            Self::Plain(factor) => (factor.shape(), factor.format()),
            Self::Packed(panels) => (panels.shape, panels.format),
        }
    }
}

/// `left * right`. If one of them is in bf16, the other is rounded to it.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Product<'a> {
    left: Factor<'a>,
    right: Right<'a>,
    format: Format,
    accumulate: bool,
}

/// A few rows of finished sums, with the same part of some other matrices of the product's shape.
pub(in crate::kernels) struct Finished<'a, E, const INPUTS: usize, const OUTPUTS: usize> {
    pub(in crate::kernels) sums: Matrix<'a>,
    /// Which of the product's columns they are.
    pub(in crate::kernels) columns: Range<usize>,
    pub(in crate::kernels) inputs: [Matrix<'a, E>; INPUTS],
    pub(in crate::kernels) outputs: [MatrixMut<'a, E>; OUTPUTS],
}

impl<'a> Product<'a> {
    /// No dimension may be 0.
    pub(in crate::kernels) fn new(
        left: impl Into<Factor<'a>>,
        right: impl Into<Right<'a>>,
    ) -> Self {
        let (left, right) = (left.into(), right.into());
        let ([terms, _], format) = right.shape_and_format();
        assert_eq!(left.shape()[1], terms);
        assert!(matches!(right, Right::Plain(_)) || format >= left.format());
        Self { left, right, format: format.max(left.format()), accumulate: false }
    }

    /// Rounds both factors to `E`, also if neither is stored in it.
    pub(in crate::kernels) fn rounded_to<E: Element>(self) -> Self {
        let format = self.format.max(Format::of::<E>());
        assert!(!matches!(self.right, Right::Packed(panels) if panels.format != format));
        Self { format, ..self }
    }

    /// Has the two `write` methods add to the output, if `accumulate` is set.
    pub(in crate::kernels) fn accumulate(self, accumulate: bool) -> Self {
        Self { accumulate, ..self }
    }

    pub(in crate::kernels) fn shape(&self) -> [usize; 2] {
        [self.left.shape()[0], self.right.shape_and_format().0[1]]
    }

    fn terms(&self) -> usize {
        self.left.shape()[1]
    }

    /// Computes on this thread. It suits small products, whose memory is in the cache.
    ///
    /// `output` may have spare columns. They get values of no meaning, and save masked stores.
    pub(in crate::kernels) fn write(self, isa: Isa, mut output: MatrixMut<'_>) {
        let ([rows, columns], [height, room]) = (self.shape(), output.shape());
        assert!(height == rows && room >= columns);
        for columns in blocks(columns, BLOCK_COLUMNS) {
            for rows in blocks(rows, BLOCK_ROWS) {
                let sums = output.block(rows.clone(), columns.start..room);
                self.write_block(isa, &Block { rows, columns: columns.clone() }, sums);
            }
        }
    }

    /// Computes on all threads.
    pub(in crate::kernels) fn par_write<E: Element>(self, isa: Isa, output: MatrixMut<'_, E>) {
        self.par_finish(isa, [], [output], |Finished { sums, outputs: [mut output], .. }| {
            vectorize!(isa, |lanes| {
                for row in 0..sums.shape()[0] {
                    if self.accumulate {
                        lanes.add_to(output.row(row), sums.row(row));
                    } else {
                        lanes.convert(sums.row(row), output.row(row));
                    }
                }
            });
        });
    }

    /// Computes on all threads, and calls `finish` for each part of the sums while it is in the cache.
    ///
    /// That is where a bias, a residual or an activation costs no pass of its own: the same part of
    /// `inputs` and `outputs` has been prefetched. `finish` must not use other threads.
    pub(in crate::kernels) fn par_finish<E: Element, const INPUTS: usize, const OUTPUTS: usize>(
        self,
        isa: Isa,
        inputs: [Matrix<'_, E>; INPUTS],
        mut outputs: [MatrixMut<'_, E>; OUTPUTS],
        finish: impl Fn(Finished<'_, E, INPUTS, OUTPUTS>) + Sync,
    ) {
        let ([rows, columns], [task_rows, task_columns]) = (self.shape(), self.task_shape());
        let mut shapes =
            inputs.iter().map(Matrix::shape).chain(outputs.iter().map(MatrixMut::shape));
        assert!(shapes.all(|shape| shape == [rows, columns]));
        // A thread takes a run of tasks, so those that share a part of the right factor are neighbours.
        let (mut places, mut sinks) = (Vec::new(), Vec::new());
        for columns in blocks(columns, task_columns) {
            let mut band = outputs.each_mut().map(|output| output.take_columns(columns.len()));
            for rows in blocks(rows, task_rows) {
                sinks.push(Finisher {
                    columns: columns.clone(),
                    inputs: inputs.map(|input| input.rows(rows.clone()).columns(columns.clone())),
                    outputs: band.each_mut().map(|band| band.take_rows(rows.len())),
                    finish: &finish,
                });
                places.push(Block { rows, columns: columns.clone() });
            }
        }
        sinks.par_iter_mut().enumerate().with_max_len(1).for_each(|(task, sink)| {
            self.stream_block(isa, &places[task], places.get(task + 1), sink);
        });
    }

    /// A block, of which the longer side is halved until each thread has a task.
    fn task_shape(&self) -> [usize; 2] {
        let ([rows, columns], threads) = (self.shape(), rayon::current_num_threads());
        let wanted = threads.min(rows * columns * self.terms() / TASK_WORK);
        let mut height = even_size(rows, BLOCK_ROWS, STRIP);
        let mut width = even_size(columns, BLOCK_COLUMNS, WIDEST_PANEL);
        while rows.div_ceil(height) * columns.div_ceil(width) < wanted {
            if width > height.max(WIDEST_PANEL) {
                width = (width / 2).next_multiple_of(WIDEST_PANEL);
            } else if height > STRIP {
                height = (height / 2).next_multiple_of(STRIP);
            } else {
                break;
            }
        }
        [height, width]
    }
}

/// The [`Sink`] of one task of [`Product::par_finish`].
struct Finisher<'i, 'o, E, const INPUTS: usize, const OUTPUTS: usize> {
    columns: Range<usize>,
    inputs: [Matrix<'i, E>; INPUTS],
    outputs: [MatrixMut<'o, E>; OUTPUTS],
    finish: &'i (dyn Fn(Finished<'_, E, INPUTS, OUTPUTS>) + Sync),
}

impl<E: Element, const INPUTS: usize, const OUTPUTS: usize> Sink
    for Finisher<'_, '_, E, INPUTS, OUTPUTS>
{
    fn foresee(&mut self, rows: Range<usize>, upcoming: &mut Upcoming) {
        for input in self.inputs {
            upcoming.add(input.rows(rows.clone()).region());
        }
        for output in &mut self.outputs {
            upcoming.add(output.block(rows.clone(), 0..self.columns.len()).region());
        }
    }

    fn take(&mut self, rows: Range<usize>, sums: Matrix<'_>) {
        let width = self.columns.len();
        (self.finish)(Finished {
            sums,
            columns: self.columns.clone(),
            inputs: self.inputs.map(|input| input.rows(rows.clone())),
            outputs: self.outputs.each_mut().map(|output| output.block(rows.clone(), 0..width)),
        });
    }
}
