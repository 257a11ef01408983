//! Puts a learner together from the shared flags, and runs it.

use std::path::Path;

use emberloom::packing::CostModel;
use emberloom::prelude::*;
use emberloom::profile::peak_memory;
use emberloom::{Optimizer, Outcome, PaddingCollator, Settings, TokenBatch};

use super::{Defaults, Layout, Length, MicroBatch, OptimizerKind, Training};
use crate::exit::say;

/// The parts of a run that are an example's own.
pub(crate) struct Job<M, O, D, V> {
    pub(crate) model: M,
    pub(crate) objective: O,
    pub(crate) samples: D,
    pub(crate) validation: Option<V>,
    pub(crate) defaults: Defaults,
    /// The tokens in the first step, and the steps over which that grows to the full size.
    pub(crate) batch_warm_up: Option<(usize, u64)>,
    /// See [`Learner::notes`].
    pub(crate) notes: Settings,
    /// See [`Learner::fixed`].
    pub(crate) fixed: Option<Settings>,
}

type TokenCollator = Box<dyn Collator<TokenSample, Batch = TokenBatch>>;

impl Training {
    /// Starts the run in `out`, or resumes it. A dry run has no outcome.
    pub(crate) fn run<M, O, D, V>(
        &self,
        job: Job<M, O, D, V>,
        out: &Path,
    ) -> Result<Option<Outcome<M>>>
    where
        M: LanguageModel,
        O: Objective<M, Batch = TokenBatch>,
        D: Dataset<Item = TokenSample> + 'static,
        V: Dataset<Item = TokenSample> + 'static,
    {
        let mut loader = self.loader(job.samples, &job.model, &job.defaults);
        if let Some((tokens, steps)) = job.batch_warm_up {
            loader = loader.warmup(tokens, steps);
        }
        let learner = Learner::new(job.model, job.objective, loader, self.settings(&job.defaults))
            .optimizer(self.optimizer(&job.defaults))
            .notes(job.notes)
            .callback(Progress::new())
            .callback(self.tensorboard.then(|| TensorBoard::new(out)))
            .callback(StopOnSignal::install()?);
        let learner = job.validation.into_iter().fold(learner, Learner::validation);
        if self.dry_run {
            return learner.dry_run(self.hardware.clone()).map(|_| None);
        }
        let outcome = job.fixed.into_iter().fold(learner, Learner::fixed).run(out)?;
        peak_memory().inspect(|bytes| say!("peak memory {} MiB", bytes >> 20));
        Ok(Some(outcome))
    }

    fn settings(&self, defaults: &Defaults) -> RunSettings {
        let Length { steps, epochs, minutes } = self.length;
        let length = steps
            .map(RunLength::Steps)
            .or(epochs.map(RunLength::Epochs))
            .or(minutes.map(RunLength::Minutes));
        let schedule = self.lr.into_iter().fold(defaults.schedule.clone(), Schedule::peak);
        let schedule = self.decay.into_iter().fold(schedule, Schedule::decay);
        let schedule = self.lr_floor.into_iter().fold(schedule, Schedule::floor);
        RunSettings::new(length.unwrap_or(defaults.length))
            .schedule(self.warmup_steps.into_iter().fold(schedule, Schedule::warmup_steps))
            .precision(self.precision)
            .recompute(self.recompute)
            .shard_optimizer(self.shard_optimizer)
            .auto_micro_batch(self.micro_batch_tokens == Some(MicroBatch::Auto))
            .memory_limit(self.memory_gb.map(|gibibytes| (gibibytes * f64::from(1 << 30)) as u64))
            .eval_every(self.eval_every)
            .save_every(self.save_every)
            .keep_best(self.keep_best)
            .patience(self.patience)
            .stop_after(self.stop_after)
            .time_breakdown(self.time_breakdown)
    }

    fn optimizer(&self, defaults: &Defaults) -> Box<dyn Optimizer> {
        let (mut adamw, mut muon) = (defaults.adamw.clone(), defaults.muon.clone());
        if let Some(decay) = self.weight_decay {
            (adamw, muon) = (adamw.weight_decay(decay), muon.weight_decay(decay));
        }
        match self.optimizer.unwrap_or(defaults.optimizer) {
            OptimizerKind::Adamw => Box::new(adamw),
            OptimizerKind::Muon => Box::new(muon.adamw(adamw)),
        }
    }

    fn loader<D: Dataset<Item = TokenSample>>(
        &self,
        dataset: D,
        model: &impl LanguageModel,
        defaults: &Defaults,
    ) -> Loader<D, TokenCollator> {
        let collator: TokenCollator = match self.layout {
            Layout::Packed => Box::new(PackingCollator::new()),
            // Masks come from lengths, so any id will do.
            Layout::Padded => Box::new(PaddingCollator::new(0)),
        };
        let tokens_per_step = self.tokens_per_step.unwrap_or(defaults.tokens_per_step);
        let micro_batch = match self.micro_batch_tokens {
            None => defaults.micro_batch_tokens,
            Some(MicroBatch::Tokens(tokens)) => Some(tokens),
            Some(MicroBatch::Auto) => None,
        };
        let [_, width] = model.output_weight().dims();
        Loader::new(dataset, collator, Budget::Tokens(tokens_per_step))
            .micro_batch(micro_batch.map(Budget::Tokens))
            .scheduler(self.scheduler.build(CostModel::transformer(width)))
            .context_parallel(self.context_parallel)
            .seed(self.seed)
            .workers(self.workers)
            .prefetch(self.prefetch)
    }
}
