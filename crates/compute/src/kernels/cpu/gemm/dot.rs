//! The micro-kernel, which keeps a tile of sums in registers.

use super::super::prefetch::Span;
use super::super::{Lanes, Vector};
use super::factor::Word;
use super::tile::{LEFT_PANEL, STRIP, width_of};

/// The words between two prefetches.
const RUN: usize = 4;

/// The words of a strip.
pub(super) trait Left: Copy {
    /// So many of each row's, from `start` on. Bounds are checked here, and not for every word.
    fn part(self, start: usize, len: usize) -> Self;

    fn word(self, row: usize, at: usize) -> Word;
}

impl Left for [&[Word]; STRIP] {
    #[inline(always)]
    fn part(mut self, start: usize, len: usize) -> Self {
        for row in &mut self {
            *row = &row[start..start + len];
        }
        self
    }

    #[inline(always)]
    fn word(self, row: usize, at: usize) -> Word {
        self[row][at]
    }
}

/// A panel, and the number of a strip in it.
impl Left for (&[[[Word; STRIP]; LEFT_PANEL / STRIP]], usize) {
    #[inline(always)]
    fn part(self, start: usize, len: usize) -> Self {
        (&self.0[start..start + len], self.1)
    }

    #[inline(always)]
    fn word(self, row: usize, at: usize) -> Word {
        self.0[at][self.1][row]
    }
}

pub(super) type Tile<L, const VECTORS: usize> = [[Vector<L>; VECTORS]; STRIP];

/// A tile's part of the right factor, and what to prefetch while it is read.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a> {
    pub(super) words: &'a [Word],
    pub(super) depth: usize,
    pub(super) upcoming: &'a [Span],
}

/// How words are multiplied.
pub(super) trait Dot<L: Lanes>: Copy {
    /// `sum + left * right`.
    fn add(self, left: Vector<L>, right: Vector<L>, sum: Vector<L>) -> Vector<L>;

    #[inline(always)]
    fn tile<const VECTORS: usize>(
        self,
        lanes: L,
        left: impl Left,
        Panel { words, depth, upcoming }: Panel<'_>,
    ) -> Tile<L, VECTORS> {
        let mut tile = [[lanes.splat(0.0); VECTORS]; STRIP];
        let (width, mut upcoming) = (width_of(lanes), upcoming.iter());
        let (runs, rest) = words.split_at(depth / RUN * RUN * width);
        for (run, right) in runs.chunks_exact(RUN * width).enumerate() {
            if let Some(span) = upcoming.next() {
                span.prefetch();
            }
            let left = left.part(run * RUN, RUN);
            for at in 0..RUN {
                self.add_word(lanes, &mut tile, left, at, &right[at * width..]);
            }
        }
        for (at, right) in (depth / RUN * RUN..depth).zip(rest.chunks_exact(width)) {
            self.add_word(lanes, &mut tile, left, at, right);
        }
        tile
    }

    #[inline(always)]
    fn add_word<const VECTORS: usize>(
        self,
        lanes: L,
        tile: &mut Tile<L, VECTORS>,
        left: impl Left,
        at: usize,
        right: &[Word],
    ) {
        for (row, sums) in tile.iter_mut().enumerate() {
            let left = lanes.splat(left.word(row, at));
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = self.add(left, lanes.load(&right[vector * L::F32_LANES..]), *sum);
            }
        }
    }
}

/// Words of one f32.
#[derive(Clone, Copy)]
pub(super) struct Singles;

impl<L: Lanes> Dot<L> for Singles {
    #[inline(always)]
    fn add(self, left: Vector<L>, right: Vector<L>, sum: Vector<L>) -> Vector<L> {
        left.mul_add(right, sum)
    }
}

/// One of a word's two bf16, for a CPU that has no instruction for both.
#[derive(Clone, Copy)]
pub(super) struct Half<const IS_UPPER: bool>;

impl<L: Lanes, const IS_UPPER: bool> Dot<L> for Half<IS_UPPER> {
    #[inline(always)]
    fn add(self, left: Vector<L>, right: Vector<L>, sum: Vector<L>) -> Vector<L> {
        if IS_UPPER {
            left.upper_half().mul_add(right.upper_half(), sum)
        } else {
            left.lower_half().mul_add(right.lower_half(), sum)
        }
    }
}
