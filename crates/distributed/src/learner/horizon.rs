use emberloom_core::{Collator, Dataset, Error, Result};
use emberloom_data::{Loader, LoaderDescription};

use crate::RunLength;
use crate::checkpoint::Counters;

/// Where a run ends: at whichever of its limits comes first.
pub(super) struct Horizon {
    /// The sampler position that no step reaches.
    pub(super) end: u64,
    /// The number of steps, if it is known.
    pub(super) steps: Option<u64>,
    seconds: f64,
}

impl Horizon {
    /// Under a budget in tokens, the steps of an epoch are counted by cutting them, from lengths alone.
    pub(super) fn new<D: Dataset, C: Collator<D::Item>>(
        length: RunLength,
        loader: &Loader<D, C>,
        data: &LoaderDescription,
        so_far: &Counters,
    ) -> Result<Self> {
        let end = Self::end(length, data)?;
        let count = |most: u64| {
            let most = usize::try_from(most.saturating_sub(so_far.step)).unwrap_or(usize::MAX);
            loader
                .boundaries(so_far.cursor..end)?
                .take(most)
                .try_fold(so_far.step, |steps, cut| cut.map(|_| steps + 1))
        };
        let in_steps = |steps| Self { end, steps: Some(steps), seconds: f64::INFINITY };
        Ok(match length {
            RunLength::Steps(steps) if data.positions.is_none() => in_steps(steps),
            RunLength::Steps(steps) => in_steps(count(steps)?),
            RunLength::Epochs(_) => in_steps(count(u64::MAX)?),
            RunLength::Minutes(minutes) => Self { end, steps: None, seconds: minutes * 60.0 },
        })
    }

    /// The sampler position that no step reaches.
    pub(super) fn end(length: RunLength, data: &LoaderDescription) -> Result<u64> {
        let end = data.positions.unwrap_or(u64::MAX);
        if end == 0 {
            return Err(Error::data("the sampler has no positions"));
        }
        let RunLength::Epochs(epochs) = length else { return Ok(end) };
        let too_many =
            || Error::setting("the number of epochs", epochs, "so many samples cannot be counted");
        Ok(end.min(epochs.checked_mul(data.len as u64).ok_or_else(too_many)?))
    }

    pub(super) fn is_reached(&self, counters: &Counters) -> bool {
        counters.cursor >= self.end
            || self.steps.is_some_and(|steps| counters.step >= steps)
            || counters.seconds >= self.seconds
    }

    /// The steps to stretch the schedule over. In a timed run, the pace so far gives them.
    pub(super) fn expected_steps(&self, counters: &Counters) -> u64 {
        let steps_per_second =
            if counters.step == 0 { 1.0 } else { counters.step as f64 / counters.seconds };
        self.steps.unwrap_or_else(|| {
            ((self.seconds * steps_per_second).ceil() as u64).max(counters.step + 1)
        })
    }

    /// The share that is done, and the seconds left at the pace since `start`.
    pub(super) fn progress(&self, now: &Counters, start: &Counters) -> (f64, f64) {
        let Some(steps) = self.steps else {
            return ((now.seconds / self.seconds).min(1.0), (self.seconds - now.seconds).max(0.0));
        };
        let seconds_per_step = (now.seconds - start.seconds) / (now.step - start.step) as f64;
        (now.step as f64 / steps as f64, (steps - now.step) as f64 * seconds_per_step)
    }
}
