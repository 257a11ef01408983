use emberloom_core::{Result, TokenBatch};
use rayon::prelude::*;

use super::sequence::{Draw, Guess, Plan, Sequence};
use super::{Unmasking, UnmaskingOrder};
use crate::decoder::Decoder;
use crate::generation::Filter;
use crate::{LanguageModel, Pass};

/// About how many logits are held at once, and the fewest rows, for which the head is worth reading.
const CHUNK_LOGITS: usize = 1 << 20;
const FEWEST_ROWS: usize = 96;

/// Runs the model, and turns its logits into guesses.
pub(super) struct Guesser<'a, M> {
    settings: &'a Unmasking,
    decoder: Decoder<M>,
}

impl<'a, M: LanguageModel> Guesser<'a, M> {
    pub(super) fn new(settings: &'a Unmasking, model: &M) -> Result<Self> {
        Ok(Self { settings, decoder: Decoder::new(model, settings.precision)? })
    }

    /// A guess for each draw, in order, from one pass over the sequences that have any.
    pub(super) fn guesses(
        &self,
        sequences: &[&mut Sequence<'_>],
        plans: &[Plan],
    ) -> Result<Vec<Guess>> {
        let (Decoder { model, kernels }, settings) = (&self.decoder, self.settings);
        let (samples, plans): (Vec<_>, Vec<_>) = sequences
            .iter()
            .zip(plans)
            .filter(|(_, plan)| !plan.draws.is_empty())
            .map(|(sequence, plan)| (sequence.sample(), plan))
            .unzip();
        if samples.is_empty() {
            return Ok(Vec::new());
        }
        let batch = TokenBatch::packed(&samples)?;
        let hidden = model.hidden(&mut Pass::new(model, kernels, &batch)?)?;

        let shift = model.prediction().shift();
        let (mut rows, mut draws) = (Vec::new(), Vec::new());
        for (plan, range) in plans.into_iter().zip(batch.spans().ranges()) {
            let row = |draw: &Draw| (range.start + draw.position.saturating_sub(shift)) as u32;
            rows.extend(plan.draws.iter().map(row));
            draws.extend(&plan.draws);
        }

        let [vocabulary, _] = model.output_weight().dims();
        let chunk = CHUNK_LOGITS.div_ceil(vocabulary).max(FEWEST_ROWS);
        let mut guesses = Vec::with_capacity(rows.len());
        for (rows, draws) in rows.chunks(chunk).zip(draws.chunks(chunk)) {
            let mut logits = self.decoder.logits(hidden.clone(), rows)?;
            let guessed = logits
                .par_chunks_mut(vocabulary)
                .zip(draws)
                .map(|(logits, draw)| guess(settings, logits, draw));
            guesses.extend(guessed.collect::<Result<Vec<_>>>()?);
        }
        Ok(guesses)
    }
}

fn guess(settings: &Unmasking, logits: &mut [f32], draw: &Draw) -> Result<Guess> {
    logits[settings.mask_id as usize] = f32::NEG_INFINITY;
    let distribution = settings.choice().distribution(logits, Filter::TopP)?;
    let id = distribution.draw(draw.uniform);
    let confidence = match settings.order {
        UnmaskingOrder::Origin | UnmaskingOrder::MaskgitPlus | UnmaskingOrder::P2 => {
            distribution.probability(id)
        }
        UnmaskingOrder::TopkMargin => distribution.margin(),
        UnmaskingOrder::Entropy => -distribution.entropy(),
    };
    Ok(Guess { position: draw.position, id, confidence: confidence + draw.noise })
}
