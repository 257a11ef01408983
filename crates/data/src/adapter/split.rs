use std::sync::Arc;

use emberloom_core::{Dataset, Error, Result, Seed};

use crate::Subset;
use crate::permutation::Permutation;

/// A dataset in two parts that share no item.
#[derive(Debug)]
#[non_exhaustive]
pub struct Split<D> {
    /// The items that were not held out.
    pub train: Subset<Arc<D>>,
    /// The items that were held out.
    pub validation: Subset<Arc<D>>,
}

impl<D: Dataset> Split<D> {
    /// Holds out `count` items at random. The choice depends only on `seed` and the dataset's size.
    pub fn new(dataset: D, count: usize, seed: impl Into<Seed>) -> Result<Self> {
        let len = dataset.len();
        if count > 0 && count >= len {
            let problem = format!("the dataset has {len} items, and one must be left to train on");
            return Err(Error::setting("the number of items to hold out", count, problem));
        }
        let key = seed.into().derive("split").random().bits();
        let permutation = Permutation::new(key, 0, len as u64);
        let mut held_out: Vec<_> =
            (0..count as u64).map(|at| permutation.apply(at) as usize).collect();
        held_out.sort_unstable();

        let (dataset, held_out) = (Arc::new(dataset), Arc::<[usize]>::from(held_out));
        let train = Subset::except(Arc::clone(&dataset), Arc::clone(&held_out));
        Ok(Self { train, validation: Subset::only(dataset, held_out) })
    }

    /// Holds out about this share of the items: at least one, unless that would be all of them.
    pub fn share(dataset: D, share: f64, seed: impl Into<Seed>) -> Result<Self> {
        if !(share > 0.0 && share < 1.0) {
            return Err(Error::setting(
                "the share to hold out",
                share,
                "it must lie between 0 and 1",
            ));
        }
        let count = (share * dataset.len() as f64).round() as usize;
        let count = count.max(1).min(dataset.len().saturating_sub(1));
        Self::new(dataset, count, seed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::InMemory;

    fn split(len: usize, count: usize, seed: u64) -> [Vec<usize>; 2] {
        let split = Split::new(InMemory::from_iter(0..len), count, seed).unwrap();
        [split.train, split.validation]
            .map(|part| (0..part.len()).map(|at| part.get(at).unwrap()).collect())
    }

    #[test]
    fn the_parts_hold_every_item_once_and_in_order() {
        for (len, count) in (1..20).flat_map(|len| (0..len).map(move |count| (len, count))) {
            let [train, validation] = split(len, count, 5);
            assert_eq!(validation.len(), count);
            assert!(validation.is_sorted());
            assert!(train.into_iter().eq((0..len).filter(|item| !validation.contains(item))));
        }
    }

    /// Stored runs resume only while this choice holds.
    #[test]
    fn the_choice_is_pinned_to_the_seed() {
        assert_eq!(split(1000, 4, 7)[1], [67, 104, 800, 983]);
        assert_ne!(split(1000, 4, 7)[1], split(1000, 4, 8)[1]);
    }

    #[test]
    fn a_share_is_at_least_one_item_and_never_all() {
        let held_out = |len, share| {
            Split::share(InMemory::from_iter(0..len), share, 0).map(|it| it.validation.len())
        };
        assert_eq!([1, 2, 9, 170].map(|len| held_out(len, 0.05).unwrap()), [0, 1, 1, 9]);
        assert_eq!(held_out(3, 0.99).unwrap(), 2);
        assert!(held_out(3, f64::NAN).is_err());
    }

    #[test]
    fn something_must_be_left_to_train_on() {
        let error = Split::new(InMemory::new([1, 2]), 2, 0).unwrap_err();
        assert!(error.to_string().contains("one must be left"), "{error}");
    }
}
