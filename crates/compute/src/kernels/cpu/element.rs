//! The types that activations are stored in. All arithmetic is in f32.

use burn::tensor::bf16;

use super::gemm::Factor;
use super::simd::MOST_LANES;
use super::{Lanes, Matrix, Vector};

pub(in crate::kernels) trait Element:
    burn::tensor::Element + bytemuck::Pod
{
    /// Exactly one vector's worth of `values`.
    fn load<L: Lanes>(lanes: L, values: &[Self]) -> Vector<L>;

    /// Fewer values than that, then zeros.
    fn load_some<L: Lanes>(lanes: L, values: &[Self]) -> Vector<L>;

    fn store<L: Lanes>(vector: Vector<L>, values: &mut [Self]);

    fn store_some<L: Lanes>(vector: Vector<L>, values: &mut [Self]);

    /// `vector` as it would be after a store and a load.
    fn stored<L: Lanes>(vector: Vector<L>) -> Vector<L>;

    fn factor(matrix: Matrix<'_, Self>) -> Factor<'_>;
}

/// Calls a function that is generic over an [`Element`], with the type of `tensor`.
macro_rules! typed {
    ($tensor:expr, $($function:ident)::+($($argument:expr),* $(,)?)) => {
        if $tensor.dtype() == ::burn::tensor::DType::BF16 {
            $($function)::+::<::burn::tensor::bf16>($($argument),*)
        } else {
            $($function)::+::<f32>($($argument),*)
        }
    };
}
pub(in crate::kernels) use typed;

impl Element for f32 {
    #[inline(always)]
    fn load<L: Lanes>(lanes: L, values: &[Self]) -> Vector<L> {
        Vector(lanes, bytemuck::pod_read_unaligned(bytemuck::cast_slice(values)))
    }

    #[inline(always)]
    fn load_some<L: Lanes>(lanes: L, values: &[Self]) -> Vector<L> {
        Vector(lanes, lanes.partial_load_f32s(values))
    }

    #[inline(always)]
    fn store<L: Lanes>(vector: Vector<L>, values: &mut [Self]) {
        values.copy_from_slice(bytemuck::cast_slice(&[vector.1]));
    }

    #[inline(always)]
    fn store_some<L: Lanes>(vector: Vector<L>, values: &mut [Self]) {
        vector.0.partial_store_f32s(values, vector.1);
    }

    #[inline(always)]
    fn stored<L: Lanes>(vector: Vector<L>) -> Vector<L> {
        vector
    }

    fn factor(matrix: Matrix<'_, Self>) -> Factor<'_> {
        Factor::F32(matrix)
    }
}

impl Element for bf16 {
    #[inline(always)]
    fn load<L: Lanes>(lanes: L, values: &[Self]) -> Vector<L> {
        Vector::of_bits(lanes, lanes.to_upper_halves(bytemuck::cast_slice(values)))
    }

    #[inline(always)]
    fn load_some<L: Lanes>(lanes: L, values: &[Self]) -> Vector<L> {
        Self::load(lanes, &filled_up(values)[..L::F32_LANES])
    }

    #[inline(always)]
    fn store<L: Lanes>(vector: Vector<L>, values: &mut [Self]) {
        vector.0.store_upper_halves(vector.rounded_bits(), bytemuck::cast_slice_mut(values));
    }

    #[inline(always)]
    fn store_some<L: Lanes>(vector: Vector<L>, values: &mut [Self]) {
        let mut whole = [Self::ZERO; MOST_LANES];
        Self::store(vector, &mut whole[..L::F32_LANES]);
        copy_start(whole, values);
    }

    #[inline(always)]
    fn stored<L: Lanes>(vector: Vector<L>) -> Vector<L> {
        Vector::of_bits(vector.0, vector.rounded_bits()).upper_half()
    }

    fn factor(matrix: Matrix<'_, Self>) -> Factor<'_> {
        Factor::Bf16(matrix)
    }
}

// These two are cold, so that registers are saved only on the way to them.

#[cold]
fn filled_up(values: &[bf16]) -> [bf16; MOST_LANES] {
    std::array::from_fn(|at| values.get(at).copied().unwrap_or_default())
}

#[cold]
fn copy_start(whole: [bf16; MOST_LANES], values: &mut [bf16]) {
    values.copy_from_slice(&whole[..values.len()]);
}

#[cfg(test)]
mod tests {
    use super::super::{Isa, vectorize};
    use super::*;

    #[test]
    fn bf16_rounds_to_the_nearest_even_and_keeps_nan() {
        let lower_halves = [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff];
        let values = (0..=0xffff).flat_map(|upper| lower_halves.map(|lower| upper << 16 | lower));
        let values: Vec<_> = values.map(f32::from_bits).chain([1.5; 3]).collect();
        for isa in Isa::available() {
            let (mut narrow, mut wide) = (vec![bf16::ZERO; values.len()], values.clone());
            vectorize!(isa, |lanes| {
                lanes.convert(&values, &mut narrow);
                lanes.convert(&narrow, &mut wide);
            });
            for (value, found) in values.iter().zip(wide) {
                let expected = bf16::from_f32(*value).to_f32();
                let is_right = found.to_bits() == expected.to_bits();
                assert!(
                    is_right || (value.is_nan() && found.is_nan()),
                    "{isa}: {value} to {found}"
                );
            }
        }
    }
}
