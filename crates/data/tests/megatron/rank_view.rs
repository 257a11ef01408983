use std::collections::BTreeSet;

use emberloom_core::Result;
use emberloom_data::megatron::{LastStep, RankBatches, RankView};
use serde_json::Value;

use crate::{assert_fails, cases, field};

/// The indices of each step of each rank.
type Batches = Vec<Vec<Vec<usize>>>;

/// The ranks, the micro-batch size and the consumed samples.
type Setup = (usize, usize, u64);

fn all_ranks(setup: Setup, pass: impl Fn(RankView) -> Result<RankBatches>) -> Result<Batches> {
    let (ranks, micro, consumed) = setup;
    let of_rank = |rank| {
        let batches = pass(RankView::new(rank, ranks, micro)?.consumed(consumed))?;
        let announced = batches.len();
        let batches: Vec<_> = batches.collect();
        assert_eq!(batches.len(), announced);
        Ok(batches)
    };
    (0..ranks).map(of_rank).collect()
}

fn setup(case: &Value) -> Setup {
    (field(case, "dp_size"), field(case, "micro_batch_size"), field(case, "consumed_samples"))
}

fn shuffled(sharded: bool, len: usize, seed: u64) -> impl Fn(RankView) -> Result<RankBatches> {
    move |view| if sharded { view.sharded(len, seed) } else { view.cyclic(len, seed) }
}

fn distinct(ranks: &[Vec<Vec<usize>>]) -> BTreeSet<usize> {
    ranks.iter().flatten().flatten().copied().collect()
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn pretraining_matches_megatron() {
    for case in cases("samplers.json", "pretraining") {
        let last = if case["drop_last"] == true { LastStep::Drop } else { LastStep::Keep };
        let pass = |view: RankView| view.pretraining(field(&case, "total_samples"), last);
        assert_eq!(all_ranks(setup(&case), pass).ok(), field(&case, "batches"), "{case}");
    }
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn full_validation_matches_megatron() {
    for case in cases("samplers.json", "full_validation") {
        let pass = |view: RankView| view.full_validation(field(&case, "total_samples"));
        let batches = all_ranks((field(&case, "dp_size"), 2, 0), pass);
        assert_eq!(batches.ok(), field(&case, "batches"), "{case}");
    }
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn cyclic_matches_megatron_with_even_ranks() {
    for case in cases("samplers.json", "cyclic") {
        let (ranks, micro, consumed) = setup(&case);
        let pass = shuffled(field(&case, "data_sharding"), field(&case, "total_samples"), 7);
        let batches = all_ranks(setup(&case), &pass);
        assert_eq!(batches.is_err(), case.get("error").is_some(), "{case}");
        let Ok(batches) = batches else { continue };

        // Megatron's last rank is right even where the others run a step too far.
        let steps = field::<Vec<usize>>(&case, "batches_per_rank")[ranks - 1];
        let after = field::<Vec<u64>>(&case, "consumed_after")[ranks - 1];
        assert!(batches.iter().all(|rank| rank.len() == steps), "{case}");
        assert_eq!(distinct(&batches).len(), steps * ranks * micro, "{case}");
        let mut first = pass(RankView::new(0, ranks, micro).unwrap().consumed(consumed)).unwrap();
        first.by_ref().for_each(drop);
        assert_eq!(first.consumed(), after, "{case}");

        let epoch: u64 = field(&case, "epoch");
        let whole = all_ranks((ranks, micro, after / (epoch + 1) * epoch), &pass).unwrap();
        assert!(whole.iter().zip(&batches).all(|(whole, rest)| whole.ends_with(rest)), "{case}");
        // In later epochs Megatron's shards stay, and ours move.
        if let (0, Some(shards)) =
            (epoch, field::<Option<Vec<[usize; 2]>>>(&case, "rank_index_range"))
        {
            for (rank, [start, end]) in shards.into_iter().enumerate() {
                assert!(distinct(&whole[rank..=rank]).into_iter().eq(start..end), "{case}");
            }
        }
    }
}

#[test]
fn every_epoch_is_even_and_every_item_has_its_turn() {
    for (len, ranks, micro) in [(30, 4, 2), (25, 4, 2), (24, 4, 2), (7, 1, 3), (15, 4, 1)] {
        for sharded in [false, true] {
            let (mut seen, used) = (BTreeSet::new(), len - len % (ranks * micro));
            for epoch in 0..12 {
                let setup = (ranks, micro, epoch * used as u64);
                let batches = all_ranks(setup, shuffled(sharded, len, 1)).unwrap();
                assert!(batches.iter().all(|rank| rank.concat().len() == used / ranks));
                assert_eq!(distinct(&batches).len(), used);
                seen.extend(distinct(&batches));
            }
            assert!(seen.into_iter().eq(0..len));
        }
    }
}

#[test]
fn shards_change_ranks_and_the_seed_counts() {
    let epoch = |epoch: u64, sharded, seed| {
        all_ranks((4, 2, 96 * epoch), shuffled(sharded, 96, seed)).unwrap()
    };
    assert!(distinct(&epoch(0, true, 0)[..1]).into_iter().eq(0..24));
    assert!(distinct(&epoch(1, true, 0)[..1]).into_iter().eq(24..48));
    assert_ne!(epoch(0, true, 0), epoch(0, true, 1));
    assert_ne!(epoch(0, false, 0), epoch(0, false, 1));
}

#[test]
fn what_is_left_out_is_counted_and_bad_settings_are_refused() {
    let view = RankView::new(3, 4, 2).unwrap();
    assert_eq!(view.pretraining(19, LastStep::Drop).unwrap().left_out(), 3);
    assert_eq!(view.cyclic(30, 0).unwrap().left_out(), 6);
    let validation = view.full_validation(3).unwrap();
    assert_eq!((validation.len(), validation.steps()), (0, 1));

    assert_fails(RankView::new(4, 4, 1), "there are 4 ranks");
    assert_fails(RankView::new(0, 4, usize::MAX), "the micro-batch size");
    assert_fails(view.sharded(7, 0), "the dataset has 7 items");
    assert_fails(view.consumed(3).cyclic(24, 0), "a multiple of the 8");
    assert_fails(view.consumed(u64::MAX - 7).cyclic(15, 0), "no run is that long");
}
