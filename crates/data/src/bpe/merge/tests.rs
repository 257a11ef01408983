use std::cmp::Reverse;
use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::bpe::vocabulary::Pair;

fn letters(longest: usize) -> Vocabulary {
    let mut vocabulary = Vocabulary::new(longest, "");
    // The last is a special token, which no merge may spell.
    for token in ["a", "b", "c", "aab"] {
        vocabulary.add(token);
    }
    vocabulary
}

/// Counts every pair again for each merge.
fn reference(mut words: Vec<(Vec<u32>, u64)>, least: u64, longest: usize) -> Vec<Pair> {
    let mut vocabulary = letters(longest);
    loop {
        let mut counts = BTreeMap::<Pair, u64>::new();
        for (word, weight) in &words {
            word.windows(2).for_each(|it| *counts.entry((it[0], it[1])).or_default() += weight);
        }
        counts.retain(|&pair, count| *count >= least && vocabulary.may_merge(pair));
        let best = counts.into_iter().max_by_key(|&(pair, count)| (count, Reverse(pair)));
        let Some((pair, _)) = best else { return vocabulary.merges().to_vec() };
        let Some(token) = vocabulary.learn(pair) else { continue };
        for (word, _) in &mut words {
            while let Some(at) = word.windows(2).position(|it| (it[0], it[1]) == pair) {
                word.splice(at..at + 2, [token]);
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_index_of_any_size_gives_the_merges_of_the_plain_algorithm(
        corpus in vec((vec(0..3u32, 0..20), 1..5u64), 0..20),
        pairs in 2..60usize,
        spare_cells in 0..300usize,
        least in 1..4u64,
        longest in 1..24usize,
    ) {
        let mut words = Words::with_room(corpus.len(), 400).unwrap();
        corpus.iter().for_each(|(word, weight)| words.push(word, *weight));
        let index = Index::new(pairs, 2 * corpus.len() + spare_cells, least).unwrap();
        let (mut merger, mut vocabulary) = (Merger { words, index }, letters(longest));
        while merger.step(&mut vocabulary) {}
        prop_assert_eq!(vocabulary.merges(), reference(corpus, least, longest));
    }
}
