//! The distinct words as token ids, in one array.

use emberloom_core::Result;

use crate::bpe::pages::Pages;
use crate::bpe::vocabulary::Pair;

/// A word starts with its length and its room in one cell, and its weight in two.
pub(super) const HEADER: usize = 3;

/// A word is known by the cell at which it starts, until the words are compacted.
pub(super) struct Words {
    cells: Pages<u32>,
    used: usize,
    len: usize,
}

impl Words {
    pub(super) fn with_room(words: usize, tokens: usize) -> Result<Self> {
        Ok(Self { cells: Pages::zeroed(HEADER * words + tokens)?, used: 0, len: 0 })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn push(&mut self, tokens: &[u32], weight: u64) {
        let (length, end) = (tokens.len() as u32, self.used + HEADER + tokens.len());
        let header = [length << 16 | length, weight as u32, (weight >> 32) as u32];
        self.cells[self.used..][..HEADER].copy_from_slice(&header);
        self.cells[self.used + HEADER..end].copy_from_slice(tokens);
        (self.used, self.len) = (end, self.len + 1);
    }

    /// The pairs of neighbours in a word, and its weight.
    pub(super) fn pairs(&self, word: u32) -> (impl Iterator<Item = Pair>, u64) {
        let (cells, (length, _, weight)) =
            (&self.cells[word as usize..], self.header(word as usize));
        (cells[HEADER..HEADER + length].windows(2).map(|pair| (pair[0], pair[1])), weight)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = u32> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let word = Some(next).filter(|&word| word < self.used)?;
            next += HEADER + self.header(word).1;
            Some(word as u32)
        })
    }

    /// Replaces each `pair` in a word with `token`, from the left, and returns whether it had any.
    /// `lost` is told of each neighbouring pair that this ends, with the word's weight.
    pub(super) fn merge(
        &mut self,
        word: u32,
        pair: Pair,
        token: u32,
        mut lost: impl FnMut(Pair, u64),
    ) -> bool {
        let (length, room, weight) = self.header(word as usize);
        let (header, tokens) = self.cells[word as usize..][..HEADER + length].split_at_mut(HEADER);
        let Some(first) = tokens.windows(2).position(|next| (next[0], next[1]) == pair) else {
            return false;
        };
        let (mut read, mut written) = (first, first);
        while read < length {
            if read + 1 < length && (tokens[read], tokens[read + 1]) == pair {
                // After another merge, that one has told of the pair between the two.
                if written > 0 && tokens[written - 1] != token {
                    lost((tokens[written - 1], pair.0), weight);
                }
                if let Some(&next) = tokens.get(read + 2) {
                    lost((pair.1, next), weight);
                }
                tokens[written] = token;
                read += 2;
            } else {
                tokens[written] = tokens[read];
                read += 1;
            }
            written += 1;
        }
        header[0] = (room << 16 | written) as u32;
        true
    }

    /// Closes the gaps that merges have left, and forgets the words that have no pair.
    pub(super) fn compact(&mut self) {
        let (mut word, end) = (0, self.used);
        (self.used, self.len) = (0, 0);
        while word < end {
            let (length, room, _) = self.header(word);
            if length > 1 {
                self.cells.copy_within(word..word + HEADER + length, self.used);
                self.cells[self.used] = (length << 16 | length) as u32;
                (self.used, self.len) = (self.used + HEADER + length, self.len + 1);
            }
            word += HEADER + room;
        }
    }

    /// A word's length, room and weight.
    fn header(&self, word: usize) -> (usize, usize, u64) {
        let header = &self.cells[word..word + HEADER];
        let weight = u64::from(header[1]) | u64::from(header[2]) << 32;
        (header[0] as usize & 0xffff, header[0] as usize >> 16, weight)
    }
}
