use std::borrow::Cow;
use std::ops::Range;

use crate::{Error, Result, TokenSample};

/// How samples lie in the rows of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BatchLayout {
    /// End to end, with no padding.
    Packed,
    /// Each padded to the same number of rows. This is the plain reference.
    Padded,
}

/// Which rows of a `[rows, width]` activation belong to which sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spans {
    ranges: Vec<Range<usize>>,
    rows: usize,
    layout: BatchLayout,
}

impl Spans {
    /// Samples of these lengths, end to end.
    pub fn packed(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut rows = 0;
        let place = |length| {
            rows += length;
            rows - length..rows
        };
        let ranges = lengths.into_iter().map(place).collect();
        Self { ranges, rows, layout: BatchLayout::Packed }
    }

    /// Samples of these lengths, each padded at its end to the longest.
    pub fn padded(lengths: impl IntoIterator<Item = usize>) -> Self {
        let lengths: Vec<usize> = lengths.into_iter().collect();
        Self::strided(&lengths, lengths.iter().copied().max().unwrap_or(0))
    }

    fn strided(lengths: &[usize], stride: usize) -> Self {
        let place = |(sample, length)| sample * stride..sample * stride + length;
        let ranges = lengths.iter().enumerate().map(place).collect();
        Self { ranges, rows: lengths.len() * stride, layout: BatchLayout::Padded }
    }

    /// The real rows of each sample, in order.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// The number of rows, padding included.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The length of the longest sample.
    pub fn longest(&self) -> usize {
        self.ranges.iter().map(Range::len).max().unwrap_or(0)
    }

    /// Whether the samples are packed or padded.
    pub fn layout(&self) -> BatchLayout {
        self.layout
    }

    /// The row where each sample starts, then the number of rows.
    pub fn cu_seqlens(&self) -> Vec<usize> {
        self.ranges.iter().map(|range| range.start).chain([self.rows]).collect()
    }
}

/// Token samples as a language model reads them: one row per token.
///
/// Positions restart in each sample, and targets are shifted within it. What is padding follows
/// from the samples' lengths, never from a token's id.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenBatch {
    tokens: Vec<u32>,
    positions: Vec<u32>,
    targets: Vec<Option<u32>>,
    trained: Vec<bool>,
    spans: Spans,
}

impl TokenBatch {
    /// The samples end to end.
    pub fn packed(samples: &[TokenSample]) -> Result<Self> {
        Self::fill(samples, Spans::packed(samples.iter().map(TokenSample::len)), 0)
    }

    /// The samples, each padded to the longest with `pad_id`.
    pub fn padded(samples: &[TokenSample], pad_id: u32) -> Result<Self> {
        Self::fill(samples, Spans::padded(samples.iter().map(TokenSample::len)), pad_id)
    }

    /// The samples, each padded to `length` tokens with `pad_id`. A longer one is an error.
    pub fn padded_to(samples: &[TokenSample], pad_id: u32, length: usize) -> Result<Self> {
        let lengths: Vec<usize> = samples.iter().map(TokenSample::len).collect();
        if let Some(longer) = lengths.iter().find(|&&tokens| tokens > length) {
            let problem = format!("a sample has {longer} tokens");
            return Err(Error::setting("the padded length", length, problem));
        }
        check_rows(samples.len() as u128 * length as u128)?;
        Self::fill(samples, Spans::strided(&lengths, length), pad_id)
    }

    fn fill(samples: &[TokenSample], spans: Spans, pad_id: u32) -> Result<Self> {
        let rows = spans.rows();
        check_rows(rows as u128)?;
        let mut tokens = vec![pad_id; rows];
        let mut positions = vec![0; rows];
        let mut targets = vec![None; rows];
        let mut trained = vec![false; rows];
        for (sample, range) in samples.iter().zip(spans.ranges()) {
            tokens[range.clone()].copy_from_slice(sample.tokens());
            for (position, row) in range.clone().enumerate() {
                positions[row] = position as u32;
                trained[row] = sample.is_trained(position);
                targets[row] =
                    sample.is_trained(position + 1).then(|| sample.tokens()[position + 1]);
            }
        }
        Ok(Self { tokens, positions, targets, trained, spans })
    }

    /// This batch with rows added up to a multiple of `multiple`, for devices that compile code for
    /// each shape. They form samples without targets, and none longer than the longest.
    ///
    /// A padded batch is left as it is.
    pub fn rounded_up(&self, multiple: usize) -> Cow<'_, Self> {
        let (rows, longest) = (self.spans.rows, self.spans.longest());
        let missing = rows.next_multiple_of(multiple.max(1)) - rows;
        if missing == 0 || self.spans.layout != BatchLayout::Packed {
            return Cow::Borrowed(self);
        }
        let mut batch = self.clone();
        batch.tokens.resize(rows + missing, 0);
        batch.targets.resize(rows + missing, None);
        batch.trained.resize(rows + missing, false);
        batch.positions.extend((0..missing).map(|row| (row % longest) as u32));
        let fillers = (0..missing).step_by(longest).map(|start| longest.min(missing - start));
        batch.spans = Spans::packed(self.spans.ranges.iter().map(Range::len).chain(fillers));
        Cow::Owned(batch)
    }

    /// This batch with other input ids, such as noisy ones. All else stays as it is.
    pub fn with_inputs(self, tokens: Vec<u32>) -> Result<Self> {
        if tokens.len() != self.spans.rows {
            let problem = format!("the batch has {} rows", self.spans.rows);
            return Err(Error::setting("the number of input ids", tokens.len(), problem));
        }
        Ok(Self { tokens, ..self })
    }

    /// The input id of each row.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The position of each row in its sample.
    pub fn positions(&self) -> &[u32] {
        &self.positions
    }

    /// The id that each row should predict, which is the next token of its sample, if that is
    /// trained.
    pub fn targets(&self) -> &[Option<u32>] {
        &self.targets
    }

    /// Whether each row's own token is trained, for objectives that do not shift. Padding is not.
    pub fn trained(&self) -> &[bool] {
        &self.trained
    }

    /// Where each sample lies.
    pub fn spans(&self) -> &Spans {
        &self.spans
    }
}

/// Devices index rows with 32 bits.
fn check_rows(rows: u128) -> Result<()> {
    if i32::try_from(rows).is_err() {
        return Err(Error::data(format!("a batch has {rows} tokens; the limit is {}", i32::MAX)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_samples_do_not_predict_each_other() {
        let batch =
            TokenBatch::packed(&[vec![1, 2, 3].into(), vec![4, 5, 6, 7, 8].into()]).unwrap();
        let targets = [Some(2), Some(3), None, Some(5), Some(6), Some(7), Some(8), None];
        assert_eq!(batch.targets(), targets);
        assert_eq!(batch.positions(), [0, 1, 2, 0, 1, 2, 3, 4]);
        assert_eq!(batch.spans().cu_seqlens(), [0, 3, 8]);
    }

    #[test]
    fn rounding_up_adds_short_samples_without_targets() {
        let batch = TokenBatch::packed(&[vec![1, 2, 3].into()]).unwrap();
        let rounded = batch.rounded_up(8);
        assert_eq!(rounded.targets(), [Some(2), Some(3), None, None, None, None, None, None]);
        assert_eq!(rounded.positions(), [0, 1, 2, 0, 1, 2, 0, 1]);
        assert_eq!(rounded.spans().cu_seqlens(), [0, 3, 6, 8]);
        assert_eq!(*batch.rounded_up(3), batch);
    }

    #[test]
    fn padding_does_not_hide_an_end_token_with_the_same_id() {
        let batch = TokenBatch::padded(&[vec![5, 2].into(), vec![5, 6, 7, 2].into()], 2).unwrap();
        assert_eq!(batch.tokens(), [5, 2, 2, 2, 5, 6, 7, 2]);
        assert_eq!(batch.targets(), [Some(2), None, None, None, Some(6), Some(7), Some(2), None]);
    }

    #[test]
    fn a_mask_marks_the_token_that_is_predicted() {
        let sample =
            TokenSample::with_mask(vec![1, 2, 3, 4], vec![false, false, true, true]).unwrap();
        let batch = TokenBatch::packed(&[sample, vec![].into()]).unwrap();
        assert_eq!(batch.targets(), [None, Some(3), Some(4), None]);
    }
}
