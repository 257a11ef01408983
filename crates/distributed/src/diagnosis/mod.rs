//! Measures a run as it goes, and says once what holds it back.

mod advice;
#[cfg(test)]
mod tests;

use std::mem;

use emberloom_compute::{Footprint, Precision};
use serde::{Deserialize, Serialize};

pub(crate) use self::advice::Circumstances;
use crate::StepReport;

/// These pay for memory, for compiling and for the loader's start.
const STEPS_LEFT_OUT: u64 = 2;
/// The least steps and seconds that are judged together.
const WINDOW: (u64, f64) = (5, 5.0);
/// Of a run that has ended before that.
const SHORT_RUN: (u64, f64) = (3, 0.5);
/// The seconds after which a CPU's peak is measured for the second time.
const SECOND_MEASUREMENT: f64 = 0.5;

/// What holds a run back. See [`Event::Advice`](crate::Event::Advice).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bottleneck {
    /// A quarter of the time or more goes to waiting for data.
    Data,
    /// A fifth of the time or more goes to waiting for the slowest rank.
    Ranks,
    /// Even without those waits, the devices reach less than a tenth of their peak.
    Device,
}

/// The operations of training, for samples of one length.
#[derive(Clone, Copy)]
pub(crate) struct FlopCount {
    pub(crate) per_token: f64,
    /// For each unit of the loss's weight.
    pub(crate) per_target: f64,
}

impl FlopCount {
    pub(crate) fn of(model: &Footprint, length: usize) -> Self {
        Self {
            per_token: model.flops(length, 0.0) / length as f64,
            per_target: model.flops(0, 1.0),
        }
    }
}

/// One rank's part in a step.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct RankTime {
    /// The wait for its own loader.
    pub(crate) loading: f64,
    /// Its forward and backward passes.
    pub(crate) busy: f64,
    /// Its tokens, or its samples if there are no lengths.
    pub(crate) work: u64,
    /// The operations a second that its device could do.
    pub(crate) peak: Option<f64>,
}

/// Sums over some steps.
#[derive(Default)]
struct Window {
    steps: u64,
    seconds: f64,
    data_wait: f64,
    rank_wait: f64,
    /// The seconds that the steps would take at the peak.
    at_peak: Option<f64>,
    ranks: Vec<RankTime>,
}

impl Window {
    fn add(&mut self, report: &StepReport, ranks: &[RankTime]) {
        (self.steps, self.seconds) = (self.steps + 1, self.seconds + report.seconds);
        self.data_wait += report.data_wait_seconds;
        self.rank_wait += report.rank_wait_seconds.unwrap_or(0.0);
        let earlier = self.at_peak.unwrap_or(0.0);
        self.at_peak = report.share_of_peak.map(|share| earlier + share * report.seconds);
        self.ranks.resize(ranks.len(), RankTime::default());
        for (sum, rank) in self.ranks.iter_mut().zip(ranks) {
            (sum.loading, sum.busy) = (sum.loading + rank.loading, sum.busy + rank.busy);
            sum.work += rank.work;
        }
    }

    fn has(&self, (steps, seconds): (u64, f64)) -> bool {
        self.steps >= steps && self.seconds >= seconds
    }

    fn share_while_working(&self) -> Option<f64> {
        Some(self.at_peak? / (self.seconds - self.data_wait - self.rank_wait))
    }

    fn bottleneck(&self) -> Option<Bottleneck> {
        if self.data_wait >= self.seconds / 4.0 {
            Some(Bottleneck::Data)
        } else if self.rank_wait >= self.seconds / 5.0 {
            Some(Bottleneck::Ranks)
        } else {
            self.share_while_working().is_some_and(|it| it < 0.1).then_some(Bottleneck::Device)
        }
    }
}

pub(crate) struct Diagnosis {
    circumstances: Circumstances,
    flops: Option<FlopCount>,
    peak: Option<f64>,
    /// In seconds of the run. A GPU's peak is not measured.
    next_measurement: Option<f64>,
    steps: u64,
    window: Window,
    said: Vec<Bottleneck>,
}

impl Diagnosis {
    pub(crate) fn new(circumstances: Circumstances, flops: Option<FlopCount>) -> Self {
        let peak = circumstances.hardware.peak_flops(circumstances.precision);
        let next_measurement = (!circumstances.hardware.is_gpu()).then_some(SECOND_MEASUREMENT);
        let (window, said) = (Window::default(), Vec::new());
        Self { circumstances, flops, peak, next_measurement, steps: 0, window, said }
    }

    /// The operations a second that this rank's device could do, as known after so many `seconds`.
    ///
    /// A shared machine can give half of its speed for longer than a measurement takes. So a CPU is
    /// measured again each time that the run's age has doubled, and its best counts.
    pub(crate) fn own_peak(
        &mut self,
        seconds: f64,
        measure: impl FnOnce(Precision) -> Option<f64>,
    ) -> Option<f64> {
        if self.next_measurement.is_some_and(|due| seconds >= due) {
            self.next_measurement = Some(2.0 * seconds);
            let measured = measure(self.circumstances.precision);
            self.peak = self.peak.into_iter().chain(measured).reduce(f64::max);
        }
        self.peak
    }

    /// Completes the report of a step whose loss had `weight`.
    pub(crate) fn observe(&mut self, report: &mut StepReport, weight: f64, ranks: &[RankTime]) {
        let flops =
            self.flops.map(|it| it.per_token * report.tokens as f64 + it.per_target * weight);
        let peak: Option<f64> = ranks.iter().map(|rank| rank.peak).sum();
        report.share_of_peak = flops.zip(peak).map(|(flops, peak)| flops / peak / report.seconds);
        if ranks.len() > 1 {
            let slowest = greatest(ranks, |rank| rank.busy);
            let mean = ranks.iter().map(|rank| rank.busy).sum::<f64>() / ranks.len() as f64;
            report.slowest_rank = Some(slowest);
            report.rank_wait_seconds = Some(ranks[slowest].busy - mean);
        }
        self.steps += 1;
        if self.steps > STEPS_LEFT_OUT {
            self.window.add(report, ranks);
        }
    }

    /// What is to be said now, and has not been said before.
    pub(crate) fn advice(&mut self, is_last_step: bool) -> Option<(Bottleneck, String)> {
        let is_short_run = is_last_step
            && self.window.steps + STEPS_LEFT_OUT == self.steps
            && self.window.has(SHORT_RUN);
        let is_full = self.window.has(WINDOW);
        let window = (is_full || is_short_run).then(|| mem::take(&mut self.window))?;
        // Nobody needs more speed from a run of seconds, but it may be the trial of a dataset.
        let found = window.bottleneck().filter(|&it| is_full || it != Bottleneck::Device)?;
        (!self.said.contains(&found)).then(|| {
            self.said.push(found);
            (found, self.circumstances.advice(found, &window))
        })
    }
}

/// The rank with the greatest `key`.
fn greatest(ranks: &[RankTime], key: impl Fn(&RankTime) -> f64) -> usize {
    (0..ranks.len()).max_by(|&a, &b| key(&ranks[a]).total_cmp(&key(&ranks[b]))).unwrap_or(0)
}
