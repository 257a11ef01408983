//! Counts the words of one block of text, on one thread.

use std::ops::Range;

use emberloom_core::Result;
use hashbrown::HashTable;

use super::{SHARDS, hash};
use crate::bpe::split::{Piece, Splitter};

/// Pieces of text, each with its lead and the number of times that it counts.
#[derive(Default)]
pub(super) struct Block {
    text: String,
    pieces: Vec<(Range<usize>, usize, u64)>,
}

impl Block {
    pub(super) fn push(&mut self, Piece { text, lead }: Piece<'_>, times: u64) {
        self.pieces.push((self.text.len()..self.text.len() + text.len(), lead, times));
        self.text.push_str(text);
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.pieces[..])
    }
}

/// A block's distinct words, by shard and then in the order of their first use.
pub(super) struct Tally {
    spellings: String,
    entries: Vec<Entry>,
    pub(super) cuts: u64,
}

struct Entry {
    hash: u64,
    count: u64,
    spelling: Range<u32>,
}

impl Entry {
    fn shard(&self) -> usize {
        // A shard places its words by the low bits.
        (self.hash >> 40) as usize % SHARDS
    }

    fn word<'a>(&self, spellings: &'a str) -> &'a str {
        &spellings[self.spelling.start as usize..self.spelling.end as usize]
    }
}

impl Tally {
    pub(super) fn of(block: &Block, splitter: &Splitter) -> Result<Self> {
        let (mut spellings, mut cuts) = (String::new(), 0);
        let mut table = HashTable::<Entry>::with_capacity(block.text.len() / 16);
        for (bytes, lead, times) in &block.pieces {
            let piece = Piece { text: &block.text[bytes.clone()], lead: *lead };
            cuts += splitter.words(piece, &mut |word| {
                let hash = hash(word.as_bytes(), 0);
                let entry = table.entry(hash, |it| it.word(&spellings) == word, |it| it.hash);
                let entry = entry.or_insert_with(|| {
                    let start = spellings.len() as u32;
                    spellings.push_str(word);
                    Entry { hash, count: 0, spelling: start..spellings.len() as u32 }
                });
                entry.into_mut().count += times;
            })?;
        }
        let mut entries = Vec::from_iter(table);
        entries.sort_unstable_by_key(|entry| (entry.shard(), entry.spelling.start));
        Ok(Self { spellings, entries, cuts })
    }

    /// Each word of one shard, with its hash and its count.
    pub(super) fn words(&self, shard: usize) -> impl Iterator<Item = (&str, u64, u64)> {
        let entries = &self.entries[self.entries.partition_point(|it| it.shard() < shard)..];
        let entries = entries.iter().take_while(move |entry| entry.shard() == shard);
        entries.map(|entry| (entry.word(&self.spellings), entry.hash, entry.count))
    }
}
