use std::sync::Arc;

/// The order in which a dataset is read.
///
/// A sampler is a pure function from a position in the run to an index in the dataset. It keeps no
/// state and never sees a rank, so one number, the next position, is all that a resume needs.
pub trait Sampler: Send + Sync {
    /// The index to read at `position` in a dataset of `len` items, or `None` past the end.
    fn index(&self, position: u64, len: usize) -> Option<usize>;

    /// How many positions there are, or `None` if they never end.
    fn positions(&self, len: usize) -> Option<u64> {
        let _ = len;
        None
    }
}

macro_rules! forward_sampler {
    ($($pointer:ty),*) => {$(
        impl<S: Sampler + ?Sized> Sampler for $pointer {
            fn index(&self, position: u64, len: usize) -> Option<usize> {
                (**self).index(position, len)
            }

            fn positions(&self, len: usize) -> Option<u64> {
                (**self).positions(len)
            }
        }
    )*};
}

forward_sampler!(Box<S>, Arc<S>);
