//! Steps that start small.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use emberloom_core::{Dataset, Result, Settings};
use emberloom_data::{Budget, FullValidationSampler, IdentityCollator, Loader, PretrainingSampler};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Items that are their own lengths, and a count of how often one was asked for.
struct Lengths(Vec<usize>, Arc<AtomicUsize>);

impl Dataset for Lengths {
    type Item = usize;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, index: usize) -> Result<usize> {
        Ok(self.0[index])
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.1.fetch_add(1, Ordering::Relaxed);
        Some(self.0[index])
    }
}

type Steps = Loader<Lengths, IdentityCollator>;

fn lengths(lengths: &[usize]) -> Lengths {
    Lengths(lengths.to_vec(), Arc::default())
}

fn loader(items: &[usize], step: Budget) -> Steps {
    Loader::new(lengths(items), IdentityCollator, step).sampler(PretrainingSampler)
}

fn cuts(loader: &Steps, positions: Range<u64>) -> Vec<Range<u64>> {
    loader.boundaries(positions).unwrap().map(Result::unwrap).collect()
}

/// The number of samples in each of the first steps.
fn sizes(loader: &Steps, count: usize) -> Vec<u64> {
    cuts(loader, 0..1000).iter().take(count).map(|cut| cut.end - cut.start).collect()
}

#[test]
fn steps_grow_in_a_line_in_the_unit_of_the_budget() {
    let samples = loader(&[3], Budget::Samples(12));
    assert_eq!(sizes(&samples.clone().warmup(2, 4), 6), [2, 4, 7, 9, 12, 12]);
    assert_eq!(sizes(&samples.clone().warmup(2, 0), 2), [12, 12]);
    assert_eq!(sizes(&samples.warmup(2, u64::MAX), 2), [2, 2]);
    assert_eq!(sizes(&loader(&[3], Budget::Tokens(12)).warmup(3, 3), 5), [1, 2, 3, 4, 4]);
    let unbounded = loader(&[3], Budget::Samples(usize::MAX)).warmup(1, u64::MAX);
    assert_eq!(sizes(&unbounded, 3), [1, 1, 2]);
}

#[test]
fn a_sample_over_a_small_step_takes_it_alone() {
    let growing = loader(&[9, 1, 9, 1, 1], Budget::Tokens(10)).warmup(2, 8);
    assert_eq!(sizes(&growing, 5), [1, 1, 1, 2, 1]);
    let too_long = loader(&[11], Budget::Tokens(10)).warmup(2, 8);
    let error = too_long.boundaries(0..1).unwrap().next().unwrap().unwrap_err();
    assert!(error.to_string().starts_with("the step size is 10 tokens"), "{error}");
}

#[test]
fn the_first_size_must_fit_the_step() {
    for from in [0, 11] {
        let error = loader(&[1], Budget::Tokens(10)).warmup(from, 8).check().unwrap_err();
        assert!(error.to_string().contains(&format!("warm-up is {from}, but")), "{error}");
    }
}

#[test]
fn the_sampler_may_end_within_the_warm_up() {
    let once = loader(&[1; 4], Budget::Tokens(9)).sampler(FullValidationSampler).warmup(1, 8);
    assert_eq!(cuts(&once, 0..u64::MAX), [0..1, 1..3, 3..4]);
    assert!(cuts(&once, 5..u64::MAX).is_empty());
}

#[test]
fn a_late_resume_reads_no_more_than_the_warm_up() {
    for (cursor, most) in [(99, 30), (1 << 40, 6)] {
        let data = lengths(&[4]);
        let reads = Arc::clone(&data.1);
        let loader = Loader::new(data, IdentityCollator, Budget::Tokens(20)).warmup(4, 5);
        assert_eq!(cuts(&loader, cursor..cursor + 5).len(), 1);
        assert!(reads.load(Ordering::Relaxed) <= most, "{reads:?}");
    }
}

#[test]
fn it_is_described_and_validation_has_none() {
    let plain = loader(&[1], Budget::Samples(8));
    assert_eq!(plain.describe().warm_up, None);
    let growing = plain.warmup(2, 4);
    assert_eq!(growing.describe().warm_up, Some(Settings::new().with("from", 2).with("steps", 4)));
    assert_eq!(sizes(&growing.for_validation(lengths(&[1; 10])), 3), [8, 2]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    /// A start within a step is that of a run whose warm-up was changed at a resume.
    #[test]
    fn a_resume_at_any_step_gives_the_same_steps(
        items in prop::collection::vec(0..20usize, 1..30),
        from in 1..=30usize,
        steps in 0..25u64,
        start in prop_oneof![Just(0), 0..40u64],
    ) {
        let loader = Loader::new(lengths(&items), IdentityCollator, Budget::Tokens(30));
        let loader = loader.warmup(from, steps);
        let whole = cuts(&loader, start..100);
        for (done, next) in whole.iter().enumerate() {
            prop_assert_eq!(&cuts(&loader, next.start..100), &whole[done..]);
        }
        let rest = &whole[whole.len() / 4..];
        let loaded = loader.steps(rest[0].start..100).unwrap().map(|step| step.unwrap().positions);
        prop_assert_eq!(&Vec::from_iter(loaded), rest);
    }
}
