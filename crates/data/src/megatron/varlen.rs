use emberloom_core::{Dataset, Error, Fingerprint, Result, TokenSample};
use rayon::prelude::*;

use super::{VarlenFormat, VarlenSample};
use crate::Skipped;
use crate::adapter::wrapped;

/// Documents as [`VarlenSample`]s, like Megatron's `VarlenDataset`. Its lengths include padding.
///
/// Batch them with a [`VarlenCollator`](super::VarlenCollator), or train the built-in objectives on
/// [`unshifted`](Self::unshifted).
#[derive(Clone, Debug)]
pub struct Varlen<D> {
    dataset: D,
    format: VarlenFormat,
    /// Each row's document and original length.
    rows: Vec<(usize, usize)>,
    truncated: usize,
    skipped: Skipped,
}

impl<D: Dataset<Item = TokenSample>> Varlen<D> {
    /// Loads every document once, in parallel, since its length depends on its last token.
    ///
    /// A row with nothing to learn is left out and counted. It is an error if all are so.
    pub fn new(dataset: D, format: VarlenFormat) -> Result<Self> {
        format.check()?;
        let examine = |index| {
            let document = wrapped::load(&dataset, index)?;
            let sample = format.apply(&document);
            let learnable = sample.loss_mask().contains(&true);
            Ok((sample.original_len(), learnable, format.truncates(&document)))
        };
        let examined: Vec<_> =
            (0..dataset.len()).into_par_iter().map(examine).collect::<Result<_>>()?;
        let (mut rows, mut truncated, mut skipped) = (Vec::new(), 0, Skipped::default());
        for (index, (length, learnable, cut)) in examined.into_iter().enumerate() {
            truncated += usize::from(cut);
            if learnable {
                rows.push((index, length));
            } else {
                skipped.count("rows with nothing to learn");
            }
        }
        if rows.is_empty() && !dataset.is_empty() {
            return Err(Error::data(format!(
                "no row has anything to learn ({truncated} of {} were truncated at {} tokens); \
                 raise seq_length, or check the masks",
                dataset.len(),
                format.seq_length
            )));
        }
        Ok(Self { dataset, format, rows, truncated, skipped })
    }

    /// How many documents were too long.
    pub fn truncated(&self) -> usize {
        self.truncated
    }

    /// The rows that were left out.
    pub fn skipped(&self) -> &Skipped {
        &self.skipped
    }

    /// The same rows with the same targets, as the samples that the learner's collators take.
    pub fn unshifted(self) -> Unshifted<D> {
        Unshifted(self)
    }
}

impl<D: Dataset<Item = TokenSample>> Dataset for Varlen<D> {
    type Item = VarlenSample;

    fn len(&self) -> usize {
        self.rows.len()
    }

    fn get(&self, index: usize) -> Result<VarlenSample> {
        let &(document, _) = self.rows.get(index).ok_or_else(|| Error::index(index, self.len()))?;
        Ok(self.format.apply(&wrapped::load(&self.dataset, document)?))
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.rows.get(index).map(|&(_, length)| length.next_multiple_of(self.format.multiple))
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        let VarlenFormat { seq_length, eod_id, pad_id, multiple } = self.format;
        let mut builder = wrapped::fingerprint("varlen", [&self.dataset]);
        builder.number(seq_length as u64).number(multiple as u64);
        Some(builder.number(eod_id.into()).number(pad_id.into()).finish())
    }
}

/// The rows of a [`Varlen`] without their padding: each is its inputs, and then its last label.
#[derive(Clone, Debug)]
pub struct Unshifted<D>(Varlen<D>);

impl<D: Dataset<Item = TokenSample>> Dataset for Unshifted<D> {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        self.0.get(index)?.unshifted()
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.0.rows.get(index).map(|&(_, length)| length + 1)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(wrapped::fingerprint("unshifted", [&self.0]).finish())
    }
}
