//! Copies factors into words, in the order in which tiles read them.

use burn::tensor::bf16;

use super::super::simd::MOST_LANES;
use super::super::{Element, Isa, Lanes, Matrix, Vector, blocks, vectorize};
use super::factor::{Factor, Format, Word};

/// Runs `body` with the matrix in `factor`, and with `Terms` as the type of `format`.
macro_rules! packing {
    ($isa:expr, $format:expr, $factor:expr, |$lanes:ident, $matrix:ident| $body:expr) => {
        match ($factor, $format) {
            (Factor::F32($matrix), Format::F32) => {
                type Terms = f32;
                vectorize!($isa, |$lanes| $body)
            }
            (Factor::F32($matrix), Format::Bf16) => {
                type Terms = bf16;
                vectorize!($isa, |$lanes| $body)
            }
            (Factor::Bf16($matrix), _) => {
                type Terms = bf16;
                vectorize!($isa, |$lanes| $body)
            }
        }
    };
}

/// Writes `[terms, columns]` as panels of `width` columns: `[panels, words, width]`.
///
/// `width` is a multiple of the lanes. What lies beyond the last vector of columns is left as it is.
pub(super) fn panels(
    isa: Isa,
    format: Format,
    factor: Factor<'_>,
    width: usize,
    words: &mut [Word],
) {
    if factor.is_row_major() {
        packing!(isa, format, factor, |lanes, matrix| {
            across::<Terms, _, _>(lanes, matrix, width, words)
        });
    } else {
        packing!(isa, format, factor.transposed(), |lanes, matrix| {
            turned::<Terms, _, _>(lanes, matrix, width, words)
        });
    }
}

/// Writes row-major `[rows, terms]` as rows of `stride` words, which is a multiple of the lanes.
pub(super) fn rows(
    isa: Isa,
    format: Format,
    factor: Factor<'_>,
    stride: usize,
    words: &mut [Word],
) {
    packing!(isa, format, factor, |lanes, matrix| {
        for (row, words) in (0..matrix.shape()[0]).zip(words.chunks_exact_mut(stride)) {
            for at in lanes.starts(format.words(matrix.shape()[1])) {
                along::<Terms, _, _>(lanes, matrix.row(row), at).store(&mut words[at..]);
            }
        }
    });
}

/// Panels of a matrix whose rows are terms.
#[inline(always)]
fn across<T: Element, E: Element, L: Lanes>(
    lanes: L,
    matrix: Matrix<'_, E>,
    width: usize,
    words: &mut [Word],
) {
    let (format, [terms, columns]) = (Format::of::<T>(), matrix.shape());
    let depth = format.words(terms);
    for word in 0..depth {
        let term = word * format.terms_per_word();
        let (first, second) = (matrix.row(term), matrix.row((term + 1).min(terms - 1)));
        let (mut column, mut start) = (0, word * width);
        while column < columns {
            for words in words[start..][..width].chunks_exact_mut(L::F32_LANES) {
                if column >= columns {
                    break;
                }
                let first = lanes.load(&first[column..]);
                match format {
                    Format::F32 => first,
                    Format::Bf16 if term + 1 == terms => pair::<E, L>(first, lanes.splat(0.0)),
                    Format::Bf16 => pair::<E, L>(first, lanes.load(&second[column..])),
                }
                .store(words);
                column += L::F32_LANES;
            }
            start += depth * width;
        }
    }
}

/// Panels of the transpose of a matrix whose columns are terms.
#[inline(always)]
fn turned<T: Element, E: Element, L: Lanes>(
    lanes: L,
    matrix: Matrix<'_, E>,
    width: usize,
    words: &mut [Word],
) {
    let [columns, terms] = matrix.shape();
    let depth = Format::of::<T>().words(terms);
    for columns in blocks(columns, L::F32_LANES) {
        let words = &mut words[columns.start / width * width * depth + columns.start % width..];
        // Missing columns repeat the last, and their sums are never stored.
        let mut rows = [&[][..]; MOST_LANES];
        for (lane, row) in rows[..L::F32_LANES].iter_mut().enumerate() {
            *row = &matrix.row((columns.start + lane).min(columns.end - 1))[..terms];
        }
        for at in lanes.starts(depth) {
            let mut square = [lanes.splat(0.0).1; MOST_LANES];
            for (vector, row) in square[..L::F32_LANES].iter_mut().zip(rows) {
                *vector = along::<T, E, L>(lanes, row, at).1;
            }
            let square = transposed(lanes, square);
            for (word, &vector) in (at..depth).zip(&square[..L::F32_LANES]) {
                Vector(lanes, vector).store(&mut words[word * width..][..L::F32_LANES]);
            }
        }
    }
}

/// A vector of the words of `terms`, from the word `at` on, and then zeros.
#[inline(always)]
fn along<T: Element, E: Element, L: Lanes>(lanes: L, terms: &[E], at: usize) -> Vector<L> {
    if Format::of::<T>() == Format::F32 {
        return lanes.load(&terms[at..]);
    }
    let terms = &terms[2 * at..];
    if let (Format::Bf16, Some(whole)) = (Format::of::<E>(), terms.get(..2 * L::F32_LANES)) {
        return Vector(lanes, bytemuck::pod_read_unaligned(bytemuck::cast_slice(whole)));
    }
    let second = lanes.load(terms.get(L::F32_LANES..).unwrap_or_default());
    let [even, odd] = lanes.unzip(lanes.load(terms).1, second.1);
    pair::<E, L>(Vector(lanes, even), Vector(lanes, odd))
}

/// Words of two terms in bf16, which were loaded from `E`.
#[inline(always)]
fn pair<E: Element, L: Lanes>(first: Vector<L>, second: Vector<L>) -> Vector<L> {
    let lanes = first.0;
    let (first, second) = match Format::of::<E>() {
        Format::F32 => (first.rounded_bits(), bf16::stored(second).bits()),
        Format::Bf16 => (first.bits(), second.bits()),
    };
    let lower = lanes.wrapping_dyn_shr_u32s(first, lanes.splat_u32s(16));
    Vector::of_bits(lanes, lanes.or_u32s(lower, second))
}

/// The transpose of as many vectors as each has lanes.
///
/// A round rotates the bits of each element's index by one, until the row's and the column's are swapped.
#[inline(always)]
fn transposed<L: Lanes>(lanes: L, mut square: [L::f32s; MOST_LANES]) -> [L::f32s; MOST_LANES] {
    let half = L::F32_LANES / 2;
    for _ in 0..L::F32_LANES.ilog2() {
        let before = square;
        for at in 0..half {
            [square[at], square[half + at]] = lanes.unzip(before[2 * at], before[2 * at + 1]);
        }
    }
    square
}
