//! Divides the user's memory among the phases.

use emberloom_core::{Error, Result, peak_memory};

const MB: usize = 1 << 20;
/// The program, a reader's buffers, the held-out text and the tables of characters.
const FIXED: usize = 40 * MB;
/// The part of that which is the program.
const PROGRAM: u64 = 16 << 20;
/// What a token takes while merges are learnt, and while `tokenizers` loads the result.
const TOKEN_MERGING: usize = 320;
const TOKEN_LOADING: usize = 900;
/// What a thread needs to split a block of text in the worst case.
const THREAD: usize = MB;
const LEAST_FOR_WORDS: usize = 4 * MB;
/// Words are addressed with 32 bits.
const MOST_FOR_WORDS: u64 = 16 << 30;

/// All sizes but `threads` are independent of the machine, since they shape the result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    /// The bytes of text that are split at once.
    pub(super) batch: usize,
    /// The most threads that there is room for.
    pub(super) threads: usize,
    /// The bytes of the table of counts. It leaves as much again for long records.
    pub(super) counting: usize,
    /// The bytes of the words and their index while merges are learnt.
    pub(super) merging: usize,
}

impl Budget {
    pub(super) fn new(megabytes: usize, vocab_size: usize) -> Result<Self> {
        let per_token = |bytes| vocab_size.saturating_mul(bytes);
        let reserved = FIXED.saturating_add(per_token(TOKEN_MERGING));
        let needed = reserved.saturating_add(per_token(TOKEN_LOADING).max(LEAST_FOR_WORDS));
        // An eighth is for text in flight: half for the threads, half for batches and their words.
        let least = needed.div_ceil(MB / 8 * 7);
        if megabytes < least {
            let problem = format!("a vocabulary of {vocab_size} tokens needs at least {least} MB");
            return Err(Error::setting("the memory budget", format!("{megabytes} MB"), problem));
        }
        let total = megabytes.saturating_mul(MB);
        let merging = ((total / 8 * 7 - reserved) as u64).min(MOST_FOR_WORDS) as usize;
        let (batch, threads) = ((total / 256).min(8 * MB), total / 16 / THREAD);
        Ok(Self { batch, threads, counting: merging / 2, merging })
    }
}

/// The megabytes that the process has come to take, if that is over the budget, from its peak so
/// far and before the work. What a larger program held already does not count.
pub(super) fn overrun(megabytes: usize, peak_before: Option<u64>) -> Option<u64> {
    let taken = (peak_memory()? - peak_before?.saturating_sub(PROGRAM)) >> 20;
    (taken > megabytes as u64).then_some(taken)
}
