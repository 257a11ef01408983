//! The matrix product, with a bias and a residual added on the way out.
//!
//! A tile of the output stays in registers while a strip of the left matrix meets a panel of the
//! right one. Each element sums its terms in the same order however the output is divided.

use std::array;
use std::cell::RefCell;
use std::ops::Range;

use rayon::prelude::*;

use super::{Isa, Lanes, Matrix, MatrixMut, Vector, vectorize};

/// The rows of a tile. With 4 or 2 vectors each, they leave registers for the operands.
const STRIP: usize = 6;
/// The terms that are summed in registers.
const DEPTH: usize = 256;
/// The columns of the right matrix that are packed at once, to stay in the level 2 cache.
const BLOCK_COLUMNS: usize = 256;
/// The rows of a transposed left matrix that are packed at once.
const BLOCK_ROWS: usize = 16 * STRIP;
/// A multiple of every panel's width.
const WIDEST_PANEL: usize = 64;
/// The fewest multiplications that are worth a task.
const TASK_WORK: usize = 1 << 20;

/// What the product is added to.
#[derive(Clone, Copy)]
pub(in crate::kernels) enum Start<'a> {
    Zero,
    /// What the output holds.
    Output,
    /// A matrix that is not transposed.
    Matrix(Matrix<'a>),
}

/// `start + left * right + bias`.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Product<'a> {
    left: Matrix<'a>,
    right: Matrix<'a>,
    start: Start<'a>,
    bias: Option<Matrix<'a>>,
}

impl<'a> Product<'a> {
    /// No dimension may be 0.
    pub(in crate::kernels) fn new(left: Matrix<'a>, right: Matrix<'a>) -> Self {
        assert_eq!(left.shape()[1], right.shape()[0]);
        Self { left, right, start: Start::Zero, bias: None }
    }

    pub(in crate::kernels) fn start(self, start: Start<'a>) -> Self {
        Self { start, ..self }
    }

    /// Adds to the output if `accumulate` is set, and else overwrites it.
    pub(in crate::kernels) fn accumulate(self, accumulate: bool) -> Self {
        self.start(if accumulate { Start::Output } else { Start::Zero })
    }

    pub(in crate::kernels) fn bias(self, bias: Option<&'a [f32]>) -> Self {
        Self { bias: bias.map(|row| Matrix::repeated(row, self.shape()[0])), ..self }
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        [self.left.shape()[0], self.right.shape()[1]]
    }

    /// Computes on all threads.
    pub(in crate::kernels) fn par_write(self, isa: Isa, mut output: MatrixMut<'_>) {
        let [rows, columns] = self.shape();
        let [task_rows, task_columns] = self.task_shape();
        let mut tasks = Vec::new();
        for rows in blocks(rows, task_rows) {
            let mut band = output.take_rows(rows.len());
            for columns in blocks(columns, task_columns) {
                tasks.push((band.take_columns(columns.len()), self.block(rows.clone(), columns)));
            }
        }
        tasks
            .into_par_iter()
            .with_max_len(1)
            .for_each(|(output, product)| product.write(isa, output));
    }

    /// Computes on this thread.
    pub(in crate::kernels) fn write(self, isa: Isa, output: MatrixMut<'_>) {
        thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch::new()));
        assert_eq!(output.shape(), self.shape());
        SCRATCH.with_borrow_mut(|scratch| {
            vectorize!(isa, |lanes| multiply(lanes, self, output, scratch))
        });
    }

    /// Halves the longer side until there are a few tasks for each thread. Columns go first, as
    /// down to a block they cost no extra packing.
    fn task_shape(&self) -> [usize; 2] {
        let [mut rows, mut columns] = self.shape();
        let depth = self.left.shape()[1];
        let threads = rayon::current_num_threads();
        let wanted =
            if threads == 1 { 1 } else { (2 * threads).min(rows * columns * depth / TASK_WORK) };
        for _ in 0..wanted.next_power_of_two().ilog2() {
            if columns >= 2 * BLOCK_COLUMNS || columns > rows.max(WIDEST_PANEL) {
                columns = columns.div_ceil(2).next_multiple_of(WIDEST_PANEL);
            } else {
                rows = rows.div_ceil(2).next_multiple_of(STRIP);
            }
        }
        [rows, columns]
    }

    #[inline]
    fn block(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let cut = |matrix: Matrix<'a>| matrix.rows(rows.clone()).columns(columns.clone());
        Self {
            left: self.left.rows(rows.clone()),
            right: self.right.columns(columns.clone()),
            start: if let Start::Matrix(start) = self.start {
                Start::Matrix(cut(start))
            } else {
                self.start
            },
            bias: self.bias.map(cut),
        }
    }

    /// Only the first terms are added to the start and the bias.
    #[inline]
    fn terms(&self, terms: Range<usize>) -> Self {
        let (start, bias) =
            if terms.start == 0 { (self.start, self.bias) } else { (Start::Output, None) };
        Self { left: self.left.columns(terms.clone()), right: self.right.rows(terms), start, bias }
    }
}

/// `0..len` in pieces of `size`.
#[inline(always)]
pub(in crate::kernels) fn blocks(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.div_ceil(size)).map(move |block| block * size..len.min((block + 1) * size))
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "it is read as vectors")] [f32; 16]);

struct Scratch {
    panels: Vec<CacheLine>,
    strips: Vec<[f32; STRIP]>,
}

impl Scratch {
    fn new() -> Self {
        Self {
            panels: vec![CacheLine([0.0; 16]); DEPTH * BLOCK_COLUMNS / 16],
            strips: vec![[0.0; STRIP]; DEPTH * BLOCK_ROWS / STRIP],
        }
    }
}

#[inline(always)]
fn multiply<L: Lanes>(
    lanes: L,
    product: Product<'_>,
    mut output: MatrixMut<'_>,
    scratch: &mut Scratch,
) {
    let panel_width = L::REGISTERS / 8 * L::F32_LANES;
    // SAFETY: cache lines are floats with no padding, and at least as aligned as any vector.
    #[allow(unsafe_code)]
    let (_, panels, _) = unsafe { scratch.panels.align_to_mut::<L::f32s>() };
    let [rows, columns] = product.shape();
    for columns in blocks(columns, BLOCK_COLUMNS) {
        let mut output = output.take_columns(columns.len());
        for terms in blocks(product.left.shape()[1], DEPTH) {
            let product = product.block(0..rows, columns.clone()).terms(terms.clone());
            let panel_len = terms.len() * L::REGISTERS / 8;
            for (columns, panel) in
                blocks(columns.len(), panel_width).zip(panels.chunks_mut(panel_len))
            {
                pack_panel(lanes, product.right.columns(columns), panel);
            }
            for rows in blocks(rows, STRIP) {
                let in_block = rows.start % BLOCK_ROWS;
                if in_block == 0 && !product.left.is_row_major() {
                    let end = product.shape()[0].min(rows.start + BLOCK_ROWS);
                    pack_strips(product.left.rows(rows.start..end), &mut scratch.strips);
                }
                let packed = &scratch.strips[in_block / STRIP * terms.len()..][..terms.len()];
                for (columns, panel) in
                    blocks(columns.len(), panel_width).zip(panels.chunks(panel_len))
                {
                    let tile =
                        Tile { product: &product, packed, panel, rows: rows.clone(), columns };
                    match tile.columns.len().div_ceil(L::F32_LANES) {
                        1 => tile.compute::<1>(lanes, &mut output),
                        2 => tile.compute::<2>(lanes, &mut output),
                        3 if L::REGISTERS > 16 => tile.compute::<3>(lanes, &mut output),
                        4 if L::REGISTERS > 16 => tile.compute::<4>(lanes, &mut output),
                        _ => unreachable!("a panel has an eighth of the registers"),
                    }
                }
            }
        }
    }
}

/// Copies `right` row by row, each filled up to whole vectors with zeros.
#[inline(always)]
fn pack_panel<L: Lanes>(lanes: L, right: Matrix<'_>, panel: &mut [L::f32s]) {
    let [depth, columns] = right.shape();
    let vectors = columns.div_ceil(L::F32_LANES);
    let panel = &mut panel[..depth * vectors];
    if right.is_row_major() {
        for (term, packed) in panel.chunks_exact_mut(vectors).enumerate() {
            let row = right.row(term);
            for (packed, at) in packed.iter_mut().zip(lanes.starts(columns)) {
                *packed = lanes.load(&row[at..]).1;
            }
        }
        return;
    }
    // Four columns at a time, so that each store is a short vector.
    const ZEROS: [f32; DEPTH] = [0.0; DEPTH];
    let right = right.transposed();
    let quads: &mut [[f32; 4]] = bytemuck::cast_slice_mut(panel);
    let quads_per_row = vectors * L::F32_LANES / 4;
    for quad in 0..quads_per_row {
        let column =
            |at| if 4 * quad + at < columns { right.row(4 * quad + at) } else { &ZEROS[..depth] };
        let [a, b, c, d] = [column(0), column(1), column(2), column(3)];
        for ((((packed, a), b), c), d) in
            quads.chunks_exact_mut(quads_per_row).zip(a).zip(b).zip(c).zip(d)
        {
            packed[quad] = [*a, *b, *c, *d];
        }
    }
}

/// Copies a transposed `left` strip by strip. Read in place, its terms would each be a cache miss.
#[inline(always)]
fn pack_strips(left: Matrix<'_>, strips: &mut [[f32; STRIP]]) {
    let depth = left.shape()[1];
    let left = left.transposed();
    for term in 0..depth {
        let (whole, rest) = left.row(term).as_chunks();
        for (strip, values) in whole.iter().enumerate() {
            strips[strip * depth + term] = *values;
        }
        if !rest.is_empty() {
            strips[whole.len() * depth + term] =
                array::from_fn(|row| rest.get(row).copied().unwrap_or(0.0));
        }
    }
}

struct Tile<'a, L: Lanes> {
    product: &'a Product<'a>,
    /// The tile's strip, if the left matrix is transposed.
    packed: &'a [[f32; STRIP]],
    panel: &'a [L::f32s],
    rows: Range<usize>,
    columns: Range<usize>,
}

impl<L: Lanes> Tile<'_, L> {
    #[inline(always)]
    fn compute<const VECTORS: usize>(&self, lanes: L, output: &mut MatrixMut<'_>) {
        let Product { left, start, bias, .. } = self.product;
        let panel = &self.panel.as_chunks::<VECTORS>().0[..self.packed.len()];
        let mut sums = [[lanes.splat(0.0); VECTORS]; STRIP];
        if left.is_row_major() {
            // A short strip repeats its last row, whose extra sums are never stored.
            let mut strip = [&[][..]; STRIP];
            for (row, values) in strip.iter_mut().enumerate() {
                *values = &left.row((self.rows.start + row).min(self.rows.end - 1))[..panel.len()];
            }
            let [a, b, c, d, e, f] = strip;
            for term in 0..panel.len() {
                add_term(
                    lanes,
                    &mut sums,
                    &[a[term], b[term], c[term], d[term], e[term], f[term]],
                    &panel[term],
                );
            }
        } else {
            for (left, right) in self.packed.iter().zip(panel) {
                add_term(lanes, &mut sums, left, right);
            }
        }

        for (row, sums) in self.rows.clone().zip(sums) {
            let output = &mut output.row(row)[self.columns.clone()];
            for (vector, mut sum) in sums.into_iter().enumerate() {
                let at = vector * L::F32_LANES;
                let column = self.columns.start + at;
                if let Some(bias) = bias {
                    sum = sum + lanes.load(&bias.row(row)[column..]);
                }
                match start {
                    Start::Zero => sum,
                    Start::Output => sum + lanes.load(&output[at..]),
                    Start::Matrix(start) => sum + lanes.load(&start.row(row)[column..]),
                }
                .store(&mut output[at..]);
            }
        }
    }
}

#[inline(always)]
fn add_term<L: Lanes, const VECTORS: usize>(
    lanes: L,
    sums: &mut [[Vector<L>; VECTORS]; STRIP],
    left: &[f32; STRIP],
    right: &[L::f32s; VECTORS],
) {
    for (sums, &left) in sums.iter_mut().zip(left) {
        for (sum, &right) in sums.iter_mut().zip(right) {
            *sum = lanes.splat(left).mul_add(Vector(lanes, right), *sum);
        }
    }
}
