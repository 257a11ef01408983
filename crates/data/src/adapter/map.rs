use std::fmt;

use emberloom_core::{Dataset, Error, Fingerprint, Result};

use super::wrapped;

/// A dataset whose items pass through a function when they are loaded.
#[derive(Clone)]
pub struct Map<D, F> {
    dataset: D,
    function: F,
    keeps_lengths: bool,
    version: String,
}

impl<D: Dataset, F> Map<D, F> {
    /// Applies `function`, which must give the same result for an item every time.
    ///
    /// The result has no lengths, unless it is told that it [keeps them](Self::keeps_lengths).
    pub fn new<T>(dataset: D, function: F) -> Self
    where
        F: Fn(D::Item) -> Result<T> + Send + Sync,
    {
        Self { dataset, function, keeps_lengths: false, version: String::new() }
    }

    /// Passes on the dataset's lengths, for a function that never changes an item's length.
    #[must_use]
    pub fn keeps_lengths(self) -> Self {
        Self { keeps_lengths: true, ..self }
    }

    /// Names this version of the function. Change the name whenever the function changes.
    ///
    /// Code cannot be hashed, so this is how a resume notices that the function has changed.
    #[must_use]
    pub fn version(self, version: impl Into<String>) -> Self {
        Self { version: version.into(), ..self }
    }
}

impl<D: Dataset, T, F: Fn(D::Item) -> Result<T> + Send + Sync> Dataset for Map<D, F> {
    type Item = T;

    fn len(&self) -> usize {
        self.dataset.len()
    }

    fn get(&self, index: usize) -> Result<T> {
        if index >= self.len() {
            return Err(Error::index(index, self.len()));
        }
        (self.function)(self.dataset.get(index)?)
    }

    fn length(&self, index: usize) -> Option<usize> {
        if self.keeps_lengths { self.dataset.length(index) } else { None }
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        let known = !self.version.is_empty() || self.dataset.fingerprint().is_some();
        known.then(|| wrapped::fingerprint("map", [&self.dataset]).bytes(&self.version).finish())
    }
}

impl<D: fmt::Debug, F> fmt::Debug for Map<D, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map")
            .field("dataset", &self.dataset)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}
