use std::ops::Range;

use emberloom_core::{Dataset, Error, Fingerprint, Result, TokenSample};

use super::wrapped;

/// Devices index rows with 32 bits.
const MAX_MULTIPLE: usize = i32::MAX as usize;

/// Samples whose answers are padded with trained end tokens, for masked diffusion.
///
/// Such a model fills a fixed number of blanks, so it can stop early only if it has learned to fill
/// the rest with end tokens.
///
/// The end tokens start right after the last trained token. They replace any untrained tokens
/// there, such as the line break after a chat's last turn: those are never masked, and would show
/// the model where the answer ends. A sample with no trained token gets untrained end tokens.
///
/// ```
/// # use emberloom_core::{Dataset, TokenSample};
/// # use emberloom_data::{EndPadded, InMemory, Measured};
/// let chat = TokenSample::with_mask(vec![7, 8, 2], vec![false, true, true])?;
/// let chats = Measured::new(InMemory::new([chat]), TokenSample::len)?;
/// assert_eq!(EndPadded::new(chats, 2, 5, 64)?.get(0)?.tokens(), [7, 8, 2, 2, 2]);
/// # Ok::<(), emberloom_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct EndPadded<D> {
    dataset: D,
    end_id: u32,
    multiple: usize,
    max_length: usize,
    added: u64,
}

impl<D: Dataset<Item = TokenSample>> EndPadded<D> {
    /// Pads each sample, prompt included, to a multiple of `multiple` tokens, or to `max_length` if
    /// that is less. No item is loaded.
    ///
    /// It is an error if the dataset has no lengths, or a sample over `max_length`. Cut those with
    /// [`Limited`](crate::Limited) at the same length, so that a cut answer gains no end token.
    pub fn new(dataset: D, end_id: u32, multiple: usize, max_length: usize) -> Result<Self> {
        if !(1..=MAX_MULTIPLE).contains(&multiple) {
            let problem = format!("it must be from 1 to {MAX_MULTIPLE}");
            return Err(Error::setting(
                "the multiple that answers are padded to",
                multiple,
                problem,
            ));
        }
        let mut padded = Self { dataset, end_id, multiple, max_length, added: 0 };
        for index in 0..padded.len() {
            let length = wrapped::length(&padded.dataset, index)?;
            if length > max_length {
                let problem = format!("item {index} has {length} tokens; cut it with `Limited`");
                return Err(Error::setting("the maximum length", max_length, problem));
            }
            padded.added += (padded.padded_length(length) - length) as u64;
        }
        Ok(padded)
    }

    /// How many tokens longer the samples are in all.
    pub fn added(&self) -> u64 {
        self.added
    }

    fn padded_length(&self, length: usize) -> usize {
        length.checked_next_multiple_of(self.multiple).unwrap_or(usize::MAX).min(self.max_length)
    }
}

impl<D: Dataset<Item = TokenSample>> Dataset for EndPadded<D> {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.dataset.len()
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        if index >= self.len() {
            return Err(Error::index(index, self.len()));
        }
        let sample = wrapped::load_measured(&self.dataset, index)?;
        let last_trained = (0..sample.len()).rfind(|&at| sample.is_trained(at));
        let kept = last_trained.map_or(sample.len(), |last| last + 1);
        let mut tokens = sample.tokens()[..kept].to_vec();
        let mut trained: Vec<_> = (0..kept).map(|at| sample.is_trained(at)).collect();
        let length = self.padded_length(sample.len());
        tokens.resize(length, self.end_id);
        trained.resize(length, last_trained.is_some());
        wrapped::sample(tokens, trained)
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.dataset.length(index).map(|length| self.padded_length(length))
    }

    fn any_trained(&self, index: usize, tokens: Range<usize>) -> Option<bool> {
        let length = self.dataset.length(index)?;
        let any = |start: usize, end: usize| {
            self.dataset.any_trained(index, start.min(length)..end.min(length))
        };
        // Every token after the last trained one is trained too.
        let reaches_padding = || Some(any(0, length)? && !any(tokens.end, length)?);
        Some(!tokens.is_empty() && (any(tokens.start, tokens.end)? || reaches_padding()?))
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        let mut builder = wrapped::fingerprint("end padded", [&self.dataset]);
        builder.number(self.end_id.into()).number(self.multiple as u64);
        Some(builder.number(self.max_length as u64).finish())
    }
}
