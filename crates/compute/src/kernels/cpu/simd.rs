//! Vectors of f32 for the instruction set that is found at run time.
//!
//! Code is compiled for an instruction set only if it is inlined into [`vectorize!`](super::vectorize), which is why
//! everything that handles a [`Vector`] is `#[inline(always)]`.

use std::ops::{Add, Div, Mul, Sub};

use pulp::Scalar128b;

use super::Element;
use super::shuffles::Shuffles;

/// The lanes of the widest vector.
pub(super) const MOST_LANES: usize = 16;

/// An instruction set, as the maker of its vectors.
///
/// Loads and stores stop at the end of their slice, so one loop serves whole vectors and the rest.
pub(in crate::kernels) trait Lanes: Shuffles {
    /// Whether a fused multiply-add is an instruction, and not a slow library call.
    const HAS_FMA: bool;
    /// The number of vector registers.
    const REGISTERS: usize;

    /// Where each vector of a row of `len` starts.
    #[inline(always)]
    fn starts(self, len: usize) -> impl Iterator<Item = usize> {
        (0..len.div_ceil(Self::F32_LANES)).map(|vector| vector * Self::F32_LANES)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Vector<Self> {
        Vector(self, self.splat_f32s(value))
    }

    /// The first values of `values`, then zeros.
    #[inline(always)]
    fn load<E: Element>(self, values: &[E]) -> Vector<Self> {
        match values.get(..Self::F32_LANES) {
            Some(whole) => E::load(self, whole),
            None => E::load_some(self, values),
        }
    }

    /// The first values of `values`, then `fill`.
    #[inline(always)]
    fn load_or<E: Element>(self, values: &[E], fill: f32) -> Vector<Self> {
        self.load(values).first_or(values.len(), fill)
    }

    #[inline(always)]
    fn convert(self, values: &[impl Element], converted: &mut [impl Element]) {
        for at in self.starts(values.len()) {
            self.load(&values[at..]).store(&mut converted[at..]);
        }
    }

    #[inline(always)]
    fn add_to(self, sums: &mut [impl Element], terms: &[impl Element]) {
        for at in self.starts(sums.len()) {
            (self.load(&sums[at..]) + self.load(&terms[at..])).store(&mut sums[at..]);
        }
    }

    #[inline(always)]
    fn scale(self, values: &mut [impl Element], factor: f32) {
        for at in self.starts(values.len()) {
            (self.load(&values[at..]) * factor).store(&mut values[at..]);
        }
    }

    #[inline(always)]
    fn dot(self, left: &[impl Element], right: &[impl Element]) -> f32 {
        let mut sum = self.splat(0.0);
        for at in self.starts(left.len()) {
            sum = self.load(&left[at..]).mul_add(self.load(&right[at..]), sum);
        }
        sum.sum()
    }

    #[inline(always)]
    fn largest(self, values: &[f32]) -> f32 {
        let mut largest = self.splat_f32s(f32::NEG_INFINITY);
        for at in self.starts(values.len()) {
            largest = self.max_f32s(largest, self.load_or(&values[at..], f32::NEG_INFINITY).1);
        }
        self.reduce_max_f32s(largest)
    }

    /// Replaces each `x` with `exp(x * scale - shift)`, and returns their sum. `scale` is positive.
    #[inline(always)]
    fn exponentiate(self, values: &mut [f32], scale: f32, shift: f32) -> f32 {
        let mut sum = self.splat(0.0);
        for at in self.starts(values.len()) {
            let power = (self.load_or(&values[at..], f32::NEG_INFINITY) * scale - shift).exp();
            power.store(&mut values[at..]);
            sum = sum + power;
        }
        sum.sum()
    }
}

#[cfg(target_arch = "x86_64")]
impl Lanes for pulp::x86::V4 {
    const HAS_FMA: bool = true;
    const REGISTERS: usize = 32;
}

#[cfg(target_arch = "x86_64")]
impl Lanes for pulp::x86::V3 {
    const HAS_FMA: bool = true;
    const REGISTERS: usize = 16;
}

impl Lanes for Scalar128b {
    const HAS_FMA: bool = cfg!(target_arch = "aarch64");
    const REGISTERS: usize = if cfg!(target_arch = "aarch64") { 32 } else { 16 };
}

/// One register of f32.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Vector<L: Lanes>(pub(super) L, pub(super) L::f32s);

impl<L: Lanes> Vector<L> {
    /// Writes as many lanes as fit.
    #[inline(always)]
    pub(in crate::kernels) fn store<E: Element>(self, values: &mut [E]) {
        match values.get_mut(..L::F32_LANES) {
            Some(whole) => E::store(self, whole),
            None => E::store_some(self, values),
        }
    }

    #[inline(always)]
    pub(super) fn of_bits(lanes: L, bits: L::u32s) -> Self {
        Self(lanes, lanes.transmute_f32s_u32s(bits))
    }

    #[inline(always)]
    pub(super) fn bits(self) -> L::u32s {
        self.0.transmute_u32s_f32s(self.1)
    }

    /// Bits whose upper half is the nearest bf16, or the even one of two.
    #[inline(always)]
    pub(super) fn rounded_bits(self) -> L::u32s {
        let (lanes, bits) = (self.0, self.bits());
        let upper = lanes.wrapping_dyn_shr_u32s(bits, lanes.splat_u32s(16));
        let is_odd = lanes.and_u32s(upper, lanes.splat_u32s(1));
        let rounded = lanes.add_u32s(lanes.add_u32s(bits, lanes.splat_u32s(0x7fff)), is_odd);
        let is_number = lanes.equal_f32s(self.1, self.1);
        lanes.select_u32s(is_number, rounded, lanes.splat_u32s(f32::NAN.to_bits()))
    }

    /// The bf16 in the upper half of each lane.
    #[inline(always)]
    pub(super) fn upper_half(self) -> Self {
        Self::of_bits(self.0, self.0.and_u32s(self.bits(), self.0.splat_u32s(0xffff_0000)))
    }

    /// The bf16 in the lower half of each lane.
    #[inline(always)]
    pub(super) fn lower_half(self) -> Self {
        Self::of_bits(self.0, self.0.wrapping_dyn_shl_u32s(self.bits(), self.0.splat_u32s(16)))
    }

    /// `self * factor + term`.
    #[inline(always)]
    pub(in crate::kernels) fn mul_add(self, factor: Self, term: Self) -> Self {
        if L::HAS_FMA {
            Self(self.0, self.0.mul_add_f32s(self.1, factor.1, term.1))
        } else {
            self * factor + term
        }
    }

    #[inline(always)]
    pub(in crate::kernels) fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f32s(self.1))
    }

    #[inline(always)]
    pub(in crate::kernels) fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    /// The first `count` lanes, then `fill`.
    #[inline(always)]
    pub(in crate::kernels) fn first_or(self, count: usize, fill: f32) -> Self {
        const LANES: [f32; MOST_LANES] =
            [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        if count >= L::F32_LANES {
            return self;
        }
        self.0.load(&LANES).if_below(self.0.splat(count as f32), self, self.0.splat(fill))
    }

    /// `then` in the lanes that are below `bound`, and `otherwise` in the rest.
    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        Self(
            self.0,
            self.0.select_f32s(self.0.less_than_f32s(self.1, bound.1), then.1, otherwise.1),
        )
    }

    /// `e` to this power, within 2 units in the last place. It is 0 below -87, and infinite above 88.
    ///
    /// With `x = n ln 2 + r` for a whole `n`, it is `2^n` times a polynomial in `r`. The
    /// coefficients are those of the Cephes library.
    #[inline(always)]
    pub(in crate::kernels) fn exp(self) -> Self {
        /// Adding it rounds to a whole number, and leaves that number's exponent field in the low bits.
        const ROUND: f32 = 1.5 * (1 << 23) as f32 + 127.0;
        const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
        const SERIES: [f32; 7] =
            [1.398_199_9e-3, 8.333_452e-3, 4.166_579_6e-2, 1.666_666_6e-1, 0.5, 1.0, 1.0];

        let lanes = self.0;
        let rounded = self.mul_add(lanes.splat(std::f32::consts::LOG2_E), lanes.splat(ROUND));
        let n = rounded - ROUND;
        let r = n.mul_add(lanes.splat(-LN_2[1]), n.mul_add(lanes.splat(-LN_2[0]), self));
        let mut series = lanes.splat(1.987_569_1e-4);
        for coefficient in SERIES {
            series = series.mul_add(r, lanes.splat(coefficient));
        }
        let two_to_n = lanes.wrapping_dyn_shl_u32s(rounded.bits(), lanes.splat_u32s(23));
        let power = series * Self::of_bits(lanes, two_to_n);
        // Both comparisons are false for NaN, which must come out as NaN for the step to be skipped.
        let power = self.if_below(lanes.splat(-87.0), lanes.splat(0.0), power);
        lanes.splat(88.0).if_below(self, lanes.splat(f32::INFINITY), power)
    }
}

macro_rules! operators {
    ($($Operator:ident $method:ident $instruction:ident),*) => {$(
        impl<L: Lanes> $Operator for Vector<L> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.1))
            }
        }

        impl<L: Lanes> $Operator<f32> for Vector<L> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.0.splat(other))
            }
        }
    )*};
}

operators!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

#[cfg(test)]
mod tests {
    use super::super::{Isa, vectorize};
    use super::*;

    fn exp(isa: Isa, x: f32) -> f32 {
        let mut result = [0.0];
        vectorize!(isa, |lanes| lanes.splat(x).exp().store(&mut result));
        result[0]
    }

    #[test]
    fn exp_is_within_two_units_in_the_last_place() {
        for isa in Isa::available() {
            for x in (-87_000..=88_000).step_by(7).map(|thousandths| thousandths as f32 / 1000.0) {
                let exact = f64::from(x).exp() as f32;
                assert!(exp(isa, x).to_bits().abs_diff(exact.to_bits()) <= 2, "{isa}: exp({x})");
            }
        }
    }

    #[test]
    fn exp_saturates_and_keeps_nan() {
        for isa in Isa::available() {
            let powers = [f32::NEG_INFINITY, -1e30, 0.0, 1e30, f32::INFINITY].map(|x| exp(isa, x));
            assert_eq!(powers, [0.0, 0.0, 1.0, f32::INFINITY, f32::INFINITY], "{isa}");
            assert!(exp(isa, f32::NAN).is_nan(), "{isa}");
        }
    }
}
