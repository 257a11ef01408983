//! Counts the words of a corpus on all cores.
//!
//! Blocks of text are tallied side by side. Then each shard of the table takes its words from the
//! blocks in order, so what it holds does not depend on the threads.

mod shard;
mod tally;

use std::sync::mpsc;
use std::{mem, panic, thread};

use emberloom_core::{Error, Result};
use rayon::ThreadPool;
use rayon::prelude::*;
use twox_hash::XxHash3_128;

pub(super) use self::shard::Counted;
use self::shard::Shard;
use self::tally::{Block, Tally};
use super::budget::Budget;
use super::split::Splitter;

const SHARDS: usize = 64;
const BLOCK_BYTES: usize = 32 << 10;

/// Takes a text, and the number of times that it counts.
pub(super) type TextSink<'a> = dyn FnMut(&str, u64) -> Result<()> + 'a;

pub(super) struct WordCounts {
    shards: Vec<Shard>,
    /// How often a long word was cut.
    pub(super) cuts: u64,
}

impl WordCounts {
    /// Counts what `read` gives to its sink. It runs on this thread, while `pool` counts.
    pub(super) fn of<T>(
        read: impl FnOnce(&mut TextSink<'_>) -> Result<T>,
        splitter: &Splitter,
        budget: &Budget,
        pool: &ThreadPool,
    ) -> Result<(Self, T)> {
        let shards = (0..SHARDS).map(|_| Shard::new(budget.counting / SHARDS));
        let mut counts = Self { shards: shards.collect::<Result<_>>()?, cuts: 0 };
        let (sender, batches) = mpsc::sync_channel::<Vec<Block>>(0);
        thread::scope(|scope| {
            let counter = scope.spawn(move || -> Result<Self> {
                batches
                    .iter()
                    .try_for_each(|batch| pool.install(|| counts.add(batch, splitter)))?;
                Ok(counts)
            });
            let send = move |batch| sender.send(batch).map_err(|_| Error::data("counting failed"));
            let (mut batch, mut block) = (Vec::new(), Block::default());
            let value = read(&mut |text, times| {
                splitter.pieces(text).try_for_each(|piece| {
                    block.push(piece, times);
                    if block.bytes() >= BLOCK_BYTES {
                        batch.push(mem::take(&mut block));
                    }
                    let is_full = batch.len() * BLOCK_BYTES >= budget.batch;
                    if is_full { send(mem::take(&mut batch)) } else { Ok(()) }
                })
            });
            batch.push(block);
            let value = value.and_then(|value| send(batch).map(|()| value));
            drop(send);
            // If the counter failed, the reader's error is only an echo.
            let counts = counter.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            Ok((counts, value?))
        })
    }

    fn add(&mut self, batch: Vec<Block>, splitter: &Splitter) -> Result<()> {
        let tallies = batch.into_par_iter().map(|block| Tally::of(&block, splitter));
        let tallies = tallies.collect::<Result<Vec<_>>>()?;
        self.cuts += tallies.iter().map(|tally| tally.cuts).sum::<u64>();
        self.shards.par_iter_mut().enumerate().try_for_each(|(number, shard)| {
            let mut words = tallies.iter().flat_map(|tally| tally.words(number));
            words.try_for_each(|(word, hash, count)| shard.add(word, hash, count))
        })
    }

    /// Drops rare words until the costs of the rest add up to at most `limit`.
    pub(super) fn thin(&mut self, limit: usize, cost: fn(&str) -> usize) -> Result<()> {
        let thin = |shard: &mut Shard| shard.thin(limit / SHARDS, |word| cost(word.text()));
        self.shards.par_iter_mut().try_for_each(thin)
    }

    pub(super) fn words(&self) -> impl Iterator<Item = Counted<'_>> {
        self.shards.iter().flat_map(Shard::words)
    }

    /// Calls `sink` on each word, and frees the table as it goes.
    pub(super) fn drain(self, mut sink: impl FnMut(Counted<'_>)) {
        self.shards.into_iter().for_each(|shard| shard.words().for_each(&mut sink));
    }

    /// The share of the corpus's bytes that is in the words that are left, if it has any.
    pub(super) fn share(&self) -> Option<f64> {
        let kept: u64 = self.words().map(|word| word.count * word.text().len() as u64).sum();
        let seen: u64 = self.shards.iter().map(|shard| shard.seen).sum();
        (seen > 0).then(|| kept as f64 / seen as f64)
    }
}

/// The same on every machine, since it decides which rare words are kept.
pub(super) fn hash(bytes: &[u8], seed: u64) -> u64 {
    let hash = XxHash3_128::oneshot(bytes);
    match seed {
        0 => hash as u64,
        _ => XxHash3_128::oneshot_with_seed(seed, &hash.to_le_bytes()) as u64,
    }
}
