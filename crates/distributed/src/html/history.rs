//! Reads `metrics.jsonl` into series of a bounded size.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use serde_json::Value;

const MOST_POINTS: usize = 600;

/// Values by step. Once there are too many, each point is the mean of several.
#[derive(Default)]
pub(super) struct Series {
    /// The sums of the steps, of the values, and of ones.
    bins: Vec<[f64; 3]>,
    /// A full bin has 2 to this power.
    halvings: i32,
}

impl Series {
    fn push(&mut self, step: f64, value: Option<f64>) {
        let Some(value) = value.filter(|value| value.is_finite()) else { return };
        let add = |a: [f64; 3], b: [f64; 3]| std::array::from_fn(|at| a[at] + b[at]);
        match self.bins.last_mut() {
            Some(bin) if bin[2] < 2_f64.powi(self.halvings) => *bin = add(*bin, [step, value, 1.0]),
            _ => self.bins.push([step, value, 1.0]),
        }
        if self.bins.len() > MOST_POINTS {
            self.bins =
                self.bins.chunks(2).map(|pair| pair.iter().copied().fold([0.0; 3], add)).collect();
            self.halvings += 1;
        }
    }

    pub(super) fn points(&self) -> Vec<[f64; 2]> {
        self.bins.iter().map(|[steps, values, count]| [steps / count, values / count]).collect()
    }
}

#[derive(Default)]
pub(super) struct History {
    pub(super) loss: Series,
    pub(super) valid_loss: Series,
    pub(super) learning_rate: Series,
    pub(super) gradient_norm: Series,
    pub(super) tokens_per_second: Series,
    pub(super) last_step: f64,
    pub(super) last_valid_loss: Option<f64>,
    pub(super) tokens: f64,
    pub(super) seconds: f64,
    pub(super) data_wait_seconds: f64,
    /// Seconds, over the steps that have a time breakdown.
    pub(super) phases: BTreeMap<String, f64>,
    pub(super) kernels: BTreeMap<String, f64>,
    pub(super) unreadable_lines: usize,
}

impl History {
    pub(super) fn read(log: impl BufRead) -> io::Result<Self> {
        let mut history = Self::default();
        for line in log.split(b'\n') {
            let line = serde_json::from_slice(&line?).unwrap_or(Value::Null);
            match line["step"].as_f64() {
                Some(step) => history.add(step, &line),
                None => history.unreadable_lines += 1,
            }
        }
        Ok(history)
    }

    fn add(&mut self, step: f64, line: &Value) {
        if let Some(loss) = line.get("valid_loss") {
            self.last_valid_loss = loss.as_f64();
            return self.valid_loss.push(step, loss.as_f64());
        }
        let amount = |value: &Value| value.as_f64().unwrap_or(0.0);
        let (tokens, seconds) = (amount(&line["tokens"]), amount(&line["seconds"]));
        self.loss.push(step, line["loss"].as_f64());
        self.learning_rate.push(step, line["lr"].as_f64());
        self.gradient_norm.push(step, line["grad_norm"].as_f64());
        self.tokens_per_second.push(step, (tokens > 0.0).then(|| tokens / seconds));
        (self.last_step, self.tokens, self.seconds) =
            (step, self.tokens + tokens, self.seconds + seconds);
        self.data_wait_seconds += amount(&line["data_wait_seconds"]);

        let parts = |kind| line["time_breakdown"][kind].as_object().into_iter().flatten();
        for (name, time) in parts("phases") {
            *self.phases.entry(name.clone()).or_default() += amount(&time["seconds"]);
        }
        for (name, time) in parts("kernels") {
            let seconds = amount(&time["forward_seconds"]) + amount(&time["backward_seconds"]);
            *self.kernels.entry(name.clone()).or_default() += seconds;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_stays_small_and_on_its_line() {
        let mut series = Series::default();
        for step in (1..=100_001).map(f64::from) {
            series.push(step, Some(2.0 * step));
            series.push(step, Some(f64::NAN));
        }
        let points = series.points();
        assert!((MOST_POINTS / 2..=MOST_POINTS).contains(&points.len()));
        assert!(points.iter().all(|[step, value]| *value == 2.0 * step));
        assert!(points[0][0] < 200.0 && points[points.len() - 1][0] > 99_800.0);
    }
}
