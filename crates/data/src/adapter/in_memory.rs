use emberloom_core::{Dataset, Error, Result};

/// A list of items as a dataset. Make one from a `Vec` or an array, or collect into it.
///
/// `Vec` itself is not a dataset, since `Dataset::get` would then hide the `get` of its slice.
#[derive(Clone, Debug)]
pub struct InMemory<T>(Vec<T>);

impl<T> InMemory<T> {
    /// A dataset that gives clones of `items`.
    pub fn new(items: impl Into<Vec<T>>) -> Self {
        Self(items.into())
    }
}

impl<T> FromIterator<T> for InMemory<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<T: Clone + Send + Sync> Dataset for InMemory<T> {
    type Item = T;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, index: usize) -> Result<T> {
        self.0.get(index).cloned().ok_or_else(|| Error::index(index, self.len()))
    }
}
