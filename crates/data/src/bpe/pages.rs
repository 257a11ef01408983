use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use emberloom_core::{Error, Result};
use memmap2::MmapMut;

/// A zeroed array that takes memory only as it is written, and gives it back when it is dropped.
///
/// An allocator may keep what a `Vec` frees, and then each phase would add to the one before.
pub(super) struct Pages<T>(MmapMut, PhantomData<T>);

impl<T: Pod> Pages<T> {
    pub(super) fn zeroed(len: usize) -> Result<Self> {
        let bytes = len.max(1) * size_of::<T>();
        let map = MmapMut::map_anon(bytes).map_err(|error| {
            let place = format!("cannot get {} MB; lower the memory budget", bytes >> 20);
            Error::from(error).context(place)
        })?;
        Ok(Self(map, PhantomData))
    }
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
