use std::io::{self, Write};
use std::time::{Duration, Instant};

use emberloom_core::Result;
use indicatif::{FormattedDuration, HumanCount, ProgressBar, ProgressStyle};

use super::time_table::TimeTable;
use super::{Callback, Control, Event};
use crate::StepReport;
use crate::plan::percent;

const TICKS: u64 = 1000;
const TIME_BETWEEN_LINES: Duration = Duration::from_secs(10);
/// How much of the speed's running average each step keeps.
const SMOOTHING: f64 = 0.9;

/// Shows a run on stderr: its plan, and then a bar on a terminal, or elsewhere a line every ten seconds.
///
/// With a [time breakdown](crate::RunSettings::time_breakdown), it ends with a table of the mean step.
#[derive(Debug, Default)]
pub struct Progress {
    /// Only while steps are taken on a terminal.
    bar: Option<ProgressBar>,
    steps: Option<u64>,
    last_line: Option<Instant>,
    /// The status of the latest step, if no line has shown it.
    unshown: Option<String>,
    /// Decaying sums of the steps' seconds, and of what is shown for each second.
    recent: [f64; 5],
    steps_seen: u64,
    times: Option<TimeTable>,
    /// On ranks other than 0.
    is_silent: bool,
}

impl Progress {
    /// A display that has shown nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    fn say(&self, line: &str) {
        // A closed stderr is no reason to end a run.
        let write = || drop(writeln!(io::stderr(), "{line}"));
        self.bar.as_ref().map_or_else(write, |bar| bar.suspend(write));
    }

    fn show_step(&mut self, report: &StepReport, progress: f64, seconds_left: f64) {
        let (count, unit) =
            if report.tokens > 0 { (report.tokens, "tokens") } else { (report.samples, "samples") };
        // The first step is slow, and is forgotten as soon as there is another.
        self.steps_seen += 1;
        let keeps_earlier = self.steps_seen > 2;
        match (&mut self.times, &report.time_breakdown) {
            (Some(times), Some(step)) if keeps_earlier => times.add(step),
            (times, step) => *times = step.as_ref().map(TimeTable::new),
        }
        let kept = if keeps_earlier { SMOOTHING } else { 0.0 };
        let step = [
            report.seconds,
            count as f64,
            report.share_of_peak.unwrap_or(0.0) * report.seconds,
            report.data_wait_seconds,
            report.rank_wait_seconds.unwrap_or(0.0),
        ];
        self.recent = std::array::from_fn(|at| self.recent[at] * kept + step[at]);
        let [_, speed, of_peak, data_wait, rank_wait] = self.recent.map(|it| it / self.recent[0]);
        let speed = HumanCount(speed as u64);
        let shares = [
            report.share_of_peak.map(|_| format!("  {} of the peak", percent(of_peak))),
            Some(format!("  {} data wait", percent(data_wait))),
            report
                .slowest_rank
                .map(|rank| format!("  {} wait for rank {rank}", percent(rank_wait))),
        ];
        let shares = String::from_iter(shares.into_iter().flatten());
        let left = FormattedDuration(Duration::from_secs(seconds_left.round() as u64));
        let of = self.steps.map_or_else(String::new, |steps| format!("/{steps}"));
        let status = format!(
            "step {}{of}  loss {:.4}  {speed} {unit}/s  {left} left{shares}",
            report.step, report.loss
        );

        if let Some(bar) = &self.bar {
            bar.set_position((progress * TICKS as f64) as u64);
            bar.set_message(status.clone());
        } else if self.last_line.is_none_or(|time| time.elapsed() >= TIME_BETWEEN_LINES) {
            (self.last_line, self.unshown) = (Some(Instant::now()), None);
            return self.say(&status);
        }
        self.unshown = Some(status);
    }

    fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

impl Callback for Progress {
    fn on_event(&mut self, event: &Event<'_>) -> Result<Control> {
        match *event {
            Event::Started { rank: 1.., .. } => self.is_silent = true,
            _ if self.is_silent => {}
            Event::Planned { plan } => self.say(&plan.to_string()),
            Event::Started { steps, parameters, device, ranks, .. } => {
                let others =
                    if ranks > 1 { format!(" and {} more ranks", ranks - 1) } else { "".into() };
                self.say(&format!(
                    "training {} parameters on {device}{others}",
                    HumanCount(parameters as u64)
                ));
                let style = ProgressStyle::with_template("{bar:20} {wide_msg}")
                    .expect("the template is valid");
                self.bar =
                    Some(ProgressBar::new(TICKS).with_style(style)).filter(|bar| !bar.is_hidden());
                self.steps = steps;
            }
            Event::Stepped { report, progress, seconds_left } => {
                self.show_step(report, progress, seconds_left)
            }
            Event::Validated { report } => {
                self.say(&format!("step {}  validation loss {:.4}", report.step, report.loss))
            }
            Event::Saved { path } => self.say(&format!("saved {}", path.display())),
            Event::Notice { message } => self.say(message),
            Event::Advice { message, .. } => self.say(&format!("advice: {message}")),
            Event::Ended { step, skipped, finished } => {
                self.clear();
                if let Some(status) = self.unshown.take() {
                    self.say(&status);
                }
                if let Some(times) = self.times.take() {
                    self.say(&times.to_string());
                }
                let skipped = if skipped > 0 {
                    format!(", of which {skipped} were skipped")
                } else {
                    String::new()
                };
                self.say(&match finished {
                    true => format!("finished after {step} steps{skipped}"),
                    false => format!("stopped after {step} steps{skipped}; run again to go on"),
                });
            }
        }
        Ok(Control::Continue)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
