//! Finds settings under which a run fits its memory.

use emberloom_compute::{Precision, Recompute};
use emberloom_core::{Collator, Dataset, Error, ErrorKind, Result};
use emberloom_data::{Budget, Loader, StepSurvey};
use indicatif::HumanBytes;

use super::MemoryPlan;
use super::memory::least_reserve;
use super::planner::{Choices, Planner};

/// Settings that the loader accepts, and what they come to.
struct Candidate {
    choices: Choices,
    steps: StepSurvey,
    memory: MemoryPlan,
}

impl Candidate {
    /// Whether it fits with room for the estimate's error. What else the program holds counts only if
    /// it takes more than that room, so that a resumed run chooses the same.
    fn fits_well(&self) -> bool {
        let own = self.memory.needed() - self.memory.other;
        let leaves_room = |limit: u64| own <= limit - least_reserve(limit).max(limit / 5);
        self.memory.fits() && self.memory.limit.is_none_or(leaves_room)
    }
}

impl Planner {
    /// The largest micro-batch up to `given` that fits well, without recomputation if that can be.
    /// If none does, the one that needs the least.
    pub(crate) fn choose_micro_batch<D: Dataset, C: Collator<D::Item>>(
        &self,
        loader: &Loader<D, C>,
        given: Option<Budget>,
    ) -> Result<Option<Budget>> {
        let lacking = match (self.lengths, &self.footprint, self.limit) {
            (None, ..) => "the dataset gives no lengths",
            (_, None, _) => "the objective gives no `footprint`",
            (.., None) => "the device's memory is not known, and memory_limit is not set",
            _ => "",
        };
        if !lacking.is_empty() {
            return Err(Error::setting("the micro-batch size", "automatic", lacking));
        }
        let sizes = self.ever_smaller(loader, self.choices(given))?;
        let fitting = || sizes.iter().filter(|it| it.fits_well());
        let chosen = fitting().find(|it| !self.recomputes(it.choices, &it.steps));
        let least = sizes.iter().min_by_key(|it| it.memory.needed());
        Ok(chosen.or(fitting().next()).or(least).and_then(|it| it.choices.micro_batch))
    }

    /// Refuses a run that is not expected to fit, and names settings with which it would.
    pub(crate) fn check_fits<D: Dataset, C: Collator<D::Item>>(
        &self,
        loader: &Loader<D, C>,
        micro_batch: Option<Budget>,
    ) -> Result<()> {
        let given = self.candidate(loader, self.choices(micro_batch))?;
        if given.memory.fits() {
            return Ok(());
        }
        // Each way gives up more than the one before.
        let mut ways = vec![given.choices];
        // On few ranks, the copies that sharding makes outweigh the state that it saves.
        let other = Choices { shard_optimizer: !given.choices.shard_optimizer, ..given.choices };
        let saves = self.memory(other, &given.steps).needed() < given.memory.needed();
        ways.push(if saves { other } else { given.choices });
        if self.footprint.is_some() {
            ways.push(Choices { recompute: Recompute::Always, ..ways[1] });
            if given.choices.precision == Precision::F32 {
                ways.push(Choices { precision: Precision::Bf16, ..ways[2] });
            }
        }
        let ways = ways.into_iter().map(|choices| self.ever_smaller(loader, choices));
        let mut all = Vec::from_iter(ways.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        // Accumulating takes memory too.
        all.push(self.candidate(loader, Choices { micro_batch: None, ..given.choices })?);
        let least = all.iter().min_by_key(|it| it.memory.needed()).unwrap_or(&given);
        let best = all.iter().find(|it| it.fits_well()).unwrap_or(least);

        let need = HumanBytes(best.memory.needed());
        let advice = match (best.memory.fits(), &changes(given.choices, best.choices)[..]) {
            (true, changes) => format!("It would need {need} with {changes}"),
            (false, "") => OTHERWISE.to_owned(),
            (false, changes) => format!("Even with {changes} it needs {need}. {OTHERWISE}"),
        };
        let message = format!(
            "the run does not fit: a rank is expected to need {}. {advice}. To try it as it is, raise the memory limit",
            given.memory
        );
        Err(Error::new(ErrorKind::Device, message))
    }

    /// `choices`, and then the same with micro-batches of each smaller power of two that the samples
    /// fit in, and of the longest sample.
    fn ever_smaller<D: Dataset, C: Collator<D::Item>>(
        &self,
        loader: &Loader<D, C>,
        choices: Choices,
    ) -> Result<Vec<Candidate>> {
        let mut found = vec![self.candidate(loader, choices)?];
        let Some(lengths) = self.lengths.filter(|_| self.footprint.is_some()) else {
            return Ok(found);
        };
        let powers = (0..usize::BITS).map(|power| 1 << power);
        let mut sizes = Vec::from_iter(powers.chain([lengths.longest]));
        let most = match choices.micro_batch {
            Some(Budget::Tokens(limit)) => limit.min(found[0].steps.most_rows),
            _ => found[0].steps.most_rows,
        };
        sizes.retain(|&size| size < most);
        sizes.sort_unstable();
        sizes.dedup();
        for size in sizes.into_iter().rev().map(Budget::Tokens) {
            if !loader.clone().micro_batch(size).can_place(&lengths) {
                break;
            }
            found.push(self.candidate(loader, Choices { micro_batch: Some(size), ..choices })?);
        }
        Ok(found)
    }

    fn candidate<D: Dataset, C: Collator<D::Item>>(
        &self,
        loader: &Loader<D, C>,
        choices: Choices,
    ) -> Result<Candidate> {
        let steps = self.survey(loader, choices)?;
        Ok(Candidate { choices, steps, memory: self.memory(choices, &steps) })
    }
}

const OTHERWISE: &str =
    "Choose a smaller model, shorter samples, or more ranks with a sharded optimizer";

fn changes(from: Choices, to: Choices) -> String {
    let batches = |size| format!("micro-batches of {size}");
    let changes = [
        (to.micro_batch != from.micro_batch)
            .then(|| to.micro_batch.map_or("no limit on micro-batches".to_owned(), batches)),
        (to.shard_optimizer != from.shard_optimizer)
            .then(|| format!("shard_optimizer {}", if to.shard_optimizer { "on" } else { "off" })),
        (to.recompute != from.recompute).then(|| format!("recompute {}", to.recompute)),
        (to.precision != from.precision).then(|| format!("precision {}", to.precision)),
    ];
    Vec::from_iter(changes.into_iter().flatten()).join(" and ")
}
