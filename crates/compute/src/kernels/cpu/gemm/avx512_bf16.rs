//! Multiplies words of two bf16 with `vdpbf16ps`.

#![allow(unsafe_code)]

use std::arch::x86_64::{__m512bh, _mm512_dpbf16_ps};
use std::mem::transmute;

use bytemuck::cast;
use pulp::f32x16;
use pulp::x86::V4;

use super::super::Vector;
use super::super::isa::HasBf16;
use super::dot::Dot;
use super::tile::Tiles;

pub(super) fn compute(tiles: &mut Tiles<'_>, lanes: V4, proof: HasBf16) {
    #[target_feature(enable = "avx512bf16,avx512dq,avx512vl,avx512cd,bmi1,bmi2,lzcnt")]
    fn compute(tiles: &mut Tiles<'_>, lanes: V4, proof: HasBf16) {
        tiles.each(lanes, proof);
    }
    // SAFETY: the arguments prove that the CPU has these features.
    unsafe { compute(tiles, lanes, proof) }
}

impl Dot<V4> for HasBf16 {
    #[inline(always)]
    fn add(self, left: Vector<V4>, right: Vector<V4>, sum: Vector<V4>) -> Vector<V4> {
        // SAFETY: `self` proves that the CPU has the instruction, and any bits are bf16 values.
        let total = unsafe {
            let pairs = transmute::<f32x16, __m512bh>;
            _mm512_dpbf16_ps(cast(sum.1), pairs(left.1), pairs(right.1))
        };
        Vector(sum.0, cast(total))
    }
}
