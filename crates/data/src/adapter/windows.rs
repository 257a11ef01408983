use std::ops::Range;

use emberloom_core::check::at_least_one;
use emberloom_core::{Dataset, Error, Fingerprint, Result, TokenSample};

use super::documents::Documents;
use super::wrapped;

/// Documents joined end to end and cut into windows of one size, as GPT models are trained.
///
/// Window `i` holds `seq_length + 1` tokens from token `i * seq_length` on. Its last token is the
/// next window's first, so each window has `seq_length` targets and no target is lost at a cut.
/// Attention runs across the documents in a window; [`Limited::split`](crate::Limited::split)
/// keeps them apart.
#[derive(Debug)]
pub struct Windows<D> {
    documents: Documents<D>,
    /// Where each document starts in the stream, then the number of tokens.
    starts: Vec<usize>,
    seq_length: usize,
    len: usize,
    masked_after: Option<u32>,
}

impl<D: Dataset<Item = TokenSample>> Windows<D> {
    /// The full windows of a dataset with lengths. No item is loaded.
    pub fn new(dataset: D, seq_length: usize) -> Result<Self> {
        Self::cut(dataset, seq_length, |targets| targets / seq_length)
    }

    /// The full windows, and a shorter one of the tokens that remain. For validation.
    pub fn with_remainder(dataset: D, seq_length: usize) -> Result<Self> {
        Self::cut(dataset, seq_length, |targets| targets.div_ceil(seq_length))
    }

    /// Trains no token that follows `end_id`, since nothing in one document predicts the start of
    /// the next: Megatron's `eod_mask_loss`. The end token itself is still trained.
    #[must_use]
    pub fn mask_after(self, end_id: u32) -> Self {
        Self { masked_after: Some(end_id), ..self }
    }

    fn cut(dataset: D, seq_length: usize, count: impl Fn(usize) -> usize) -> Result<Self> {
        at_least_one("seq_length", seq_length)?;
        let (mut starts, mut tokens) = (vec![0], 0usize);
        for index in 0..dataset.len() {
            tokens = tokens
                .checked_add(wrapped::length(&dataset, index)?)
                .ok_or_else(|| Error::data("the dataset has more tokens than can be counted"))?;
            starts.push(tokens);
        }
        let len = count(tokens.saturating_sub(1));
        if len == 0 {
            let problem = format!("the dataset has {tokens} tokens, too few for one window");
            return Err(Error::setting("seq_length", seq_length, problem));
        }
        Ok(Self { documents: Documents::new(dataset), starts, seq_length, len, masked_after: None })
    }

    /// The document in which window `index` starts, and the offset of its first token there.
    pub fn origin(&self, index: usize) -> Option<(usize, usize)> {
        let start = self.range(index)?.start;
        let document = self.document_at(start);
        Some((document, start - self.starts[document]))
    }

    /// How many tokens at the end are in no window.
    pub fn left_out(&self) -> usize {
        self.tokens() - self.range(self.len - 1).map_or(0, |last| last.end)
    }

    fn tokens(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    fn range(&self, index: usize) -> Option<Range<usize>> {
        let start = (index < self.len).then(|| index * self.seq_length)?;
        Some(start..start + 1 + self.seq_length.min(self.tokens() - start - 1))
    }

    fn document_at(&self, token: usize) -> usize {
        self.starts.partition_point(|&start| start <= token) - 1
    }
}

impl<D: Dataset<Item = TokenSample>> Dataset for Windows<D> {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.len
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        let window = self.range(index).ok_or_else(|| Error::index(index, self.len))?;
        let documents = self.document_at(window.start)..=self.document_at(window.end - 1);
        let sample = self.documents.join(documents.map(|document| {
            let (start, end) = (self.starts[document], self.starts[document + 1]);
            (document, window.start.max(start) - start..window.end.min(end) - start)
        }))?;
        let Some(end_id) = self.masked_after else { return Ok(sample) };
        let tokens = sample.tokens();
        let is_trained = |at| sample.is_trained(at) && tokens[..at].last() != Some(&end_id);
        wrapped::sample(tokens.to_vec(), (0..tokens.len()).map(is_trained).collect())
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.range(index).map(|window| window.len())
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        let mut builder = wrapped::fingerprint("windows", [&self.documents.dataset]);
        if let Some(end_id) = self.masked_after {
            builder.number(end_id.into());
        }
        Some(builder.number(self.seq_length as u64).number(self.len as u64).finish())
    }
}
