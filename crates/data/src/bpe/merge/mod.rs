//! Learns merges: again and again, the most frequent pair of neighbours becomes a token.

mod index;
#[cfg(test)]
mod tests;
mod words;

use emberloom_core::Result;

use self::index::{Index, PAIR_BYTES};
use self::words::{HEADER, Words};
use super::alphabet::Alphabet;
use super::count::WordCounts;
use super::vocabulary::Vocabulary;

const CELL_BYTES: usize = size_of::<u32>();
/// What the index gets at least for each word and each character, in bytes. With less, it would
/// count afresh too often.
const INDEX_PER_WORD: usize = 2 * CELL_BYTES;
const INDEX_PER_CHARACTER: usize = 2;
const FEWEST_PAIRS: usize = 1 << 12;

/// The bytes that learning from `word` takes.
pub(super) fn cost(word: &str) -> usize {
    HEADER * CELL_BYTES + INDEX_PER_WORD + word.chars().count() * (CELL_BYTES + INDEX_PER_CHARACTER)
}

pub(super) struct Merger {
    words: Words,
    index: Index,
}

impl Merger {
    /// The [`cost`]s of the words must add up to at most `memory`. What is over speeds it up.
    pub(super) fn new(
        counts: WordCounts,
        alphabet: &Alphabet,
        least_count: u64,
        memory: usize,
    ) -> Result<Self> {
        let lengths = counts.words().map(|word| word.text().chars().count());
        let (len, tokens) = lengths.fold((0, 0), |(len, sum), length| (len + 1, sum + length));
        let (mut words, mut spelled) = (Words::with_room(len, tokens)?, Vec::new());
        counts.drain(|word| {
            alphabet.spell(word.text(), &mut spelled);
            words.push(&spelled, word.weight);
        });

        let spare = memory - (HEADER * CELL_BYTES + INDEX_PER_WORD) * len - CELL_BYTES * tokens;
        let pairs = (spare / 2 / PAIR_BYTES).min(tokens / 16).max(FEWEST_PAIRS);
        let cells = (spare / 2 / CELL_BYTES).min(2 * tokens) + INDEX_PER_WORD / CELL_BYTES * len;
        Ok(Self { words, index: Index::new(pairs, cells, least_count)? })
    }

    /// Adds the next token to `vocabulary`. False if no pair is frequent enough.
    pub(super) fn step(&mut self, vocabulary: &mut Vocabulary) -> bool {
        while let Some(pair) = self.index.take_best(&mut self.words, vocabulary) {
            if let Some(token) = vocabulary.learn(pair) {
                self.index.merge(pair, token, &mut self.words, vocabulary);
                return true;
            }
        }
        false
    }
}
