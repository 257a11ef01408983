use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use emberloom_core::{Dataset, Error, Fingerprint, FingerprintBuilder, Result, Seed, unwind};
use rayon::prelude::*;

use super::wrapped;
use crate::permutation::Permutation;

/// A selection of a dataset's items. [`left_out`](Self::left_out) counts the others.
#[derive(Clone, Debug)]
pub struct Subset<D> {
    dataset: D,
    selection: Selection,
}

#[derive(Clone, Debug)]
enum Selection {
    Only(Arc<[usize]>),
    /// Sorted and distinct.
    Except(Arc<[usize]>),
    Range(Range<usize>),
    Shuffled {
        key: u64,
    },
}

impl<D: Dataset> Subset<D> {
    /// The items at `indices`, in that order. An index may come more than once.
    pub fn indices(dataset: D, indices: impl IntoIterator<Item = usize>) -> Result<Self> {
        let len = dataset.len();
        let check = |index| if index < len { Ok(index) } else { Err(Error::index(index, len)) };
        let listed = indices.into_iter().map(check).collect::<Result<_>>()?;
        Ok(Self::select(dataset, Selection::Only(listed)))
    }

    /// The items in `range`.
    pub fn range(dataset: D, range: Range<usize>) -> Result<Self> {
        if range.start > range.end || range.end > dataset.len() {
            let problem = format!("it must be a part of 0..{}", dataset.len());
            return Err(Error::setting("the range", format_args!("{range:?}"), problem));
        }
        Ok(Self::select(dataset, Selection::Range(range)))
    }

    /// Every item, in an order that depends only on `seed` and the dataset's size.
    ///
    /// This is for adapters that read in order, such as [`Windows`](crate::Windows). The order of
    /// training is the sampler's.
    pub fn shuffled(dataset: D, seed: impl Into<Seed>) -> Self {
        let key = seed.into().derive("subset").random().bits();
        Self::select(dataset, Selection::Shuffled { key })
    }

    /// The items that `keep` accepts, in their order. Each is loaded once for that, in parallel.
    ///
    /// It is an error if the dataset has items and none is left.
    pub fn filter(dataset: D, keep: impl Fn(&D::Item) -> bool + Sync) -> Result<Self> {
        let refused = |index| {
            unwind::catch(|| Ok((!keep(&dataset.get(index)?)).then_some(index)))
                .map_err(|error| wrapped::at_item(error, index))
                .transpose()
        };
        let len = dataset.len();
        let refused: Vec<_> =
            (0..len).into_par_iter().filter_map(refused).collect::<Result<_>>()?;
        if len > 0 && refused.len() == len {
            return Err(Error::data(format!("the filter keeps none of the {len} items")));
        }
        Ok(Self::select(dataset, Selection::Except(refused.into())))
    }

    /// The items of at most `max_length` tokens. [`left_out`](Self::left_out) counts the others.
    ///
    /// It is an error if the dataset has no lengths, or if it has items and none is left.
    pub fn up_to_length(dataset: D, max_length: usize) -> Result<Self> {
        let mut too_long = Vec::new();
        let mut shortest = usize::MAX;
        for index in 0..dataset.len() {
            let length = wrapped::length(&dataset, index)?;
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

    fn select(dataset: D, selection: Selection) -> Self {
        Self { dataset, selection }
    }

    pub(super) fn only(dataset: D, listed: Arc<[usize]>) -> Self {
        Self::select(dataset, Selection::Only(listed))
    }

    pub(super) fn except(dataset: D, listed: Arc<[usize]>) -> Self {
        Self::select(dataset, Selection::Except(listed))
    }

    /// How many of the dataset's items are not in this subset.
    pub fn left_out(&self) -> usize {
        let distinct = match &self.selection {
            Selection::Only(listed) => listed.iter().collect::<HashSet<_>>().len(),
            _ => self.len(),
        };
        self.dataset.len() - distinct
    }

    /// The index that item `index` has in the whole dataset.
    pub fn origin(&self, index: usize) -> Option<usize> {
        (index < self.len()).then(|| match &self.selection {
            Selection::Only(listed) => listed[index],
            Selection::Except(gaps) => index + gaps_before(gaps, index),
            Selection::Range(range) => range.start + index,
            Selection::Shuffled { key } => {
                Permutation::new(*key, 0, self.len() as u64).apply(index as u64) as usize
            }
        })
    }
}

/// How many gaps lie before the item that is kept as number `index`.
fn gaps_before(gaps: &[usize], index: usize) -> usize {
    // `gaps[n] - n` items are kept before the nth gap.
    let (mut low, mut high) = (0, gaps.len());
    while low < high {
        let middle = low.midpoint(high);
        if gaps[middle] - middle <= index {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}

impl<D: Dataset> Dataset for Subset<D> {
    type Item = D::Item;

    fn len(&self) -> usize {
        match &self.selection {
            Selection::Only(listed) => listed.len(),
            Selection::Except(gaps) => self.dataset.len() - gaps.len(),
            Selection::Range(range) => range.len(),
            Selection::Shuffled { .. } => self.dataset.len(),
        }
    }

    fn get(&self, index: usize) -> Result<D::Item> {
        let origin = self.origin(index).ok_or_else(|| Error::index(index, self.len()))?;
        wrapped::load(&self.dataset, origin)
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.dataset.length(self.origin(index)?)
    }

    fn any_trained(&self, index: usize, tokens: Range<usize>) -> Option<bool> {
        self.dataset.any_trained(self.origin(index)?, tokens)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        let whole = self.dataset.fingerprint();
        let mut builder = Fingerprint::builder();
        builder.part(whole.unwrap_or(Fingerprint::of("")));
        let list = |builder: &mut FingerprintBuilder, listed: &[usize]| {
            listed.iter().fold(builder, |builder, &index| builder.number(index as u64)).finish()
        };
        Some(match &self.selection {
            Selection::Except(gaps) if gaps.is_empty() => whole?,
            Selection::Except(gaps) => list(builder.number(0), gaps),
            Selection::Only(listed) => list(builder.number(1), listed),
            Selection::Range(range) => list(builder.number(2), &[range.start, range.end]),
            Selection::Shuffled { key } => builder.number(3).number(*key).finish(),
        })
    }
}
