//! Computes a row of tiles, in each of which a strip of the left factor meets a panel of the right one.

use super::super::prefetch::Span;
use super::super::{Isa, Lanes, Matrix, MatrixMut, Vector, blocks, vectorize};
use super::dot::{Dot, Half, Left, Panel, Singles, Tile};
use super::factor::{Format, Word};

/// The rows of a tile. With 4 or 2 vectors each, they leave registers for the factors.
pub(super) const STRIP: usize = 6;
/// The rows in a panel of a transposed left factor: whole strips, and whole vectors.
pub(super) const LEFT_PANEL: usize = 8 * STRIP;
/// A multiple of every [`panel_width`].
pub(super) const WIDEST_PANEL: usize = 64;

/// The columns of a tile.
pub(super) fn panel_width(isa: Isa) -> usize {
    vectorize!(isa, |lanes| width_of(lanes))
}

#[inline(always)]
pub(super) fn width_of<L: Lanes>(_: L) -> usize {
    L::REGISTERS / 8 * L::F32_LANES
}

/// Up to [`STRIP`] rows of the left factor.
#[derive(Clone, Copy)]
pub(super) enum Strip<'a> {
    /// `[rows, depth]`, and perhaps more columns.
    Rows(Matrix<'a, Word>),
    /// One of the strips of a panel, which is `[depth, LEFT_PANEL]`.
    InPanel(&'a [Word], usize),
}

/// A row of tiles.
pub(super) struct Tiles<'a> {
    pub(super) strip: Strip<'a>,
    /// `[panels, depth, panel_width]`.
    pub(super) panels: &'a [Word],
    pub(super) depth: usize,
    pub(super) columns: usize,
    /// If it has more columns, some of those get values of no meaning.
    pub(super) sums: MatrixMut<'a>,
    /// Whether to add to the sums, or to overwrite them.
    pub(super) accumulate: bool,
    /// It is prefetched meanwhile.
    pub(super) upcoming: &'a [Span],
}

impl Tiles<'_> {
    pub(super) fn compute(mut self, isa: Isa, format: Format) {
        match (format, isa) {
            (Format::F32, _) => vectorize!(isa, |lanes| self.each(lanes, Singles)),
            #[cfg(target_arch = "x86_64")]
            (Format::Bf16, Isa::Avx512Bf16(lanes, proof)) => {
                super::avx512_bf16::compute(&mut self, lanes, proof)
            }
            (Format::Bf16, _) => vectorize!(isa, |lanes| {
                self.each(lanes, Half::<false>);
                self.accumulate = true;
                self.each(lanes, Half::<true>);
            }),
        }
    }

    #[inline(always)]
    pub(super) fn each<L: Lanes>(&mut self, lanes: L, dot: impl Dot<L>) {
        match self.strip {
            Strip::Rows(strip) => {
                // A short strip repeats its last row, whose extra sums are never stored.
                let mut left = [&[][..]; STRIP];
                for (row, words) in left.iter_mut().enumerate() {
                    *words = &strip.row(row.min(strip.shape()[0] - 1))[..self.depth];
                }
                self.each_with(lanes, dot, left);
            }
            Strip::InPanel(left, strip) => {
                assert!(strip < LEFT_PANEL / STRIP);
                self.each_with(
                    lanes,
                    dot,
                    (&left.as_chunks().0.as_chunks().0[..self.depth], strip),
                );
            }
        }
    }

    #[inline(always)]
    fn each_with<L: Lanes>(&mut self, lanes: L, dot: impl Dot<L>, left: impl Left) {
        let (depth, width, mut later) = (self.depth, width_of(lanes), self.upcoming);
        let share = later.len().div_ceil(self.columns.div_ceil(width));
        for columns in blocks(self.columns, width) {
            let upcoming = later.split_off(..share.min(later.len())).unwrap_or_default();
            let panel = Panel {
                words: &self.panels[columns.start * depth..][..width * depth],
                depth,
                upcoming,
            };
            match columns.len().div_ceil(L::F32_LANES) {
                1 => self.put(dot.tile::<1>(lanes, left, panel), columns.start),
                2 => self.put(dot.tile::<2>(lanes, left, panel), columns.start),
                3 if L::REGISTERS > 16 => {
                    self.put(dot.tile::<3>(lanes, left, panel), columns.start)
                }
                4 if L::REGISTERS > 16 => {
                    self.put(dot.tile::<4>(lanes, left, panel), columns.start)
                }
                _ => unreachable!("a panel has an eighth of the registers"),
            }
        }
    }

    /// Stores the tile that starts at `column`.
    #[inline(always)]
    fn put<L: Lanes, const VECTORS: usize>(&mut self, tile: Tile<L, VECTORS>, column: usize) {
        let ([rows, room], len) = (self.sums.shape(), VECTORS * L::F32_LANES);
        // The first two have no checks, and unroll so that the tile never leaves its registers.
        match self.sums.whole_rows::<STRIP>(column, len) {
            Some(sums) if self.accumulate => put_rows(&tile, sums, true),
            Some(sums) => put_rows(&tile, sums, false),
            None => {
                let spilled = std::hint::black_box(tile);
                for (row, vectors) in spilled.iter().enumerate().take(rows) {
                    put_row(vectors, &mut self.sums.row(row)[column..room], self.accumulate);
                }
            }
        }
    }
}

#[inline(always)]
fn put_rows<L: Lanes, const VECTORS: usize>(
    tile: &Tile<L, VECTORS>,
    sums: [&mut [f32]; STRIP],
    accumulate: bool,
) {
    for row in 0..STRIP {
        put_row(&tile[row], sums[row], accumulate);
    }
}

#[inline(always)]
fn put_row<L: Lanes>(vectors: &[Vector<L>], sums: &mut [f32], accumulate: bool) {
    for (at, &vector) in vectors.iter().enumerate() {
        let sums = &mut sums[at * L::F32_LANES..];
        if accumulate { vector + vector.0.load(sums) } else { vector }.store(sums);
    }
}
