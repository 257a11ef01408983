//! Reuses large buffers. Fresh ones cost a page fault for every 4 KiB, on every step.

use std::collections::VecDeque;
use std::fmt;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};

/// A cache line, so that no vector load straddles two.
const ALIGNMENT: usize = 64;
const SLACK: usize = ALIGNMENT / size_of::<f32>();
/// 1 GiB of floats.
const MOST_SPARE: usize = 1 << 28;

/// It holds what was ever in use at once, and half as much again up to 1 GiB. A drop frees that.
#[derive(Default)]
pub(super) struct Pool(Mutex<Stock>);

/// Sizes are in floats.
#[derive(Default)]
struct Stock {
    /// From the longest unused to the latest.
    idle: VecDeque<Vec<f32>>,
    in_use: usize,
    peak: usize,
}

impl Pool {
    /// So many bytes, with stale values.
    pub(super) fn take(self: &Arc<Self>, bytes: usize) -> Bytes {
        let len = bytes.div_ceil(size_of::<f32>());
        // Token counts differ a little from step to step, so sizes are rounded to 8 per doubling.
        let size = len.next_multiple_of((len.next_power_of_two() / 16).max(SLACK)) + SLACK;
        let reused = self.stock().take(size);
        let mut storage = reused.unwrap_or_else(|| vec![0.0; size]);
        if cfg!(test) {
            // In bf16, both halves of this are NaN too.
            storage.fill(f32::from_bits(u32::MAX));
        }
        let start = (storage.as_ptr().addr().wrapping_neg() % ALIGNMENT) / size_of::<f32>();
        let buffer = Buffer { storage, start, len, pool: Arc::downgrade(self) };
        // SAFETY: the buffer's memory is initialised floats, with at least so many bytes.
        #[allow(unsafe_code)]
        unsafe {
            Bytes::from_controller(Box::new(buffer), bytes)
        }
    }

    fn stock(&self) -> MutexGuard<'_, Stock> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stock {
    fn take(&mut self, size: usize) -> Option<Vec<f32>> {
        // The smallest that will do, and of those the latest, which may still be in the cache.
        let fits = self.idle.iter().enumerate().rev().filter(|(_, it)| serves(it.len(), size));
        let reused = fits
            .min_by_key(|(_, it)| it.len())
            .map(|(at, _)| at)
            .and_then(|at| self.idle.remove(at));
        self.in_use += reused.as_ref().map_or(size, Vec::len);
        self.peak = self.peak.max(self.in_use);
        if reused.is_some() {
            return reused;
        }
        // The new buffer takes the place of one that steps have outgrown.
        if let Some(at) = self.idle.iter().position(|storage| serves(size, storage.len())) {
            self.idle.remove(at);
        }
        let mut held = self.in_use + self.idle.iter().map(Vec::len).sum::<usize>();
        while held > self.peak + (self.peak / 2).min(MOST_SPARE) {
            held -= self.idle.pop_front()?.len();
        }
        None
    }
}

/// Whether a buffer of `size` is used for `wanted` floats. Steps differ by a few samples.
fn serves(size: usize, wanted: usize) -> bool {
    (wanted..=wanted + wanted / 2).contains(&size)
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}

struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
    pool: Weak<Pool>,
}

#[allow(unsafe_code)]
impl AllocationController for Buffer {
    fn alloc_align(&self) -> usize {
        // Burn copies this alignment when it clones a buffer, and its allocator promises no more.
        align_of::<u128>()
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Native
    }

    unsafe fn memory_mut(
        &mut self,
        _: AccessPolicy,
    ) -> Result<&mut [MaybeUninit<u8>], AccessError> {
        let floats = &mut self.storage[self.start..][..self.len];
        // SAFETY: these are the same bytes, and the caller promises to leave them initialised.
        Ok(unsafe {
            std::slice::from_raw_parts_mut(floats.as_mut_ptr().cast(), size_of_val(floats))
        })
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        let floats = &self.storage[self.start..][..self.len];
        // SAFETY: these are the same bytes.
        Ok(unsafe { std::slice::from_raw_parts(floats.as_ptr().cast(), size_of_val(floats)) })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            let mut stock = pool.stock();
            stock.in_use -= self.storage.len();
            stock.idle.push_back(std::mem::take(&mut self.storage));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slightly_smaller_step_reuses_the_aligned_buffer() {
        let pool = Arc::new(Pool::default());
        let first = pool.take(4096 * 1024).as_ptr();
        assert_eq!(pool.take(4061 * 1024).as_ptr(), first);
        assert_eq!(first.addr() % ALIGNMENT, 0);
    }

    #[test]
    fn once_warm_steps_of_varying_size_need_no_new_buffer() {
        let pool = Arc::new(Pool::default());
        let step = |tokens: usize| {
            drop(
                [256, 256, 512, 768, 1024]
                    .map(|width| pool.take(tokens * width * size_of::<f32>())),
            );
            let mut buffers =
                Vec::from_iter(pool.stock().idle.iter().map(|it| (it.len(), it.as_ptr())));
            buffers.sort();
            buffers
        };
        let [.., warm] = [3100, 3600, 4096].map(step);
        for tokens in [3000, 4090, 3333, 3800] {
            assert_eq!(step(tokens), warm, "{tokens}");
        }
    }

    #[test]
    fn ever_new_sizes_do_not_pile_up() {
        let pool = Arc::new(Pool::default());
        for len in (1..200).rev() {
            drop(pool.take(len * 1000));
        }
        let stock = pool.stock();
        assert_eq!(stock.in_use, 0);
        assert!(stock.idle.iter().map(Vec::len).sum::<usize>() <= stock.peak * 3 / 2);
    }
}
