//! Finds the most frequent pair, and the words that have it, in a fixed amount of memory.
//!
//! It knows only the most frequent pairs, and a floor that no other is above. A pair's count never
//! rises once the merge that made it is done, so the best known pair is the best of all while it is
//! above the floor. Then the words are counted afresh. The size of the index thus decides the time,
//! and never the merges.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;

use ahash::AHashMap;
use emberloom_core::Result;

use super::words::Words;
use crate::bpe::pages::Pages;
use crate::bpe::vocabulary::{Pair, Vocabulary};

/// What a pair takes at most: in the map, in the queue, and as a candidate.
pub(super) const PAIR_BYTES: usize = 112;

/// Ties go to the older tokens, as in `tokenizers`.
type Rank = (u64, Reverse<Pair>);

#[derive(Clone, Copy, Default)]
struct Entry {
    count: u64,
    /// Its part of `lists`. Before it has one, `words` is a bound on the room that it needs.
    start: u32,
    words: u32,
}

impl Entry {
    fn add(&mut self, weight: u64) {
        (self.count, self.words) = (self.count + weight, self.words.saturating_add(1));
    }
}

pub(super) struct Index {
    /// Nothing is removed between two counts, so that the map never grows.
    pairs: AHashMap<Pair, Entry>,
    most_pairs: usize,
    /// Each pair under a count that it once had.
    queue: BinaryHeap<Rank>,
    /// The words that each pair was in when it became known.
    lists: Pages<u32>,
    listed: usize,
    floor: Rank,
    least_count: u64,
    /// In how many passes the pairs are counted, so that those of one fit in `pairs`.
    passes: u64,
}

impl Index {
    /// An index that knows nothing yet. `list_cells` must be at least twice the number of words.
    pub(super) fn new(most_pairs: usize, list_cells: usize, least_count: u64) -> Result<Self> {
        Ok(Self {
            pairs: AHashMap::with_capacity(most_pairs),
            most_pairs,
            queue: BinaryHeap::new(),
            lists: Pages::zeroed(list_cells)?,
            listed: 0,
            floor: Rank::default(),
            least_count,
            passes: 1,
        })
    }

    /// Takes the most frequent pair out, unless none is left that is frequent enough.
    pub(super) fn take_best(&mut self, words: &mut Words, vocabulary: &Vocabulary) -> Option<Pair> {
        self.pop().or_else(|| {
            self.count_afresh(words, vocabulary);
            self.pop()
        })
    }

    /// Replaces `pair`, which was just taken out, with the new `token` in all words.
    pub(super) fn merge(
        &mut self,
        pair: Pair,
        token: u32,
        words: &mut Words,
        vocabulary: &Vocabulary,
    ) {
        let Entry { start, words: len, .. } = self.pairs[&pair];
        let (start, mut changed) = (start as usize, 0);
        let is_new = |(left, right): Pair| left == token || right == token;
        let mut made = AHashMap::<Pair, Entry>::new();
        for place in start..start + len as usize {
            let word = self.lists[place];
            let lost = |pair, weight| {
                if let Some(entry) = self.pairs.get_mut(&pair) {
                    entry.count -= weight;
                }
            };
            if words.merge(word, pair, token, lost) {
                self.lists[start + changed] = word;
                changed += 1;
                let (pairs, weight) = words.pairs(word);
                pairs
                    .filter(|&it| is_new(it))
                    .for_each(|it| made.entry(it).or_default().add(weight));
            }
        }
        let made = made.into_iter().filter(|&(pair, _)| vocabulary.may_merge(pair)).collect();
        self.admit(made, changed, self.lists.len());
        for place in start..start + changed {
            let word = self.lists[place];
            words.pairs(word).0.filter(|&pair| is_new(pair)).for_each(|it| self.list(it, word));
        }
    }

    fn pop(&mut self) -> Option<Pair> {
        while let Some(queued) = self.queue.pop().filter(|&queued| queued > self.floor) {
            let (count, Reverse(pair)) = queued;
            match self.pairs[&pair].count {
                now if now == count => return Some(pair),
                now => self.queue.push((now, Reverse(pair))),
            }
        }
        None
    }

    /// Fills half of the index, which leaves the rest for the pairs that merges make.
    fn count_afresh(&mut self, words: &mut Words, vocabulary: &Vocabulary) {
        words.compact();
        let candidates = loop {
            match self.most_frequent(words, vocabulary) {
                Some(candidates) => break candidates,
                None => self.passes *= 2,
            }
        };
        self.pairs.clear();
        self.queue.clear();
        self.listed = 0;
        self.admit(candidates, words.len(), self.lists.len() / 2);
        for word in words.iter() {
            words.pairs(word).0.for_each(|pair| self.list(pair, word));
        }
    }

    /// The best pairs, with the floor set below them, or `None` if more passes are needed.
    fn most_frequent(
        &mut self,
        words: &Words,
        vocabulary: &Vocabulary,
    ) -> Option<Vec<(Pair, Entry)>> {
        self.floor = (self.least_count - 1, Reverse((0, 0)));
        let (mut best, wanted, mask) = (Vec::new(), self.most_pairs / 2, self.passes - 1);
        for pass in 0..self.passes {
            self.pairs.clear();
            for word in words.iter() {
                let (pairs, weight) = words.pairs(word);
                for pair in pairs.filter(|&pair| scatter(pair) & mask == pass) {
                    if self.pairs.len() == self.most_pairs {
                        return None;
                    }
                    self.pairs.entry(pair).or_default().add(weight);
                }
            }
            best.reserve_exact(self.pairs.len());
            let counted = self.pairs.drain();
            best.extend(counted.filter(|it| rank(it) > self.floor && vocabulary.may_merge(it.0)));
            if best.len() > wanted {
                self.floor =
                    rank(best.select_nth_unstable_by_key(wanted, |it| Reverse(rank(it))).1);
                best.truncate(wanted);
            }
        }
        Some(best)
    }

    /// Gives the best `candidates` room below `end` in the lists, and raises the floor over the rest.
    fn admit(&mut self, mut candidates: Vec<(Pair, Entry)>, most_words: usize, end: usize) {
        candidates.retain(|candidate| rank(candidate) > self.floor);
        candidates.sort_unstable_by_key(|candidate| Reverse(rank(candidate)));
        for candidate @ (pair, Entry { count, words, .. }) in candidates {
            let listed = self.listed + most_words.min(words as usize);
            if listed > end || self.pairs.len() == self.most_pairs {
                self.floor = rank(&candidate);
                return;
            }
            let start = mem::replace(&mut self.listed, listed) as u32;
            self.pairs.insert(pair, Entry { count, start, words: 0 });
            self.queue.push(rank(&candidate));
        }
    }

    /// Notes that `word` has `pair`, once, if the pair is known.
    fn list(&mut self, pair: Pair, word: u32) {
        let Some(entry) = self.pairs.get_mut(&pair) else { return };
        let end = (entry.start + entry.words) as usize;
        if entry.words == 0 || self.lists[end - 1] != word {
            self.lists[end] = word;
            entry.words += 1;
        }
    }
}

fn rank(&(pair, entry): &(Pair, Entry)) -> Rank {
    (entry.count, Reverse(pair))
}

/// Spreads the pairs evenly over the passes.
fn scatter((left, right): Pair) -> u64 {
    u64::from(left.wrapping_mul(0x9e37_79b1) ^ right).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}
