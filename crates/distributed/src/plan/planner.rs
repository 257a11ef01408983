use emberloom_compute::{ActivationLimit, Footprint, Hardware, Precision, Recompute};
use emberloom_core::{Collator, Dataset, Result, held_memory, mapped_memory, memory_owner};
use emberloom_data::{Budget, LengthSummary, Loader, LoaderDescription, StepSurvey};

use super::RunPlan;
use crate::diagnosis::FlopCount;
use crate::{RunLength, RunSettings, World};

const CODE_BYTES: u64 = 14 << 20;
/// Its stack, and the products' scratch space.
const BYTES_PER_THREAD: u64 = 3 << 19;

/// Knows what a run takes under any [`Choices`]. It decides the same on every rank.
pub(crate) struct Planner {
    pub(super) model: ModelSize,
    /// Only with `lengths`.
    pub(super) footprint: Option<Footprint>,
    pub(super) lengths: Option<LengthSummary>,
    pub(crate) hardware: Hardware,
    pub(super) ranks: usize,
    /// Those of a rank on the CPU.
    pub(super) threads: usize,
    pub(super) settings: RunSettings,
    /// The sampler position that no step reaches.
    pub(super) end: u64,
    /// The bytes that a rank may take, and those that the program holds and maps before it trains.
    pub(super) limit: Option<u64>,
    pub(super) held: u64,
    pub(super) mapped: u64,
    pub(crate) activation_limit: ActivationLimit,
}

/// Numbers of values, but for `tensors`.
#[derive(Clone, Copy)]
pub(crate) struct ModelSize {
    pub(crate) values: usize,
    pub(crate) trained: usize,
    /// The optimizer's, for all of the model.
    pub(crate) state: usize,
    pub(crate) tensors: usize,
}

/// The settings that trade memory for speed, and leave the steps as they are.
#[derive(Clone, Copy)]
pub(super) struct Choices {
    pub(super) micro_batch: Option<Budget>,
    pub(super) recompute: Recompute,
    pub(super) precision: Precision,
    pub(super) shard_optimizer: bool,
}

impl Planner {
    /// For as many ranks as `hardware` has devices. The precision in `settings` must be resolved.
    pub(crate) fn new(
        model: ModelSize,
        footprint: Option<Footprint>,
        lengths: Option<LengthSummary>,
        hardware: Hardware,
        settings: RunSettings,
        end: u64,
    ) -> Self {
        let limit = settings.memory_limit.or(hardware.memory());
        let planner = Self {
            model,
            footprint: footprint.filter(|_| lengths.is_some()),
            lengths,
            ranks: hardware.count(),
            threads: 1,
            settings,
            end,
            limit,
            held: 0,
            mapped: 0,
            activation_limit: ActivationLimit::default(),
            hardware,
        };
        Self { activation_limit: planner.room_for_activations(limit, planner.ranks), ..planner }
    }

    /// For the ranks of `world`, each on a device of its own or on a share of a CPU's machine.
    ///
    /// The one with the least memory counts for all, as they must divide steps and recompute alike.
    pub(crate) fn among(self, world: &World) -> Result<Self> {
        let owner = (!self.hardware.is_gpu()).then(memory_owner);
        let owners = world.exchange(owner.clone())?;
        let sharing = owners.iter().filter(|other| owner.is_some() && **other == owner).count();
        let share = self.hardware.memory().map(|memory| memory / sharing.max(1) as u64);
        let limit = self.settings.memory_limit.or(share);
        let threads = rayon::current_num_threads();
        let held = held_memory().unwrap_or(0) + CODE_BYTES + threads as u64 * BYTES_PER_THREAD;
        let own = (limit, held, self.room_for_activations(limit, world.size()), threads);
        let all = world.exchange(own)?;
        Ok(Self {
            ranks: world.size(),
            threads: all.iter().map(|rank| rank.3).fold(threads, Ord::max),
            limit: all.iter().filter_map(|rank| rank.0).min(),
            held: all.iter().map(|rank| rank.1).fold(held, Ord::max),
            mapped: mapped_memory().unwrap_or(0),
            activation_limit: all.iter().map(|rank| rank.2).fold(own.2, Ord::min),
            ..self
        })
    }

    /// The plan of `loader`, whose run has so many `steps`.
    pub(crate) fn plan<D: Dataset, C: Collator<D::Item>>(
        &self,
        loader: &Loader<D, C>,
        data: &LoaderDescription,
        steps: Option<u64>,
    ) -> Result<RunPlan> {
        let choices = self.choices(data.micro_batch);
        let survey = self.survey(loader, choices)?;
        let with_lengths = |value: f64| self.lengths.map(|_| value);
        let samples_in = |steps: u64| {
            if let RunLength::Epochs(_) = self.settings.length {
                return Ok(self.end as f64);
            }
            let (small_steps, samples) = loader.warm_up_within(self.end, steps)?;
            Ok((samples as f64 + (steps - small_steps) as f64 * survey.samples)
                .min(self.end as f64))
        };
        let samples: Result<Option<f64>> = steps.map(samples_in).transpose();
        let hardware = match self.ranks {
            ranks if ranks == self.hardware.count() => self.hardware.to_string(),
            ranks => format!("{ranks} x {}", self.hardware),
        };
        Ok(RunPlan {
            parameters: self.model.values,
            trained_parameters: self.model.trained,
            samples: data.len,
            tokens: self.lengths.map(|lengths| lengths.tokens),
            samples_per_step: survey.samples,
            tokens_per_step: with_lengths(survey.tokens),
            micro_batch: choices.micro_batch,
            accumulation: survey.micro_batches,
            fill: with_lengths(survey.tokens / (self.ranks as f64 * survey.busiest_rows).max(1.0)),
            steps,
            passes: samples?.map(|samples| samples / data.len as f64),
            hardware,
            ranks: self.ranks,
            precision: choices.precision,
            recomputes: self.recomputes(choices, &survey),
            memory: self.memory(choices, &survey),
            estimated_step_seconds: self.step_seconds(choices, &survey),
            step: data.step,
            minutes: match self.settings.length {
                RunLength::Minutes(minutes) => Some(minutes),
                _ => None,
            },
            assumed_share: self.assumed_share(),
        })
    }

    pub(crate) fn flop_count(&self) -> Option<FlopCount> {
        Some(FlopCount::of(self.footprint.as_ref()?, self.lengths?.typical.max(1)))
    }

    pub(super) fn choices(&self, micro_batch: Option<Budget>) -> Choices {
        let RunSettings { recompute, precision, shard_optimizer, .. } = self.settings;
        Choices { micro_batch, recompute, precision, shard_optimizer }
    }

    pub(super) fn survey<D: Dataset, C: Collator<D::Item>>(
        &self,
        loader: &Loader<D, C>,
        choices: Choices,
    ) -> Result<StepSurvey> {
        let loader = loader.clone().micro_batch(choices.micro_batch);
        StepSurvey::of(&loader, self.end, self.most_steps(), self.lengths.as_ref())
    }

    pub(super) fn most_steps(&self) -> u64 {
        match self.settings.length {
            RunLength::Steps(steps) => steps,
            _ => u64::MAX,
        }
    }
}
