//! What `pulp` has no portable form of.

#[cfg(target_arch = "x86_64")]
use bytemuck::pod_read_unaligned as read;
use bytemuck::{cast, cast_slice};
#[cfg(target_arch = "x86_64")]
use pulp::x86::{V3, V4};
use pulp::{Scalar128b, Simd};

/// Moves bits between the lanes of a vector.
pub(in crate::kernels) trait Shuffles: Simd {
    /// One value for the upper half of each lane. The lower halves are 0.
    fn to_upper_halves(self, values: &[u16]) -> Self::u32s;

    fn store_upper_halves(self, bits: Self::u32s, values: &mut [u16]);

    /// The even lanes of both vectors in turn, and the odd ones.
    fn unzip(self, first: Self::f32s, second: Self::f32s) -> [Self::f32s; 2];
}

#[cfg(target_arch = "x86_64")]
impl Shuffles for V4 {
    #[inline(always)]
    fn to_upper_halves(self, values: &[u16]) -> Self::u32s {
        let lower = self.avx512f._mm512_cvtepu16_epi32(read(cast_slice(values)));
        cast(self.avx512f._mm512_slli_epi32::<16>(lower))
    }

    #[inline(always)]
    fn store_upper_halves(self, bits: Self::u32s, values: &mut [u16]) {
        let lower = self.avx512f._mm512_srli_epi32::<16>(cast(bits));
        values.copy_from_slice(cast_slice(&[self.avx512f._mm512_cvtepi32_epi16(lower)]));
    }

    #[inline(always)]
    fn unzip(self, first: Self::f32s, second: Self::f32s) -> [Self::f32s; 2] {
        const EVEN: [u32; 16] = [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30];
        const ODD: [u32; 16] = [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31];
        let (first, second) = (cast(first), cast(second));
        [
            cast(self.avx512f._mm512_permutex2var_ps(first, cast(EVEN), second)),
            cast(self.avx512f._mm512_permutex2var_ps(first, cast(ODD), second)),
        ]
    }
}

#[cfg(target_arch = "x86_64")]
impl Shuffles for V3 {
    #[inline(always)]
    fn to_upper_halves(self, values: &[u16]) -> Self::u32s {
        let lower = self.avx2._mm256_cvtepu16_epi32(read(cast_slice(values)));
        cast(self.avx2._mm256_slli_epi32::<16>(lower))
    }

    #[inline(always)]
    fn store_upper_halves(self, bits: Self::u32s, values: &mut [u16]) {
        let lower = self.avx2._mm256_srli_epi32::<16>(cast(bits));
        let (first, second) = (
            self.avx._mm256_castsi256_si128(lower),
            self.avx2._mm256_extracti128_si256::<1>(lower),
        );
        values.copy_from_slice(cast_slice(&[self.sse4_1._mm_packus_epi32(first, second)]));
    }

    #[inline(always)]
    fn unzip(self, first: Self::f32s, second: Self::f32s) -> [Self::f32s; 2] {
        // A shuffle stays within 128 bits, so the middle quarters are swapped after it.
        const SWAP: i32 = 0b11_01_10_00;
        let (first, second) = (cast(first), cast(second));
        let even = self.avx._mm256_shuffle_ps::<0b10_00_10_00>(first, second);
        let odd = self.avx._mm256_shuffle_ps::<0b11_01_11_01>(first, second);
        [
            cast(self.avx2._mm256_permute4x64_pd::<SWAP>(cast(even))),
            cast(self.avx2._mm256_permute4x64_pd::<SWAP>(cast(odd))),
        ]
    }
}

impl Shuffles for Scalar128b {
    #[inline(always)]
    fn to_upper_halves(self, values: &[u16]) -> Self::u32s {
        cast(std::array::from_fn::<_, 4, _>(|lane| u32::from(values[lane]) << 16))
    }

    #[inline(always)]
    fn store_upper_halves(self, bits: Self::u32s, values: &mut [u16]) {
        for (value, bits) in values.iter_mut().zip(cast_slice::<_, u32>(&[bits])) {
            *value = (bits >> 16) as u16;
        }
    }

    #[inline(always)]
    fn unzip(self, first: Self::f32s, second: Self::f32s) -> [Self::f32s; 2] {
        let [a, b, c, d, e, f, g, h]: [f32; 8] = cast([first, second]);
        cast([a, c, e, g, b, d, f, h])
    }
}
