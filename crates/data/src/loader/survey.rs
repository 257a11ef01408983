//! What a loader's steps will be like, from lengths alone.

use emberloom_core::{Collator, Dataset, Error, Result};

use super::Loader;

/// A survey ends with the step that reaches either.
const MOST_STEPS: u64 = 100;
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
    /// `None` unless the dataset gives every length.
    pub fn of(dataset: &impl Dataset) -> Option<Self> {
        let (mut summary, mut squares) = (Self::default(), 0.0);
        for index in 0..dataset.len() {
            let length = dataset.length(index)?;
            summary.tokens = summary.tokens.saturating_add(length as u64);
            squares += (length as f64).powi(2);
            if length > summary.longest {
                (summary.longest, summary.longest_at) = (length, index);
            }
        }
        Some(Self { typical: (squares / summary.tokens as f64).round() as usize, ..summary })
    }

    /// Checks that no length is over a model's `limit`.
    pub fn check_at_most(&self, limit: usize) -> Result<()> {
        let Self { longest, longest_at: index, .. } = *self;
        if longest <= limit {
            return Ok(());
        }
        let problem =
            format!("item {index} has {longest} tokens; raise it, or cut samples with `Limited`");
        Err(Error::setting("the model's maximum length", limit, problem))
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
    /// Of a run that ends at the sampler position `end`, or after `most_steps`. The maxima also cover
    /// the longest of `lengths`, which a later step may hold. It is an error if that fits no micro-batch.
    pub fn of<D: Dataset, C: Collator<D::Item>>(
        loader: &Loader<D, C>,
        end: u64,
        most_steps: u64,
        lengths: Option<&LengthSummary>,
    ) -> Result<Self> {
        let mut alone = Self::default();
        lengths.into_iter().try_for_each(|lengths| alone.add(loader, &[lengths.longest_at]))?;
        let Self { most_rows, padded_length, .. } = alone;
        let loader = Loader { warm_up: None, ..loader.clone() };
        let (mut sums, mut steps) = (Self { most_rows, padded_length, ..Self::default() }, 0.0);
        for cut in loader.cutter(0..end)?.take(most_steps.min(MOST_STEPS) as usize) {
            sums.add(&loader, &cut?.indices)?;
            steps += 1.0;
            if sums.samples >= MOST_SAMPLES {
                break;
            }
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
