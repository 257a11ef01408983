//! The collator: each field padded by itself, with its true sizes.

use emberloom::padding::{PadTo, PaddedImages, PaddedSequences};
use emberloom::{CollateContext, Collator, Result};

use crate::model::STRIDE;
use crate::scores::{PAD, Score, WHITE};

pub(crate) struct ScoreBatch {
    pub(crate) images: PaddedImages,
    /// Each score's tokens but the last.
    pub(crate) inputs: PaddedSequences,
    /// Each score's tokens but the first.
    pub(crate) labels: PaddedSequences,
}

pub(crate) struct ScoreCollator;

impl Collator<Score> for ScoreCollator {
    type Batch = ScoreBatch;

    fn collate(&self, scores: Vec<Score>, _: &CollateContext) -> Result<ScoreBatch> {
        let images = scores.iter().map(|score| &score.image);
        let inputs = scores.iter().map(|score| &score.tokens[..score.tokens.len() - 1]);
        let labels = scores.iter().map(|score| &score.tokens[1..]);
        Ok(ScoreBatch {
            // Whole cells, so that the encoder keeps the edge of the widest image too.
            images: PaddedImages::new(images, WHITE, STRIDE.map(PadTo::Multiple))?,
            inputs: PaddedSequences::new(inputs, PAD, PadTo::Longest)?,
            labels: PaddedSequences::new(labels, PAD, PadTo::Longest)?,
        })
    }

    fn length(&self, score: &Score) -> Option<usize> {
        Some(score.tokens.len() - 1)
    }
}
