//! Memory for a task's own use.

use std::cell::RefCell;

use super::Cpu;

/// The floats in a cache line.
const LINE: usize = 16;
/// A thread keeps rooms of up to so many floats. Larger ones are shared through the pool.
const MOST_KEPT: usize = 1 << 18;

/// Floats that start at a cache line.
pub(super) struct Room(Vec<f32>);

impl Room {
    pub(super) fn new(len: usize) -> Self {
        Self(vec![0.0; len + LINE])
    }

    /// At least as many as were asked for.
    pub(super) fn floats(&mut self) -> &mut [f32] {
        let start = (self.0.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % LINE;
        &mut self.0[start..]
    }
}

impl Cpu {
    /// Calls `work` with `len` floats that start at a cache line, and have stale values.
    ///
    /// The room that this thread used last is taken first, as it is likely to be in the cache.
    pub(in crate::kernels) fn with_room<T>(
        &self,
        len: usize,
        work: impl FnOnce(&mut [f32]) -> T,
    ) -> T {
        thread_local!(static SPARE: RefCell<Vec<Room>> = const { RefCell::new(Vec::new()) });
        if len > MOST_KEPT {
            return work(self.alloc([len]).values_mut());
        }
        let spare = SPARE.with_borrow_mut(Vec::pop).filter(|room| room.0.len() >= len + LINE);
        let mut room = spare.unwrap_or_else(|| Room::new(len));
        if cfg!(test) {
            room.0.fill(f32::NAN);
        }
        let result = work(&mut room.floats()[..len]);
        SPARE.with_borrow_mut(|spare| spare.push(room));
        result
    }
}
