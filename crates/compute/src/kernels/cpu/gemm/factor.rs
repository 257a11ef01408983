//! The factors of a product, and the words that they are multiplied as.

use std::ops::Range;

use burn::tensor::bf16;

use super::super::prefetch::Region;
use super::super::{Element, Matrix};

/// 32 bits of a factor: one term in f32, or two neighbouring terms in bf16, the first in the lower half.
///
/// One instruction multiplies either kind, so a product in bf16 is a product in f32 of half the depth.
pub(super) type Word = f32;

/// The type that factors are rounded to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::kernels) enum Format {
    F32,
    Bf16,
}

impl Format {
    pub(in crate::kernels) fn of<E: Element>() -> Self {
        if size_of::<E>() == size_of::<Word>() { Self::F32 } else { Self::Bf16 }
    }

    pub(super) fn terms_per_word(self) -> usize {
        match self {
            Self::F32 => 1,
            Self::Bf16 => 2,
        }
    }

    pub(super) fn words(self, terms: usize) -> usize {
        match self {
            Self::F32 => terms,
            Self::Bf16 => terms.div_ceil(2),
        }
    }
}

/// A matrix of either type.
#[derive(Clone, Copy, Debug)]
pub(in crate::kernels) enum Factor<'a> {
    F32(Matrix<'a>),
    Bf16(Matrix<'a, bf16>),
}

/// Runs `body` on the matrix in a factor.
macro_rules! on_matrix {
    ($factor:expr, |$matrix:ident| $body:expr) => {
        match $factor {
            Factor::F32($matrix) => $body,
            Factor::Bf16($matrix) => $body,
        }
    };
}

impl<'a, E: Element> From<Matrix<'a, E>> for Factor<'a> {
    fn from(matrix: Matrix<'a, E>) -> Self {
        E::factor(matrix)
    }
}

impl<'a> Factor<'a> {
    pub(super) fn format(self) -> Format {
        match self {
            Self::F32(_) => Format::F32,
            Self::Bf16(_) => Format::Bf16,
        }
    }

    pub(super) fn shape(self) -> [usize; 2] {
        on_matrix!(self, |matrix| matrix.shape())
    }

    pub(super) fn is_row_major(self) -> bool {
        on_matrix!(self, |matrix| matrix.is_row_major())
    }

    pub(super) fn transposed(self) -> Self {
        on_matrix!(self, |matrix| matrix.transposed().into())
    }

    #[inline]
    pub(super) fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        on_matrix!(self, |matrix| matrix.rows(rows).columns(columns).into())
    }

    #[inline]
    pub(super) fn region(self) -> Region {
        on_matrix!(self, |matrix| matrix.region())
    }

    /// Its rows as words of `format`, if they lie in memory that way.
    #[inline]
    pub(super) fn words(self, format: Format) -> Option<Matrix<'a, Word>> {
        on_matrix!(self, |matrix| matrix.cast()).filter(|_| self.format() == format)
    }
}
