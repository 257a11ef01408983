use std::ops::Range;

use emberloom_core::{Dataset, Error, Fingerprint, Result, unwind};
use rayon::prelude::*;

/// Gives lengths to a dataset that has none, so that it can fill budgets in tokens.
#[derive(Clone, Debug)]
pub struct Measured<D> {
    dataset: D,
    lengths: Vec<usize>,
}

impl<D: Dataset> Measured<D> {
    /// Loads every item once, in parallel, and keeps what `measure` says of it.
    pub fn new(dataset: D, measure: impl Fn(&D::Item) -> usize + Sync) -> Result<Self> {
        let length = |index| {
            unwind::catch(|| Ok(measure(&dataset.get(index)?)))
                .map_err(|error| error.context(format_args!("dataset item {index}")))
        };
        let lengths = (0..dataset.len()).into_par_iter().map(length).collect::<Result<_>>()?;
        Ok(Self { dataset, lengths })
    }
}

impl<D: Dataset> Dataset for Measured<D> {
    type Item = D::Item;

    fn len(&self) -> usize {
        self.lengths.len()
    }

    fn get(&self, index: usize) -> Result<D::Item> {
        if index >= self.len() {
            return Err(Error::index(index, self.len()));
        }
        self.dataset.get(index)
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.lengths.get(index).copied()
    }

    fn any_trained(&self, index: usize, tokens: Range<usize>) -> Option<bool> {
        self.dataset.any_trained(index, tokens)
    }

    /// That of the lengths, which most changes to the data alter, and the dataset's own.
    fn fingerprint(&self) -> Option<Fingerprint> {
        let mut builder = Fingerprint::builder();
        for &length in &self.lengths {
            builder.number(length as u64);
        }
        if let Some(own) = self.dataset.fingerprint() {
            builder.part(own);
        }
        Some(builder.finish())
    }
}
