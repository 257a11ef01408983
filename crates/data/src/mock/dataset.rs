use std::ops::Range;

use emberloom_core::{Dataset, Error, Fingerprint, Result, Seed, TokenSample};

use super::config::Mode;
use super::lognormal::Lognormal;
use super::{MockConfig, read_lengths};
use crate::adapter::wrapped;
use crate::megatron::IndexedDataset;

/// A sample needs a token to read and one to predict.
const MIN_LENGTH: usize = 2;
/// Kernels take sequence offsets as `i32`.
const MAX_LENGTH: usize = i32::MAX as usize;

/// Made-up samples with the lengths that a [`MockConfig`] describes.
///
/// A sample of length `n` is `n - 1` ids and the end token. The lognormal modes have a million.
#[derive(Clone, Debug)]
pub struct MockDataset {
    lengths: Vec<usize>,
    corpus: Option<IndexedDataset>,
    eod_id: u32,
    largest_id: u32,
    truncated: usize,
    left_out: usize,
}

impl MockDataset {
    /// Draws or reads the lengths. `seq_length` sets the defaults of the mode `distribution`.
    ///
    /// As in Megatron, a sample with more than `seq_length` targets is cut to `seq_length` tokens.
    /// Lengths below 2 have nothing to learn and are left out; it is an error if all are so.
    pub fn new(
        config: &MockConfig,
        seq_length: usize,
        eod_id: u32,
        seed: impl Into<Seed>,
    ) -> Result<Self> {
        if !(MIN_LENGTH..=MAX_LENGTH).contains(&seq_length) {
            let problem = format!("it must be from {MIN_LENGTH} to {MAX_LENGTH}");
            return Err(Error::setting("seq_length", seq_length, problem));
        }
        let (mut lengths, corpus) = load(&config.0, seq_length, seed.into())?;
        let count = lengths.len();
        lengths.retain(|&length| length >= MIN_LENGTH);
        if lengths.is_empty() {
            let problem = format!("all {count} mock lengths are below {MIN_LENGTH}");
            let error = Error::data(format!("no row has anything to learn: {problem}"));
            return Err(match &config.0 {
                Mode::File { path } => error.context(path.display()),
                _ => error,
            });
        }
        let mut truncated = 0;
        for length in lengths.iter_mut().filter(|length| **length > seq_length + 1) {
            *length = seq_length;
            truncated += 1;
        }
        let left_out = count - lengths.len();
        Ok(Self { lengths, corpus, eod_id, largest_id: u32::MAX, truncated, left_out })
    }

    /// Makes the made-up ids start again from 1 where they would reach `size`, for a model whose
    /// vocabulary is smaller than the longest sample. Ids from a corpus stay as they are.
    pub fn vocab_size(self, size: usize) -> Result<Self> {
        if size < 2 || size <= self.eod_id as usize {
            let problem = format!("it must hold id 1 and the end token, {}", self.eod_id);
            return Err(Error::setting("the size of the vocabulary", size, problem));
        }
        Ok(Self { largest_id: u32::try_from(size - 1).unwrap_or(u32::MAX), ..self })
    }

    /// How many samples were cut to `seq_length`.
    pub fn truncated(&self) -> usize {
        self.truncated
    }

    /// How many lengths were left out for being below 2.
    pub fn left_out(&self) -> usize {
        self.left_out
    }
}

fn load(
    mode: &Mode,
    seq_length: usize,
    seed: Seed,
) -> Result<(Vec<usize>, Option<IndexedDataset>)> {
    match mode {
        Mode::File { path } => Ok((read_lengths(path)?, None)),
        Mode::Distribution(keys) => {
            if let Some(path) = &keys.data_path {
                let problem = "only the mode `verification` reads a corpus";
                return Err(Error::setting("data_path", path.display(), problem));
            }
            Ok((Lognormal::for_seq_length(seq_length).with(keys)?.draw(seed), None))
        }
        Mode::Verification(keys) => {
            let unset = || Error::setting("data_path", "unset", "the mode `verification` needs it");
            let path = keys.data_path.as_ref().ok_or_else(unset)?;
            let corpus = IndexedDataset::open(path)?;
            if corpus.tokens() == 0 {
                return Err(Error::setting(
                    "data_path",
                    path.display(),
                    "that corpus has no tokens",
                ));
            }
            Ok((Lognormal::VERIFICATION.with(keys)?.draw(seed), Some(corpus)))
        }
    }
}

impl Dataset for MockDataset {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.lengths.len()
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        let length = self.length(index).ok_or_else(|| Error::index(index, self.len()))?;
        let (mut ids, wanted) = (Vec::with_capacity(length), length - 1);
        if let Some(corpus) = &self.corpus {
            let mut sequence = index;
            while ids.len() < wanted {
                ids.extend(corpus.head(sequence % corpus.len(), wanted - ids.len())?);
                sequence += 1;
            }
        } else {
            ids.extend((1..=self.largest_id).cycle().take(wanted));
        }
        ids.push(self.eod_id);
        Ok(ids.into())
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.lengths.get(index).copied()
    }

    fn any_trained(&self, _: usize, tokens: Range<usize>) -> Option<bool> {
        Some(!tokens.is_empty())
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        let mut builder = wrapped::fingerprint("mock", &self.corpus);
        builder.number(self.eod_id.into()).number(self.largest_id.into());
        for &length in &self.lengths {
            builder.number(length as u64);
        }
        Some(builder.finish())
    }
}
