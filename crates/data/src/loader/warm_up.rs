//! Steps that start small and grow to their full size.

use emberloom_core::{Error, Result, Settings};

use super::Budget;

/// A step size that grows in a straight line from `from`, over `steps` steps.
#[derive(Clone, Copy)]
pub(super) struct WarmUp {
    pub(super) from: usize,
    pub(super) steps: u64,
}

impl WarmUp {
    pub(super) fn check(self, full: Budget) -> Result<()> {
        if (1..=full.limit()).contains(&self.from) {
            return Ok(());
        }
        let problem = format_args!("it must be at least 1 and at most the step size, {full}");
        Err(Error::setting("the first step size of the warm-up", self.from, problem))
    }

    pub(super) fn settings(self) -> Settings {
        Settings::new().with("from", self.from).with("steps", self.steps)
    }
}

/// Finds the step size at a position, by cutting the warm-up's steps from position 0.
///
/// So the size depends on the position alone, even in a run that was cut otherwise before a resume.
pub(super) struct Replay {
    warm_up: WarmUp,
    full: usize,
    /// How many steps have been cut, and where the last of them ends.
    cuts: u64,
    end: u64,
}

impl Replay {
    /// `warm_up` must have passed its check.
    pub(super) fn new(warm_up: WarmUp, full: Budget) -> Self {
        Self { warm_up, full: full.limit(), cuts: 0, end: 0 }
    }

    /// The size of the step that holds `position`, which must not fall from call to call.
    ///
    /// `end_of` gives the end of a step from its start and its size.
    pub(super) fn size_at(
        &mut self,
        position: u64,
        end_of: impl Fn(u64, usize) -> Result<u64>,
    ) -> Result<usize> {
        while self.end <= position {
            // Every sample costs at least 1, so the steps to come cannot reach past this.
            let reach = (self.warm_up.steps - self.cuts).saturating_mul(self.full as u64);
            if position - self.end >= reach {
                return Ok(self.full);
            }
            let end = end_of(self.end, self.size_of(self.cuts))?;
            if end == self.end {
                // The sampler has ended.
                return Ok(self.full);
            }
            (self.cuts, self.end) = (self.cuts + 1, end);
        }
        Ok(self.size_of(self.cuts - 1))
    }

    fn size_of(&self, step: u64) -> usize {
        let WarmUp { from, steps } = self.warm_up;
        from + ((self.full - from) as u128 * u128::from(step) / u128::from(steps)) as usize
    }
}
