use burn::tensor::bf16;
use emberloom_core::Seed;

use super::*;

/// Whole numbers, whose products and sums are exact in any order. The matrix lies askew in them.
struct Askew<E> {
    values: Vec<E>,
    shape: [usize; 2],
    is_transposed: bool,
}

impl<E: Element> Askew<E> {
    fn new(shape: [usize; 2], is_transposed: bool, convert: fn(f32) -> E) -> Self {
        let mut random = Seed::new(shape[0] as u64).random();
        let draw = |_| convert((random.uniform() * 17.0).floor() as f32 - 8.0);
        Self {
            values: (0..(shape[0] + 2) * (shape[1] + 2)).map(draw).collect(),
            shape,
            is_transposed,
        }
    }

    fn matrix(&self, offset: usize) -> Matrix<'_, E> {
        let [rows, columns] = self.shape;
        let all = match self.is_transposed {
            true => Matrix::new(&self.values, [columns + 2, rows + 2]).transposed(),
            false => Matrix::new(&self.values, [rows + 2, columns + 2]),
        };
        all.rows(offset..offset + rows).columns(offset..offset + columns)
    }
}

fn plain_product(left: Matrix<'_>, right: Matrix<'_>) -> Vec<f32> {
    let at = |matrix: Matrix<'_>, row: usize, column: usize| match matrix.is_row_major() {
        true => matrix.row(row)[column],
        false => matrix.transposed().row(column)[row],
    };
    let ([rows, terms], [_, columns]) = (left.shape(), right.shape());
    let sum = |cell| {
        (0..terms)
            .map(|term| at(left, cell / columns, term) * at(right, term, cell % columns))
            .sum()
    };
    (0..rows * columns).map(sum).collect()
}

#[test]
fn every_layout_type_and_path_gives_the_exact_product() {
    let sizes = [
        [1, 1, 1],
        [7, 3, 17],
        [6, 32, 64],
        [49, 33, 65],
        [5, 1301, 50],
        [300, 70, 270],
        [290, 650, 9],
    ];
    for ([rows, terms, columns], layout) in
        sizes.into_iter().flat_map(|it| (0..8).map(move |n| (it, n)))
    {
        let (shapes, offset) = ([[rows, terms], [terms, columns]], layout / 4);
        let wide = [0, 1].map(|side| Askew::new(shapes[side], layout >> side & 1 == 1, |it| it));
        let narrow =
            [0, 1].map(|side| Askew::new(shapes[side], layout >> side & 1 == 1, bf16::from_f32));
        let (wide, narrow) = (
            wide.each_ref().map(|it| it.matrix(offset)),
            narrow.each_ref().map(|it| it.matrix(offset)),
        );
        let twice = Vec::from_iter(plain_product(wide[0], wide[1]).iter().map(|sum| 2.0 * sum));
        for isa in Isa::available() {
            let words = [Format::F32, Format::Bf16].map(|format| {
                let mut words = vec![f32::NAN; Panels::len(format, shapes[1])];
                Panels::pack(isa, format, wide[1].into(), &mut words);
                (words, format)
            });
            let packed = words
                .each_ref()
                .map(|(words, format)| Right::Packed(Panels::new(words, *format, shapes[1])));
            let products = [
                Product::new(wide[0], wide[1]),
                Product::new(wide[0], packed[0]),
                Product::new(narrow[0], narrow[1]),
                Product::new(narrow[0], wide[1]),
                Product::new(wide[0], narrow[1]),
                Product::new(narrow[0], packed[1]),
                Product::new(wide[0], packed[1]),
            ];
            for (kind, product) in products.into_iter().enumerate() {
                let mut sums = vec![f32::NAN; rows * columns];
                product.par_write(isa, MatrixMut::new(&mut sums, [rows, columns]));
                product.accumulate(true).write(isa, MatrixMut::new(&mut sums, [rows, columns]));
                assert!(sums == twice, "{shapes:?} on {isa}, layout {layout}, kind {kind}");
            }
        }
    }
}

#[test]
fn factors_are_rounded_to_the_nearest_bf16() {
    let (left, right) = ([1.0 + 3.0 / 512.0, 1.0 + 1.0 / 512.0], [1.0 + 1.0 / 256.0, 2.0]);
    for isa in Isa::available() {
        let mut sum = [0.0];
        let product = Product::new(Matrix::new(&left, [1, 2]), Matrix::new(&right, [2, 1]));
        product.rounded_to::<bf16>().write(isa, MatrixMut::new(&mut sum, [1, 1]));
        assert_eq!(sum, [3.0 + 1.0 / 128.0], "{isa}");
    }
}
