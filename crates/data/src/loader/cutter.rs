//! Cuts the sampler's positions into steps, from lengths alone.

use std::ops::Range;
use std::sync::Arc;

use emberloom_core::{Dataset, Error, Result, Sampler, unwind};

use super::Budget;
use super::warm_up::Replay;

/// The samples of one step.
pub(super) struct Cut {
    pub(super) positions: Range<u64>,
    pub(super) indices: Vec<usize>,
}

/// Yields each next run of positions that fits the budget. It ends after an error.
pub(super) struct Cutter<D> {
    pub(super) dataset: Arc<D>,
    pub(super) sampler: Arc<dyn Sampler>,
    pub(super) budget: Budget,
    pub(super) warm_up: Option<Replay>,
    pub(super) remaining: Range<u64>,
}

impl<D: Dataset> Cutter<D> {
    fn next_cut(&mut self) -> Result<Cut> {
        let Some(mut warm_up) = self.warm_up.take() else {
            return self.cut(self.remaining.clone(), self.budget.limit());
        };
        let end_of = |start, size| Ok(self.cut(start..u64::MAX, size)?.positions.end);
        let size = warm_up.size_at(self.remaining.start, end_of)?;
        self.warm_up = Some(warm_up);
        self.cut(self.remaining.clone(), size)
    }

    /// The first of `positions` that fit in `room`. One that fits only the full budget goes alone.
    fn cut(&self, positions: Range<u64>, mut room: usize) -> Result<Cut> {
        let start = positions.start;
        let len = self.dataset.len();
        let mut indices = Vec::new();
        for position in positions {
            let Some(index) = self.sampler.index(position, len) else { break };
            if index >= len {
                return Err(
                    Error::index(index, len).context(format_args!("sampler position {position}"))
                );
            }
            let cost = cost(&*self.dataset, index, self.budget)?;
            if cost > room && !indices.is_empty() {
                break;
            }
            if cost > self.budget.limit() {
                return Err(too_small("the step size", self.budget, index, cost));
            }
            room = room.saturating_sub(cost);
            indices.push(index);
        }
        Ok(Cut { positions: start..start + indices.len() as u64, indices })
    }
}

impl<D: Dataset> Iterator for Cutter<D> {
    type Item = Result<Cut>;

    fn next(&mut self) -> Option<Result<Cut>> {
        if self.remaining.is_empty() {
            return None;
        }
        let cut = unwind::catch(|| self.next_cut());
        self.remaining.start = cut.as_ref().map_or(self.remaining.end, |cut| cut.positions.end);
        Some(cut).filter(|cut| !cut.as_ref().is_ok_and(|cut| cut.indices.is_empty()))
    }
}

/// What an item takes out of a budget. An empty one takes a token, so that every step ends.
pub(super) fn cost(dataset: &impl Dataset, index: usize, budget: Budget) -> Result<usize> {
    if let Budget::Samples(_) = budget {
        return Ok(1);
    }
    let length = dataset.length(index).ok_or_else(|| {
        let problem = format!(
            "the dataset gives no length for item {index}; implement `Dataset::length`, wrap the \
             dataset in `Measured`, or use `Budget::Samples`"
        );
        Error::setting("the budget", budget, problem)
    })?;
    Ok(length.max(1))
}

pub(super) fn too_small(name: &str, budget: Budget, index: usize, length: usize) -> Error {
    let problem =
        format!("item {index} has {length} tokens; raise it, or lower the maximum length");
    Error::setting(name, budget, problem)
}
