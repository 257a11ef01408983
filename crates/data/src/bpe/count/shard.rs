//! A table of words and their counts that never outgrows its limit.
//!
//! A full table is thinned by priority sampling (Duffield, Lund and Thorup, 2007). Frequent words
//! keep their counts. A rare one is kept with a chance in line with its count, and then stands for
//! those that were dropped. So each pair's count stays right on average, whereas dropping all rare
//! words would starve the tokens that only rare words use.

use emberloom_core::Result;

use super::hash;
use crate::bpe::pages::Pages;

/// A record is the word's weight, its count and its length, and then its bytes.
const WEIGHT: usize = 0;
const COUNT: usize = 8;
const LENGTH: usize = 16;
const HEADER: usize = 18;
/// Up to four slots, or fewer and a priority while the table is thinned.
const INDEX_BYTES: usize = 16;

pub(super) struct Shard {
    records: Pages<u8>,
    used: usize,
    /// By open addressing, where each record ends its header; 0 if empty. At most half are taken.
    slots: Pages<u32>,
    len: usize,
    limit: usize,
    thinnings: u64,
    /// The bytes of all words that were ever added.
    pub(super) seen: u64,
}

/// A word that the table holds.
#[derive(Clone, Copy)]
pub(in crate::bpe) struct Counted<'a> {
    bytes: &'a [u8],
    /// The times that it counts, for itself and for dropped words.
    pub(in crate::bpe) weight: u64,
    /// The times that it was met since it came into the table.
    pub(super) count: u64,
}

impl<'a> Counted<'a> {
    fn at(records: &'a [u8], start: usize) -> Self {
        let record = &records[start..];
        let length = usize::from(u16::from_ne_bytes([record[LENGTH], record[LENGTH + 1]]));
        let bytes = &record[HEADER..HEADER + length];
        Self { bytes, weight: number(record, WEIGHT), count: number(record, COUNT) }
    }

    pub(in crate::bpe) fn text(&self) -> &'a str {
        str::from_utf8(self.bytes).expect("only text is added")
    }

    fn size(&self) -> usize {
        HEADER + self.bytes.len()
    }
}

impl Shard {
    /// `limit` is in bytes, and must be below 4 GiB and far above the longest word.
    pub(super) fn new(limit: usize) -> Result<Self> {
        let (records, slots) = (Pages::zeroed(4096)?, Pages::zeroed(1024)?);
        Ok(Self { records, used: 0, slots, len: 0, limit, thinnings: 0, seen: 0 })
    }

    pub(super) fn add(&mut self, word: &str, hash: u64, count: u64) -> Result<()> {
        self.seen += count * word.len() as u64;
        let slot = self.slot(word.as_bytes(), hash);
        if let Some(start) = (self.slots[slot] as usize).checked_sub(HEADER) {
            for field in [start + WEIGHT, start + COUNT] {
                let sum = number(&self.records, field) + count;
                set_number(&mut self.records, field, sum);
            }
            return Ok(());
        }
        let end = self.used + HEADER + word.len();
        if end > self.records.len() {
            let mut larger = Pages::zeroed(2 * end)?;
            larger[..self.used].copy_from_slice(&self.records[..self.used]);
            self.records = larger;
        }
        let record = &mut self.records[self.used..end];
        set_number(record, WEIGHT, count);
        set_number(record, COUNT, count);
        record[LENGTH..HEADER].copy_from_slice(&(word.len() as u16).to_ne_bytes());
        record[HEADER..].copy_from_slice(word.as_bytes());
        self.slots[slot] = (self.used + HEADER) as u32;
        (self.used, self.len) = (end, self.len + 1);

        if self.used + self.len * INDEX_BYTES > self.limit {
            self.thin(self.limit / 4 * 3, |word| word.size() + INDEX_BYTES)
        } else if 2 * self.len > self.slots.len() {
            self.index()
        } else {
            Ok(())
        }
    }

    /// The words, oldest first.
    pub(super) fn words(&self) -> impl Iterator<Item = Counted<'_>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let word = (start < self.used).then(|| Counted::at(&self.records, start))?;
            start += word.size();
            Some(word)
        })
    }

    /// Drops rare words until the costs of the rest add up to at most `limit`.
    pub(super) fn thin(&mut self, limit: usize, cost: impl Fn(Counted<'_>) -> usize) -> Result<()> {
        self.thinnings += 1;
        let round = self.thinnings;
        // Two numbers in (0, 1] that depend on the word and the round alone.
        let draws = |word: Counted<'_>| {
            let bits = hash(word.bytes, round);
            [bits as u32, (bits >> 32) as u32].map(|bits| (f64::from(bits) + 1.0) / 2f64.powi(32))
        };
        let priority = |word: Counted<'_>| (word.weight as f64 / draws(word)[0]) as f32;

        let mut ranked = Vec::with_capacity(self.len);
        ranked.extend(self.words().map(|word| (priority(word), cost(word) as u32)));
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let mut total = 0;
        let first_dropped = ranked.into_iter().find(|&(_, cost)| {
            total += cost as usize;
            total > limit
        });
        let Some((threshold, _)) = first_dropped else { return Ok(()) };

        let (mut start, end) = (0, self.used);
        (self.used, self.len) = (0, 0);
        while start < end {
            let word = Counted::at(&self.records, start);
            let size = word.size();
            if priority(word) > threshold {
                // Rounded at random, since the threshold is often near 1.
                let weight = word.weight.max((f64::from(threshold) - draws(word)[1]).ceil() as u64);
                self.records.copy_within(start..start + size, self.used);
                set_number(&mut self.records, self.used + WEIGHT, weight);
                (self.used, self.len) = (self.used + size, self.len + 1);
            }
            start += size;
        }
        self.index()
    }

    /// The slot that holds `word`, or the empty one where it belongs.
    fn slot(&self, word: &[u8], hash: u64) -> usize {
        let (slots, records) = (&*self.slots, &*self.records);
        let mut slot = hash as usize & (slots.len() - 1);
        while let Some(start) = (slots[slot] as usize).checked_sub(HEADER)
            && Counted::at(records, start).bytes != word
        {
            slot = (slot + 1) & (slots.len() - 1);
        }
        slot
    }

    fn index(&mut self) -> Result<()> {
        self.slots = Pages::zeroed((2 * self.len + 2).next_power_of_two())?;
        let mut start = 0;
        while start < self.used {
            let word = Counted::at(&self.records, start);
            let (slot, size) = (self.slot(word.bytes, hash(word.bytes, 0)), word.size());
            self.slots[slot] = (start + HEADER) as u32;
            start += size;
        }
        Ok(())
    }
}

fn number(bytes: &[u8], at: usize) -> u64 {
    bytemuck::pod_read_unaligned(&bytes[at..at + 8])
}

fn set_number(bytes: &mut [u8], at: usize, value: u64) {
    bytes[at..at + 8].copy_from_slice(&value.to_ne_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frequent_words_stay_exact_and_rare_ones_keep_their_sum() {
        let mut shard = Shard::new(200_000).unwrap();
        let mut add = |word: &str| shard.add(word, hash(word.as_bytes(), 0), 1).unwrap();
        for number in 0..100_000 {
            add(&format!("{}{number}", if number % 4 == 0 { 'a' } else { 'b' }));
            add("the");
        }
        assert!(shard.thinnings > 10 && shard.used + 4 * shard.slots.len() <= 200_000);
        let sum = |start| -> u64 {
            shard.words().filter(|it| it.text().starts_with(start)).map(|it| it.weight).sum()
        };
        assert_eq!(sum('t'), 100_000);
        assert!(sum('a').abs_diff(25_000) < 2500, "{}", sum('a'));
        assert!(sum('b').abs_diff(75_000) < 5000, "{}", sum('b'));
    }
}
