//! Computes a block of a product on one thread.
//!
//! The right factor's part stays in the level 2 cache, while strips of the left one pass it.

use std::cell::RefCell;
use std::ops::Range;

use super::super::prefetch::{Span, Upcoming};
use super::super::room::Room;
use super::super::{Isa, Matrix, MatrixMut, blocks};
use super::factor::{Factor, Format, Word};
use super::tile::{LEFT_PANEL, STRIP, Strip, Tiles, panel_width};
use super::{Product, Right, pack};

/// The most rows that one task takes.
pub(in crate::kernels) const BLOCK_ROWS: usize = 6 * LEFT_PANEL;
pub(super) const BLOCK_COLUMNS: usize = 256;
/// The most words that are summed in registers.
const DEPTH: usize = 320;
/// The same for a transposed left factor, with which the cache must hold both factors twice over.
const TRANSPOSED_DEPTH: usize = 128;

/// The terms of a product are summed in blocks of this many, which fixes each sum's order.
pub(super) fn block_terms(format: Format, terms: usize, is_left_transposed: bool) -> usize {
    let most = if is_left_transposed { TRANSPOSED_DEPTH } else { DEPTH };
    even_size(format.words(terms), most, 16) * format.terms_per_word()
}

/// The size of the fewest, about equal pieces of `len`. It is a multiple of `unit`, as `most` must be.
pub(super) fn even_size(len: usize, most: usize, unit: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)) }.next_multiple_of(unit)
}

/// At most [`BLOCK_ROWS`] by [`BLOCK_COLUMNS`] sums.
#[derive(Clone)]
pub(super) struct Block {
    pub(super) rows: Range<usize>,
    pub(super) columns: Range<usize>,
}

/// Takes a block's finished sums, a few rows at a time. The rows count from the block's first.
pub(super) trait Sink {
    /// Names the memory that taking `rows` will touch.
    fn foresee(&mut self, rows: Range<usize>, upcoming: &mut Upcoming);

    fn take(&mut self, rows: Range<usize>, sums: Matrix<'_>);
}

struct Scratch {
    left: Room,
    right: Room,
    sums: Room,
    upcoming: Upcoming,
}

thread_local! {
    /// No task waits for another while it holds this.
    static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        left: Room::new(BLOCK_ROWS * DEPTH),
        right: Room::new(DEPTH * BLOCK_COLUMNS),
        sums: Room::new(BLOCK_ROWS * BLOCK_COLUMNS),
        upcoming: Upcoming::default(),
    });
}

/// A block of terms, for a block of sums.
struct Piece {
    block: Block,
    terms: Range<usize>,
}

impl Product<'_> {
    /// Writes `block` to `sums`, or adds it to them. Nothing is prefetched.
    pub(super) fn write_block(&self, isa: Isa, block: &Block, mut sums: MatrixMut<'_>) {
        SCRATCH.with_borrow_mut(|Scratch { left, right, .. }| {
            for piece in self.pieces(block) {
                let mut factors = self.prepare(isa, &piece, left.floats(), right.floats());
                let accumulate = self.accumulate || piece.terms.start > 0;
                let mut sums = sums.whole();
                for rows in blocks(block.rows.len(), STRIP) {
                    let sums = sums.take_rows(rows.len());
                    factors.multiply(rows, sums, accumulate, &[]);
                }
            }
        });
    }

    /// Gives `block` to `sink`. This thread is likely to go on with `next`.
    pub(super) fn stream_block(
        &self,
        isa: Isa,
        block: &Block,
        next: Option<&Block>,
        sink: &mut dyn Sink,
    ) {
        let (height, width) = (block.rows.len(), block.columns.len());
        let after = next.and_then(|next| self.pieces(next).next());
        let nexts = self.pieces(block).skip(1).map(Some).chain([after]);
        SCRATCH.with_borrow_mut(|Scratch { left, right, sums, upcoming }| {
            for (piece, next) in self.pieces(block).zip(nexts) {
                let mut factors = self.prepare(isa, &piece, left.floats(), right.floats());
                let (is_first, is_last) = (piece.terms.start == 0, piece.terms.end == self.terms());
                for rows in blocks(height, STRIP) {
                    upcoming.clear();
                    if is_last {
                        sink.foresee(rows.clone(), upcoming);
                    }
                    self.foresee(&piece, rows.end, next.as_ref(), upcoming);
                    // Sums that are taken at once can all use the same room, which stays in the cache.
                    let first = if is_first && is_last { 0 } else { rows.start * BLOCK_COLUMNS };
                    let (room, shape) = (&mut sums.floats()[first..], [rows.len(), BLOCK_COLUMNS]);
                    let sums = MatrixMut::new(room, shape);
                    factors.multiply(rows.clone(), sums, !is_first, upcoming.spans());
                    if is_last {
                        sink.take(rows, Matrix::new(room, shape).columns(0..width));
                    }
                }
            }
        });
    }

    fn pieces(&self, block: &Block) -> impl Iterator<Item = Piece> {
        let is_packed = matches!(self.right, Right::Packed(_));
        let size = block_terms(self.format, self.terms(), !is_packed && !self.left.is_row_major());
        blocks(self.terms(), size).map(|terms| Piece { block: block.clone(), terms })
    }

    fn prepare<'s>(
        &'s self,
        isa: Isa,
        Piece { block, terms }: &Piece,
        left_words: &'s mut [Word],
        right_words: &'s mut [Word],
    ) -> Factors<'s> {
        let (format, left) = (self.format, self.left.block(block.rows.clone(), terms.clone()));
        let panels = match self.right {
            Right::Packed(panels) => panels.block(terms.clone(), block.columns.clone()),
            Right::Plain(right) => {
                let right = right.block(terms.clone(), block.columns.clone());
                pack::panels(isa, format, right, panel_width(isa), right_words);
                right_words
            }
        };
        if !left.is_row_major() {
            pack::panels(isa, format, left.transposed(), LEFT_PANEL, left_words);
        }
        Factors {
            isa,
            format,
            left,
            in_place: left.words(format),
            left_words,
            panels,
            columns: block.columns.len(),
        }
    }

    /// Names what to fetch while the strip before the row `end` is computed: the next strip, and a
    /// part of what the `next` piece needs at its start.
    fn foresee(&self, piece: &Piece, end: usize, next: Option<&Piece>, upcoming: &mut Upcoming) {
        let height = piece.block.rows.len();
        let [part, parts] = [(end - 1) / STRIP, height.div_ceil(STRIP)];
        let left = |Piece { block, terms }: &Piece, rows: Range<usize>| {
            let rows =
                block.rows.start + rows.start..block.rows.end.min(block.rows.start + rows.end);
            self.left.block(rows, terms.clone()).region()
        };
        match (self.left.is_row_major(), next) {
            (true, _) if end < height => upcoming.add(left(piece, end..end + STRIP)),
            (true, Some(next)) => upcoming.add(left(next, 0..STRIP)),
            (false, Some(next)) => upcoming.add(left(next, 0..BLOCK_ROWS).part(part, parts)),
            (_, None) => {}
        }
        let Some(Piece { block: Block { columns, .. }, terms }) = next else { return };
        if (terms, columns) != (&piece.terms, &piece.block.columns) {
            let right = match self.right {
                Right::Packed(panels) => panels.region(terms.clone(), columns.clone()),
                Right::Plain(right) => right.block(terms.clone(), columns.clone()).region(),
            };
            upcoming.add(right.part(part, parts));
        }
    }
}

/// The factors of a [`Piece`], ready for the tiles.
struct Factors<'a> {
    isa: Isa,
    format: Format,
    left: Factor<'a>,
    /// The left factor, if it needs no packing.
    in_place: Option<Matrix<'a, Word>>,
    /// The panels of a transposed left factor, and otherwise room for a strip.
    left_words: &'a mut [Word],
    panels: &'a [Word],
    columns: usize,
}

impl Factors<'_> {
    #[inline(always)]
    fn multiply(
        &mut self,
        rows: Range<usize>,
        sums: MatrixMut<'_>,
        accumulate: bool,
        upcoming: &[Span],
    ) {
        let Self { isa, format, left, panels, columns, .. } = *self;
        let [_, terms] = left.shape();
        let depth = format.words(terms);
        let strip = match self.in_place {
            Some(words) => Strip::Rows(words.rows(rows)),
            None if left.is_row_major() => {
                pack::rows(isa, format, left.block(rows.clone(), 0..terms), DEPTH, self.left_words);
                Strip::Rows(Matrix::new(self.left_words, [rows.len(), DEPTH]))
            }
            None => {
                let (panel, row) = (rows.start / LEFT_PANEL, rows.start % LEFT_PANEL);
                Strip::InPanel(&self.left_words[panel * LEFT_PANEL * depth..], row / STRIP)
            }
        };
        Tiles { strip, panels, depth, columns, sums, accumulate, upcoming }.compute(isa, format);
    }
}
