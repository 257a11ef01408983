//! What a loader's steps will be like, from lengths alone.

use emberloom_core::{Collator, Dataset, Error, Result};

use super::Loader;
use super::cutter::cost;

/// A survey ends with the step that reaches either.
const MOST_STEPS: f64 = 100.0;
const MOST_SAMPLES: f64 = 50_000.0;

/// The lengths of all of a dataset's items.
#[derive(Clone, Copy, Debug, Default)]
pub struct LengthSummary {
    /// Their sum.
    pub tokens: u64,
    /// The greatest.
    pub longest: usize,
    /// The mean, over all tokens, of the length of a token's item. Attention costs as if all had it.
    pub typical: usize,
    longest_at: usize,
}

impl LengthSummary {
    /// `None` unless the dataset gives every length. One over a model's `limit` is an error.
    pub fn of(dataset: &impl Dataset, limit: Option<usize>) -> Result<Option<Self>> {
        let (mut summary, mut squares) = (Self::default(), 0.0);
        for index in 0..dataset.len() {
            let Some(length) = dataset.length(index) else { return Ok(None) };
            if let Some(limit) = limit.filter(|&limit| length > limit) {
                let problem = format!(
                    "item {index} has {length} tokens; raise it, or cut samples with `Limited`"
                );
                return Err(Error::setting("the model's maximum length", limit, problem));
            }
            summary.tokens = summary.tokens.saturating_add(length as u64);
            squares += (length as f64).powi(2);
            if length > summary.longest {
                (summary.longest, summary.longest_at) = (length, index);
            }
        }
        Ok(Some(Self { typical: (squares / summary.tokens as f64).round() as usize, ..summary }))
    }
}

/// The first steps of a loader, as they would be without a warm-up.
#[derive(Clone, Copy, Debug, Default)]
pub struct StepSurvey {
    /// In the mean step.
    pub samples: f64,
    /// In the mean step. A sample without a length has none.
    pub tokens: f64,
    /// Those tokens and their padding.
    pub rows: f64,
    /// On the rank that has the most of them in a step.
    pub busiest_rows: f64,
    /// Likewise.
    pub micro_batches: f64,
    /// The most rows that a rank has at once.
    pub most_rows: usize,
    /// The greatest length that samples are padded to, if they are.
    pub padded_length: Option<usize>,
}

impl StepSurvey {
    /// Of a run that ends at the sampler position `end`, or after `most_steps`. If it goes on beyond
    /// the survey, the maxima also cover a step with the longest of `lengths`.
    pub fn of<D: Dataset, C: Collator<D::Item>>(
        loader: &Loader<D, C>,
        end: u64,
        most_steps: u64,
        lengths: Option<&LengthSummary>,
    ) -> Result<Self> {
        let loader = Loader { warm_up: None, ..loader.clone() };
        let mut cuts =
            loader.cutter(0..end)?.take(usize::try_from(most_steps).unwrap_or(usize::MAX));
        let (mut sums, mut steps) = (Self::default(), 0.0);
        while steps < MOST_STEPS && sums.samples < MOST_SAMPLES {
            let Some(cut) = cuts.next() else { break };
            sums.add(&loader, &cut?.indices)?;
            steps += 1.0;
        }
        if let (Some(lengths), Some(later)) = (lengths, cuts.next()) {
            let mut worst = Self::default();
            worst.add(&loader, &loader.led_by(lengths.longest_at, later?.indices)?)?;
            sums.most_rows = sums.most_rows.max(worst.most_rows);
            sums.padded_length = sums.padded_length.max(worst.padded_length);
        }
        let Self { samples, tokens, rows, busiest_rows, micro_batches, .. } = &mut sums;
        for sum in [samples, tokens, rows, busiest_rows, micro_batches] {
            *sum /= f64::max(steps, 1.0);
        }
        Ok(sums)
    }

    fn add<D: Dataset, C: Collator<D::Item>>(
        &mut self,
        loader: &Loader<D, C>,
        indices: &[usize],
    ) -> Result<()> {
        let mut loads = vec![(0, 0); loader.ranks];
        for pack in loader.place(indices)?.micro_steps().flatten() {
            let length = |&sample: &usize| loader.dataset.length(indices[sample]).unwrap_or(0);
            let lengths = || pack.samples().iter().map(length);
            let tokens = lengths().fold(0, usize::saturating_add);
            let padded = loader.collator.padded_length(lengths().max().unwrap_or(0));
            let rows = padded.map_or(tokens, |length| length.saturating_mul(lengths().len()));
            let share = rows.div_ceil(pack.ranks().len());
            for (rows, micro_batches) in &mut loads[pack.ranks()] {
                (*rows, *micro_batches) = (share.saturating_add(*rows), *micro_batches + 1);
            }
            (self.tokens, self.rows) = (self.tokens + tokens as f64, self.rows + rows as f64);
            self.most_rows = self.most_rows.max(share);
            self.padded_length = self.padded_length.max(padded);
        }
        self.samples += indices.len() as f64;
        self.busiest_rows += loads.iter().map(|load| load.0).max().unwrap_or(0) as f64;
        self.micro_batches += loads.iter().map(|load| load.1).max().map_or(0.0, f64::from);
        Ok(())
    }
}

impl<D: Dataset, C: Collator<D::Item>> Loader<D, C> {
    /// A step of the item `first`, and as many of `others` as fit after it.
    fn led_by(&self, first: usize, others: Vec<usize>) -> Result<Vec<usize>> {
        let (mut step, mut room) = (Vec::new(), self.step.limit());
        for index in [first].into_iter().chain(others) {
            let Some(left) = room.checked_sub(cost(&self.dataset, index, self.step)?) else {
                break;
            };
            room = left;
            step.push(index);
        }
        Ok(step)
    }

    /// Whether the longest of `lengths` fits the micro-batches of the ranks that may share it.
    #[doc(hidden)]
    pub fn can_place(&self, lengths: &LengthSummary) -> bool {
        self.place(&[lengths.longest_at]).is_ok()
    }

    /// How many of the first `steps` belong to the warm-up, and the samples in those.
    #[doc(hidden)]
    pub fn warm_up_within(&self, end: u64, steps: u64) -> Result<(u64, u64)> {
        let most = self.warm_up.map_or(0, |warm_up| warm_up.steps.min(steps));
        let mut cuts = self.boundaries(0..end)?.take(usize::try_from(most).unwrap_or(usize::MAX));
        cuts.try_fold((0, 0), |(steps, _), cut| Ok((steps + 1, cut?.end)))
    }
}
