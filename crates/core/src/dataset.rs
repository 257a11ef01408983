use std::ops::Range;
use std::sync::Arc;

use crate::{Fingerprint, Result};

/// Items with random access.
///
/// Because any item can be fetched at any time, an epoch can always start again and a run can
/// resume anywhere. [`len`](Self::len) and [`get`](Self::get) are all that is required.
///
/// Keep a connection that is not `Sync` in a `Mutex`, or several in a pool.
/// [`length`](Self::length) cannot fail and is called often, so read lengths into memory first.
pub trait Dataset: Send + Sync {
    /// One sample.
    type Item;

    /// The number of items.
    fn len(&self) -> usize;

    /// The item at `index`, which is below [`len`](Self::len).
    ///
    /// It is called from worker threads, and must give the same item every time. An error or a
    /// panic reaches the caller with the index.
    fn get(&self, index: usize) -> Result<Self::Item>;

    /// Whether there are no items.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of tokens in an item, if that is known without loading it.
    ///
    /// Budgets in tokens need it. Give it for every item or for none.
    fn length(&self, index: usize) -> Option<usize> {
        let _ = index;
        None
    }

    /// Whether any of an item's `tokens` is trained, if that is known without loading the item.
    ///
    /// The range lies within the item. Without an answer, an adapter that leaves out rows with
    /// nothing to learn loads every item once. A dataset without masks answers `!tokens.is_empty()`.
    fn any_trained(&self, index: usize, tokens: Range<usize>) -> Option<bool> {
        let _ = (index, tokens);
        None
    }

    /// A value that changes whenever the items do.
    ///
    /// A run refuses to resume on other data. Without a fingerprint, it can only compare `len`.
    fn fingerprint(&self) -> Option<Fingerprint> {
        None
    }
}

macro_rules! forward_dataset {
    ($($pointer:ty),*) => {$(
        impl<D: Dataset + ?Sized> Dataset for $pointer {
            type Item = D::Item;

            fn len(&self) -> usize {
                (**self).len()
            }

            fn get(&self, index: usize) -> Result<Self::Item> {
                (**self).get(index)
            }

            fn is_empty(&self) -> bool {
                (**self).is_empty()
            }

            fn length(&self, index: usize) -> Option<usize> {
                (**self).length(index)
            }

            fn any_trained(&self, index: usize, tokens: Range<usize>) -> Option<bool> {
                (**self).any_trained(index, tokens)
            }

            fn fingerprint(&self) -> Option<Fingerprint> {
                (**self).fingerprint()
            }
        }
    )*};
}

forward_dataset!(&D, Box<D>, Arc<D>);
