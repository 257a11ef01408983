use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use emberloom::prelude::*;
use emberloom::{IdentityCollator, PretrainingSampler};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

/// Each item is its own index.
#[derive(Default)]
struct Indices {
    lengths: Vec<usize>,
    loads: AtomicUsize,
    panics_at: Option<usize>,
}

impl Dataset for Indices {
    type Item = usize;

    fn len(&self) -> usize {
        self.lengths.len()
    }

    fn get(&self, index: usize) -> Result<usize> {
        assert!(self.panics_at != Some(index), "a bug");
        self.loads.fetch_add(1, SeqCst);
        Ok(index)
    }

    fn length(&self, index: usize) -> Option<usize> {
        Some(self.lengths[index])
    }
}

fn indices(lengths: Vec<usize>) -> Arc<Indices> {
    Arc::new(Indices { lengths, ..Indices::default() })
}

/// The items of each micro-batch of each step.
fn load(
    loader: &Loader<Arc<Indices>, IdentityCollator>,
    positions: Range<u64>,
) -> Result<Vec<Vec<Vec<usize>>>> {
    loader
        .steps(positions)?
        .map(|step| Ok(step?.micro_batches.into_iter().map(|micro| micro.batch).collect()))
        .collect()
}

fn sorted(mut items: Vec<usize>) -> Vec<usize> {
    items.sort_unstable();
    items
}

#[test]
fn each_epoch_has_all_rows_in_a_new_order_whatever_the_workers() {
    let loader = Loader::new(indices(vec![1; 100]), IdentityCollator, Budget::Samples(7));
    let order = |workers, prefetch| {
        load(&loader.clone().workers(workers).prefetch(prefetch), 0..200).unwrap().concat().concat()
    };
    let inline = order(0, 0);
    for (workers, prefetch) in [(1, 2), (4, 0), (4, 1), (4, 50)] {
        assert_eq!(order(workers, prefetch), inline);
    }
    assert_ne!(inline[..100], inline[100..]);
    assert!(inline.chunks(100).all(|epoch| sorted(epoch.to_vec()).into_iter().eq(0..100)));
}

#[test]
fn each_sample_is_loaded_once_and_prefetch_is_bounded() {
    let dataset = indices(vec![3; 100]);
    let loader = Loader::new(Arc::clone(&dataset), IdentityCollator, Budget::Tokens(10))
        .workers(4)
        .prefetch(2);
    loader.check().unwrap();
    assert_eq!(loader.boundaries(0..100).unwrap().count(), 34);
    assert_eq!(load(&loader, 0..100).unwrap().len(), 34);
    assert_eq!(dataset.loads.swap(0, SeqCst), 100);

    let mut endless = loader.steps(0..u64::MAX).unwrap();
    endless.next().unwrap().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(100));
    drop(endless);
    assert!(dataset.loads.load(SeqCst) <= 3 * (1 + 2 + 1), "{:?}", dataset.loads);
}

#[test]
fn a_panic_in_get_reaches_the_caller_with_the_index() {
    let dataset =
        Arc::new(Indices { lengths: vec![1; 20], panics_at: Some(13), ..Indices::default() });
    for workers in [0, 3] {
        let loader = Loader::new(Arc::clone(&dataset), IdentityCollator, Budget::Samples(4))
            .workers(workers);
        assert_error(load(&loader, 0..20), &["item 13", "a bug"]);
    }
}

#[test]
fn what_cannot_be_loaded_is_explained() {
    let loader = |lengths| Loader::new(indices(lengths), IdentityCollator, Budget::Tokens(8));
    assert_error(loader(vec![]).steps(0..1), &["the dataset is empty"]);
    assert_error(loader(vec![2, 9]).check(), &["step size is 8 tokens", "item 1 has 9"]);
    assert_error(load(&loader(vec![2, 9]), 0..2), &["step size is 8 tokens", "item 1 has 9"]);
    assert_error(
        loader(vec![2, 5]).micro_batch(Budget::Tokens(4)).check(),
        &["micro-batch size is 4", "item 1"],
    );
    assert_error(
        Loader::new(InMemory::new([()]), IdentityCollator, Budget::Tokens(8)).check(),
        &["Measured"],
    );
}

proptest! {
    #![proptest_config(seeded_cases())]

    #[test]
    fn a_step_is_the_longest_run_that_fits(lengths in vec(1..=12usize, 1..40), step in 12..60usize, micro in 12..30usize) {
        let loader = Loader::new(indices(lengths.clone()), IdentityCollator, Budget::Tokens(step));
        let loader = loader.sampler(PretrainingSampler).micro_batch(Budget::Tokens(micro));
        let tokens = |items: &[usize]| items.iter().map(|&item| lengths[item]).sum::<usize>();
        let mut next = 0;
        for micro_batches in load(&loader, 0..lengths.len() as u64).unwrap() {
            prop_assert!(micro_batches.iter().all(|items| tokens(items) <= micro));
            let items = sorted(micro_batches.concat());
            prop_assert!(items.iter().copied().eq(next..next + items.len()));
            next += items.len();
            prop_assert!(tokens(&items) <= step);
            prop_assert!(next == lengths.len() || tokens(&items) + lengths[next] > step);
        }
        prop_assert_eq!(next, lengths.len());
    }
}
