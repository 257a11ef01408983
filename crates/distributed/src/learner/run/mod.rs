//! The training loop.

mod best;
mod saving;
mod start;

use std::time::Instant;

use burn::module::Module;
use emberloom_compute::{Hardware, KernelTimer, Objective, describe_device};
use emberloom_core::{Collator, Dataset, Error, ErrorKind, Result, unwind};
use emberloom_data::{LoadedStep, Loader};
use serde::Serialize;

use self::saving::Failure;
use super::description::Description;
use super::horizon::Horizon;
use super::passes::StepGradients;
use super::records::Records;
use super::stopwatch::Stopwatch;
use super::totals::Means;
use super::trainee::Trainee;
use super::{Outcome, ValidationLoader};
use crate::callback::Callbacks;
use crate::checkpoint::{Checkpoints, Counters, Save};
use crate::diagnosis::{Diagnosis, RankTime};
use crate::{Control, Event, Phase, RunSettings, SkipReason, StepReport, ValidationReport, World};

pub(super) struct Run<'a, M, O, D: Dataset, C> {
    trainee: Trainee<'a, M, O>,
    loader: Loader<D, C>,
    validation: Option<ValidationLoader<D, C>>,
    settings: RunSettings,
    description: Description,
    horizon: Horizon,
    diagnosis: Diagnosis,
    callbacks: Callbacks<'a>,
    /// It comes before the records, so that its thread has ended when the folder is unlocked.
    in_flight: Option<Save>,
    checkpoints: Checkpoints,
    records: Option<Records>,
    world: World,
    counters: Counters,
    saved_step: u64,
    last_validation: Option<ValidationReport>,
}

/// A step's report, its loss's weight, and the seconds of this rank's passes.
struct Taken {
    report: StepReport,
    weight: f64,
    busy: f64,
}

impl<'a, M, O, D, C> Run<'a, M, O, D, C>
where
    M: Module,
    O: Objective<M, Batch: Send + 'static>,
    D: Dataset + 'static,
    C: Collator<D::Item, Batch = O::Batch> + 'static,
{
    pub(super) fn train(mut self) -> Result<Outcome<M>> {
        // A rank that could not start has left, so its error must not lead the others to save.
        self.world.agree_soon(Ok(()))?;
        let taken = unwind::catch(|| Ok(self.take_steps())).unwrap_or_else(|it| Err(it.into()));
        let finished = taken.map_err(|failure| self.save_despite(failure));
        self.records.iter_mut().for_each(Records::write_report);
        let finished = finished?;
        let model_step = if finished { self.take_best_weights()? } else { self.counters.step };

        let Counters { step, skipped, tokens, .. } = self.counters;
        self.callbacks.send(Event::Ended { step, skipped, finished })?;
        let (model, validation) = (self.trainee.model().valid(), self.last_validation);
        Ok(Outcome { model, model_step, step, skipped, tokens, finished, validation })
    }

    /// Trains and saves, and tells whether the run has come to its end.
    fn take_steps(&mut self) -> Result<bool, Failure> {
        self.check_best_is_kept()?;
        let (start, clock) = (self.counters, Instant::now());
        let (parameters, device) =
            (self.trainee.parameters.size(), &describe_device(&self.trainee.device));
        self.callbacks.send(Event::Started {
            step: start.step,
            steps: self.horizon.steps,
            parameters,
            device,
            rank: self.world.rank(),
            ranks: self.world.size(),
        })?;

        let mut steps = self.loader.steps(start.cursor..self.horizon.end)?;
        let mut finished = self.horizon.is_reached(&start) || self.stops_early()?;
        // The first step pays for memory and for compiling, so the pace is measured from its end.
        let (mut first_step, mut save_is_due) = (None, false);
        while !finished && !self.is_asked_to_stop()? {
            let began = Instant::now();
            let loaded = steps.next().unwrap_or_else(|| Err(sampler_ended(self.counters.cursor)));
            let loading = began.elapsed().as_secs_f64();
            // No rank begins a step that another cannot load, so the model is still fit to save.
            let loaded = self.world.agree_soon(loaded).map_err(Failure::fit_to_save)?;
            let Taken { mut report, weight, busy } = self.step(&loaded, began)?;
            let samples = loaded.micro_batches.iter().map(|it| it.context.positions().len() as u64);
            let work = if report.tokens > 0 { loaded.tokens } else { samples.sum() };
            let measure = |precision| Hardware::of(&self.trainee.device).peak_flops(precision);
            let peak = self.diagnosis.own_peak(clock.elapsed().as_secs_f64(), measure);
            let own = (clock.elapsed().as_secs_f64(), RankTime { loading, busy, work, peak });
            let (clocks, ranks): (Vec<_>, Vec<_>) = self.world.exchange(own)?.into_iter().unzip();
            // Rank 0's clock rules, so that a run in minutes has one schedule and one end.
            self.counters.seconds = start.seconds + clocks[0];
            self.diagnosis.observe(&mut report, weight, &ranks);
            finished = self.horizon.is_reached(&self.counters);
            self.report(&report, first_step.as_ref().unwrap_or(&start))?;
            if let Some((bottleneck, message)) = &self.diagnosis.advice(finished) {
                self.callbacks.announce(Event::Advice { bottleneck: *bottleneck, message })?;
            }
            if first_step.is_none() {
                // Only now is it known which kernels run.
                self.write_run_json()?;
                first_step = Some(self.counters);
            }
            self.poll_save()?;

            self.callbacks.agree(&self.world)?;
            let is_due = move |every| every > 0 && (finished || report.step.is_multiple_of(every));
            if self.callbacks.take(Control::Evaluate) || is_due(self.settings.eval_every) {
                self.validate()?;
                finished = finished || self.stops_early()?;
                self.callbacks.agree(&self.world)?;
            }
            // Skipped steps may mean ruined weights, so a periodic save waits for a good step.
            save_is_due |= is_due(self.settings.save_every);
            let is_asked = self.callbacks.take(Control::Save) || self.must_save_as_best();
            if is_asked || (save_is_due && report.skipped.is_none()) {
                self.begin_save()?;
                save_is_due = false;
            }
            self.records.iter_mut().for_each(Records::write_report_if_due);
        }
        drop(steps);
        self.save()?;
        if first_step.is_none() {
            self.record_keep_best()?;
        }
        Ok(finished)
    }

    fn is_asked_to_stop(&mut self) -> Result<bool> {
        self.callbacks.agree(&self.world)?;
        let is_last = self.settings.stop_after.is_some_and(|step| self.counters.step >= step);
        Ok(self.callbacks.take(Control::Stop) || is_last)
    }

    fn step(&mut self, loaded: &LoadedStep<O::Batch>, began: Instant) -> Result<Taken, Failure> {
        let timer = self.settings.time_breakdown.then(|| KernelTimer::new(&self.trainee.device));
        let mut stopwatch = Stopwatch::after_data(began, timer);
        let step = self.counters.step + 1;
        let in_step = |error: Error| error.context(format_args!("step {step}"));
        let lr =
            self.settings.schedule.learning_rate(step, self.horizon.expected_steps(&self.counters));

        let recompute = self.settings.recompute;
        let gradients = unwind::catch(|| self.trainee.gradients(loaded, recompute, &mut stopwatch));
        let gradients = match gradients.map_err(in_step) {
            // Running means may already have seen a part of the step.
            Err(error) if self.trainee.parameters.untrained.is_empty() => {
                return Err(Failure::fit_to_save(error));
            }
            other => other?,
        };
        let StepGradients { means: Means { loss, tokens, weight, .. }, busy_seconds: busy, .. } =
            gradients;
        let metrics = gradients.means.metrics.clone();
        let (grad_norm, skipped) = (gradients.norm, gradients.reason_to_skip());
        let counters = &mut self.counters;
        if skipped.is_some() {
            counters.skipped += 1;
            counters.skipped_in_a_row += 1;
        } else {
            let (max_norm, update) = (self.settings.max_grad_norm, step - counters.skipped);
            self.trainee
                .update(gradients, max_norm, lr, update, &mut stopwatch)
                .map_err(in_step)?;
            counters.skipped_in_a_row = 0;
        }
        (counters.step, counters.cursor) = (step, loaded.positions.end);
        counters.tokens += tokens;

        let samples = loaded.positions.end - loaded.positions.start;
        let times = stopwatch.stop().map_err(in_step)?;
        let report = StepReport {
            step,
            loss,
            grad_norm,
            lr,
            tokens,
            samples,
            seconds: times.seconds(),
            data_wait_seconds: times.phase(Phase::Data).seconds(),
            // They take the times of all ranks.
            share_of_peak: None,
            slowest_rank: None,
            rank_wait_seconds: None,
            time_breakdown: self.settings.time_breakdown.then_some(times),
            skipped,
            metrics,
        };
        Ok(Taken { report, weight, busy })
    }

    fn report(&mut self, report: &StepReport, paced_from: &Counters) -> Result<()> {
        self.log(report)?;
        let (progress, seconds_left) = self.horizon.progress(&self.counters, paced_from);
        self.callbacks.send(Event::Stepped { report, progress, seconds_left })?;

        let Some(reason) = report.skipped else { return Ok(()) };
        // A run that is too short to reach the limit must not pass for a success either.
        let streak = self.counters.skipped_in_a_row;
        let ends_badly = self.horizon.is_reached(&self.counters) && 2 * streak > report.step;
        if ends_badly || streak >= self.settings.max_skipped_in_a_row {
            return Err(diverged(&self.counters, reason));
        }
        self.callbacks.notify(&format!("step {} was skipped: {reason}", report.step))
    }

    fn validate(&mut self) -> Result<(), Failure> {
        let Some(loader) = &self.validation else { return Ok(()) };
        let validate = || self.trainee.validate(self.counters.step, loader.steps(0..u64::MAX)?);
        let report = match unwind::catch(validate).map_err(|error| error.context("validation")) {
            // A resumed run would go on without this validation, and might decide otherwise.
            Err(error) if self.settings.follower_of_validation().is_some() => {
                return Err(error.into());
            }
            other => other.map_err(Failure::fit_to_save)?,
        };
        self.log(&report)?;
        self.follow(report.loss);
        Ok(self.callbacks.send(Event::Validated { report: self.last_validation.insert(report) })?)
    }

    fn log(&mut self, report: &impl Serialize) -> Result<()> {
        self.records.as_mut().map_or(Ok(()), |records| records.metrics.append(report))
    }
}

fn sampler_ended(position: u64) -> Error {
    Error::data(format!(
        "the sampler ended at position {position}, but `Sampler::positions` does not say so"
    ))
}

fn diverged(counters: &Counters, reason: SkipReason) -> Error {
    let advice = match reason {
        SkipReason::NotFinite => {
            "look for bad values in the data, or lower the learning rate. If the last update ruined the weights, delete any checkpoint of that step"
        }
        SkipReason::NoTargets => "check the samples' lengths and masks",
    };
    let Counters { step, skipped_in_a_row: count, .. } = counters;
    let first = step - count + 1;
    let message = format!(
        "{count} steps in a row were skipped, from step {first} to {step}, because {reason}; {advice}"
    );
    Error::new(ErrorKind::Diverged, message)
}
