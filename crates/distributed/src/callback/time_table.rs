use std::fmt;

use crate::TimeBreakdown;

/// The mean of some steps' time breakdowns, for people.
#[derive(Debug)]
pub(super) struct TimeTable {
    sum: TimeBreakdown,
    steps: u64,
}

impl TimeTable {
    pub(super) fn new(step: &TimeBreakdown) -> Self {
        Self { sum: step.clone(), steps: 1 }
    }

    pub(super) fn add(&mut self, step: &TimeBreakdown) {
        self.sum.add(step);
        self.steps += 1;
    }
}

impl fmt::Display for TimeTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sum, steps } = self;
        let mut kernels = Vec::from_iter(sum.kernels());
        kernels.sort_by(|(_, a), (_, b)| b.seconds().total_cmp(&a.seconds()));
        let width = kernels.iter().map(|(name, _)| name.len()).fold("reduction".len(), usize::max);
        let ms = |seconds: f64| 1e3 * seconds / *steps as f64;
        let row = |name: &str, seconds| {
            format!("{name:width$} {:9.2} {:5.1}%", ms(seconds), 100.0 * seconds / sum.seconds())
        };

        write!(f, "a step takes {:.2} ms, as the mean of {steps}", ms(sum.seconds()))?;
        write!(f, "\n{:width$}        ms  share     outside kernels", "phase")?;
        for (phase, time) in sum.phases() {
            let outside = ms(time.outside_kernels_seconds());
            write!(f, "\n{} {outside:19.2}", row(&phase.to_string(), time.seconds()))?;
        }
        write!(f, "\n{:width$}        ms  share   forward  backward   calls", "kernel")?;
        for (name, time) in kernels {
            let [forward, backward] = [time.forward_seconds(), time.backward_seconds()].map(ms);
            let calls = time.calls() as f64 / *steps as f64;
            write!(f, "\n{} {forward:9.2} {backward:9.2} {calls:7.1}", row(name, time.seconds()))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use emberloom_compute::Tally;

    use super::*;
    use crate::Phase;

    #[test]
    fn it_shows_means_with_the_slowest_kernel_first() {
        let step = |data| {
            let (mut step, tally) =
                (TimeBreakdown::new(), |calls, seconds| Tally { calls, seconds });
            step.record(Phase::Data, data, [].into());
            let kernels = [("gelu", tally(2, 0.005)), ("layer_norm", tally(3, 0.02))];
            step.record(Phase::Forward, 0.03, kernels.into());
            step.record(Phase::Backward, 0.05, [("layer_norm", tally(0, 0.04))].into());
            step
        };
        let mut table = TimeTable::new(&step(0.01));
        table.add(&step(0.03));
        let expected = "\
a step takes 100.00 ms, as the mean of 2
phase             ms  share     outside kernels
data           20.00  20.0%               20.00
forward        30.00  30.0%                5.00
backward       50.00  50.0%               10.00
reduction       0.00   0.0%                0.00
optimizer       0.00   0.0%                0.00
rest            0.00   0.0%                0.00
kernel            ms  share   forward  backward   calls
layer_norm     60.00  60.0%     20.00     40.00     3.0
gelu            5.00   5.0%      5.00      0.00     2.0";
        assert_eq!(table.to_string(), expected);
    }
}
