use std::fmt;
use std::ops::Range;

use emberloom_core::{Dataset, Error, Fingerprint, Result, TokenSample};
use rayon::prelude::*;

use super::documents::Documents;
use super::wrapped;

/// A sample needs a token to read and one to predict.
const MIN_LENGTH: usize = 2;
/// How many documents are examined at a time, on all cores.
const BLOCK: usize = 1 << 14;

/// Documents split or truncated to a maximum length, with their masks.
///
/// A row with nothing to learn, which has no trained token after its first, is left out and counted
/// in the [`summary`](Self::summary). To find those, each document is loaded once, unless the
/// dataset answers [`Dataset::any_trained`].
#[derive(Debug)]
pub struct Limited<D> {
    documents: Documents<D>,
    runs: Vec<Run>,
    summary: LimitSummary,
}

/// Rows that follow a pattern, so that documents that fit take no memory.
#[derive(Clone, Copy, Debug)]
struct Run {
    first_row: usize,
    document: usize,
    /// If set, the rows are consecutive pieces of `document` from this token on. Else they are the
    /// beginnings of consecutive documents.
    split_from: Option<usize>,
}

impl Run {
    fn origin(self, row: usize, max_length: usize) -> (usize, usize) {
        let step = row - self.first_row;
        match self.split_from {
            Some(start) => (self.document, start + step * max_length),
            None => (self.document + step, 0),
        }
    }
}

impl<D: Dataset<Item = TokenSample>> Limited<D> {
    /// Cuts each long document into consecutive pieces of `max_length` tokens, and a shorter last.
    ///
    /// It is an error if the dataset has no lengths, or if no row has anything to learn.
    pub fn split(dataset: D, max_length: usize) -> Result<Self> {
        Self::new(dataset, max_length, true)
    }

    /// Keeps the first `max_length` tokens of each long document.
    ///
    /// It is an error if the dataset has no lengths, or if no row has anything to learn.
    pub fn truncate(dataset: D, max_length: usize) -> Result<Self> {
        Self::new(dataset, max_length, false)
    }

    fn new(dataset: D, max_length: usize, splits: bool) -> Result<Self> {
        if max_length < MIN_LENGTH {
            let problem = format!("a sample needs {MIN_LENGTH} tokens to have a target");
            return Err(Error::setting("the maximum length", max_length, problem));
        }
        let count = dataset.len();
        let summary = LimitSummary { max_length, splits, documents: count, ..LimitSummary::NONE };
        let mut limited = Self { documents: Documents::new(dataset), runs: Vec::new(), summary };
        for first in (0..count).step_by(BLOCK) {
            let block = (first..count.min(first + BLOCK)).into_par_iter();
            let examined: Vec<_> = block.map(|document| limited.examine(document)).collect();
            for (document, outcome) in (first..).zip(examined) {
                let (length, learnable) = outcome?;
                limited.add(document, length, &learnable);
            }
        }
        if count > 0 && limited.is_empty() {
            return Err(Error::data(format!(
                "no row has anything to learn ({}); raise the maximum length, or check the masks",
                limited.summary
            )));
        }
        Ok(limited)
    }

    /// A document's length, and which of its pieces have something to learn.
    fn examine(&self, document: usize) -> Result<(usize, Vec<bool>)> {
        let LimitSummary { max_length, splits, .. } = self.summary;
        let dataset = &self.documents.dataset;
        let length = wrapped::length(dataset, document)?;
        if length < MIN_LENGTH {
            return Ok((length, vec![false]));
        }
        let starts = (0..if splits { length } else { 1 }).step_by(max_length);
        let targets = starts.map(|start| start + 1..start + max_length.min(length - start));
        let known = targets.clone().map(|targets| dataset.any_trained(document, targets));
        if let Some(learnable) = known.collect() {
            return Ok((length, learnable));
        }
        let sample = self.documents.load(document)?;
        Ok((length, targets.map(|mut targets| targets.any(|at| sample.is_trained(at))).collect()))
    }

    fn add(&mut self, document: usize, length: usize, pieces: &[bool]) {
        let max_length = self.summary.max_length;
        self.summary.long += usize::from(length > max_length);
        let mut kept = 0;
        for (piece, &learnable) in pieces.iter().enumerate() {
            if !learnable {
                self.summary.nothing_to_learn += 1;
                continue;
            }
            let (row, start) = (self.summary.rows, piece * max_length);
            if self.runs.last().is_none_or(|run| run.origin(row, max_length) != (document, start)) {
                let split_from = (start > 0).then_some(start);
                self.runs.push(Run { first_row: row, document, split_from });
            }
            self.summary.rows += 1;
            kept += max_length.min(length - start);
        }
        self.summary.tokens_left_out += (length - kept) as u64;
    }

    /// The document that row `index` comes from, and the offset of its first token there.
    pub fn origin(&self, index: usize) -> Option<(usize, usize)> {
        (index < self.len()).then(|| {
            let run = self.runs.partition_point(|run| run.first_row <= index) - 1;
            self.runs[run].origin(index, self.summary.max_length)
        })
    }

    /// What was cut and what was left out.
    pub fn summary(&self) -> &LimitSummary {
        &self.summary
    }

    fn part(&self, index: usize) -> Option<(usize, Range<usize>)> {
        let (document, start) = self.origin(index)?;
        let rest = self.documents.dataset.length(document)?.saturating_sub(start);
        Some((document, start..start + rest.min(self.summary.max_length)))
    }
}

impl<D: Dataset<Item = TokenSample>> Dataset for Limited<D> {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.summary.rows
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        let (document, range) = self.part(index).ok_or_else(|| Error::index(index, self.len()))?;
        if Some(range.len()) == self.documents.dataset.length(document) {
            return wrapped::load_measured(&self.documents.dataset, document);
        }
        self.documents.join([(document, range)])
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.part(index).map(|(_, range)| range.len())
    }

    fn any_trained(&self, index: usize, tokens: Range<usize>) -> Option<bool> {
        let (document, start) = self.origin(index)?;
        self.documents.dataset.any_trained(document, start + tokens.start..start + tokens.end)
    }

    /// The dataset's own if nothing was cut or left out.
    fn fingerprint(&self) -> Option<Fingerprint> {
        let LimitSummary { max_length, splits, long, nothing_to_learn, .. } = self.summary;
        if long == 0 && nothing_to_learn == 0 {
            return self.documents.dataset.fingerprint();
        }
        let mut builder = wrapped::fingerprint("limited", [&self.documents.dataset]);
        Some(builder.number(max_length as u64).number(splits.into()).finish())
    }
}

/// What [`Limited`] did to a dataset. It prints as one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LimitSummary {
    max_length: usize,
    splits: bool,
    documents: usize,
    long: usize,
    rows: usize,
    nothing_to_learn: usize,
    tokens_left_out: u64,
}

impl LimitSummary {
    const NONE: Self = Self {
        max_length: 0,
        splits: false,
        documents: 0,
        long: 0,
        rows: 0,
        nothing_to_learn: 0,
        tokens_left_out: 0,
    };

    /// How many documents were over the maximum length.
    pub fn long(&self) -> usize {
        self.long
    }

    /// How many documents or pieces were left out for having nothing to learn.
    pub fn nothing_to_learn(&self) -> usize {
        self.nothing_to_learn
    }

    /// How many tokens are in no row, because they were cut off or their row was left out.
    pub fn tokens_left_out(&self) -> u64 {
        self.tokens_left_out
    }
}

impl fmt::Display for LimitSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { max_length, splits, documents, long, rows, nothing_to_learn, tokens_left_out } =
            self;
        let action = if *splits { "split" } else { "truncated" };
        write!(
            f,
            "{action} {long} of {documents} documents at {max_length} tokens; rows: {rows}, left \
             out with nothing to learn: {nothing_to_learn}, tokens left out: {tokens_left_out}"
        )
    }
}
