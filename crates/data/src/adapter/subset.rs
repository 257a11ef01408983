use std::sync::Arc;

use emberloom_core::{Dataset, Error, Fingerprint, Result, unwind};

/// Some of a dataset's items, in their original order.
#[derive(Clone, Debug)]
pub struct Subset<D> {
    dataset: D,
    /// Sorted and distinct.
    listed: Arc<[usize]>,
    keeps_listed: bool,
}

impl<D: Dataset> Subset<D> {
    /// The items of at most `max_length` tokens. [`left_out`](Self::left_out) counts the others.
    ///
    /// It is an error if the dataset has no lengths, or if it has items and none is left.
    pub fn up_to_length(dataset: D, max_length: usize) -> Result<Self> {
        let mut too_long = Vec::new();
        let mut shortest = usize::MAX;
        for index in 0..dataset.len() {
            let unknown = || Error::data(format!("the dataset gives no length for item {index}"));
            let length = dataset.length(index).ok_or_else(unknown)?;
            shortest = shortest.min(length);
            if length > max_length {
                too_long.push(index);
            }
        }
        if !dataset.is_empty() && shortest > max_length {
            let problem = format!("every sample is longer; the shortest has {shortest} tokens");
            return Err(Error::setting("the maximum length", max_length, problem));
        }
        Ok(Self::except(dataset, too_long.into()))
    }

    pub(super) fn only(dataset: D, listed: Arc<[usize]>) -> Self {
        Self { dataset, listed, keeps_listed: true }
    }

    pub(super) fn except(dataset: D, listed: Arc<[usize]>) -> Self {
        Self { dataset, listed, keeps_listed: false }
    }

    /// How many of the dataset's items are not in this subset.
    pub fn left_out(&self) -> usize {
        self.dataset.len() - self.len()
    }

    fn original(&self, index: usize) -> Option<usize> {
        if index >= self.len() {
            return None;
        }
        if self.keeps_listed {
            return Some(self.listed[index]);
        }
        // `listed[n] - n` items are kept before the nth gap: search for the gaps before `index`.
        let (mut low, mut high) = (0, self.listed.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.listed[middle] - middle <= index {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Some(index + low)
    }
}

impl<D: Dataset> Dataset for Subset<D> {
    type Item = D::Item;

    fn len(&self) -> usize {
        if self.keeps_listed { self.listed.len() } else { self.dataset.len() - self.listed.len() }
    }

    fn get(&self, index: usize) -> Result<D::Item> {
        let original = self.original(index).ok_or_else(|| Error::index(index, self.len()))?;
        // The user knows the item by its index in their own dataset.
        unwind::catch(|| self.dataset.get(original))
            .map_err(|error| error.context(format_args!("item {original} of the whole dataset")))
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.dataset.length(self.original(index)?)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        let whole = self.dataset.fingerprint();
        if !self.keeps_listed && self.listed.is_empty() {
            return whole;
        }
        let mut builder = Fingerprint::builder();
        builder.part(whole.unwrap_or(Fingerprint::of(""))).number(self.keeps_listed.into());
        for &index in self.listed.iter() {
            builder.number(index as u64);
        }
        Some(builder.finish())
    }
}
