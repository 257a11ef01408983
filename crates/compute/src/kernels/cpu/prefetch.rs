//! Asks for memory before it is needed.
//!
//! A core reads a few bytes a cycle from beyond its level 2 cache, and a product needs about one.
//! Unless that reading goes on during the multiplications, it takes a quarter of the time.

/// Two cache lines, which are asked for together.
const SPAN: usize = 128;

/// Rows of bytes. It borrows nothing, as it is never read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::kernels) struct Region {
    first: usize,
    rows: usize,
    row_bytes: usize,
    stride: usize,
}

impl Region {
    #[inline]
    pub(super) fn new<E>(first: *const E, [rows, columns]: [usize; 2], stride: usize) -> Self {
        let size = size_of::<E>();
        Self { first: first.addr(), rows, row_bytes: columns * size, stride: stride * size }
    }

    /// One of `count` runs of its rows.
    pub(super) fn part(self, index: usize, count: usize) -> Self {
        let [start, end] = [index, index + 1].map(|index| index * self.rows / count);
        Self { first: self.first + start * self.stride, rows: end - start, ..self }
    }
}

/// The address of two cache lines.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub(super) struct Span(usize);

impl Span {
    /// Starts to bring them into the level 2 cache.
    #[inline(always)]
    pub(super) fn prefetch(self) {
        #[cfg(target_arch = "x86_64")]
        for line in [self.0, self.0 + SPAN / 2] {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            // SAFETY: a prefetch changes no value, and is allowed at any address.
            #[allow(unsafe_code)]
            unsafe {
                _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(line));
            }
        }
    }
}

/// What to ask for during the next piece of work.
#[derive(Default)]
pub(in crate::kernels) struct Upcoming(Vec<Span>);

impl Upcoming {
    pub(in crate::kernels) fn add(&mut self, Region { first, rows, row_bytes, stride }: Region) {
        for start in (0..rows).map(|row| first + row * stride) {
            let spans = (start % (SPAN / 2) + row_bytes).div_ceil(SPAN);
            self.0.extend((0..spans).map(|span| Span(start + span * SPAN)));
        }
    }

    pub(super) fn spans(&self) -> &[Span] {
        &self.0
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
