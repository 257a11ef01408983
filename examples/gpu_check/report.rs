//! The results, for people and as JSON.

use std::fmt::{self, Display};
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use emberloom::burn::tensor::Device;
use emberloom::profile::KernelProfile;
use emberloom::{Error, Hardware, Precision, Recompute, Result};
use serde::{Serialize, Serializer};

use crate::checks::Checks;
use crate::flags::Flags;
use crate::speed::Speed;

/// The JSON has all of them.
const KERNELS_SHOWN: usize = 15;

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) device: String,
    pub(crate) precision: Precision,
    recompute: Recompute,
    ranks: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) peak_tflops: Option<f64>,
    /// False in the file of a run that broke off.
    pub(crate) finished: bool,
    #[serde(rename = "seconds", serialize_with = "seconds_since")]
    began: Instant,
    pub(crate) training: Vec<Speed>,
    #[serde(flatten)]
    pub(crate) checks: Checks,
}

impl Report {
    pub(crate) fn new(flags: &Flags, device: &Device, ranks: usize) -> Result<Self> {
        let (hardware, precision) = (Hardware::of(device), flags.precision.resolve(device)?);
        Ok(Self {
            peak_tflops: flags.peak_tflops.or_else(|| Some(hardware.peak_flops(precision)? / 1e12)),
            device: hardware.to_string(),
            precision,
            recompute: flags.recompute,
            ranks,
            finished: false,
            began: Instant::now(),
            training: Vec::new(),
            checks: Checks::default(),
        })
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self).map_err(Error::other)?;
        fs::write(path, json + "\n").map_err(|error| Error::io("write", path, error))
    }

    pub(crate) fn print(&self) -> Result<()> {
        let mut out = io::stdout().lock();
        self.training.iter().try_for_each(|speed| writeln!(out, "{speed}"))?;
        let Self { device, precision, checks, .. } = self;
        let (passed, all, seconds) =
            (checks.passed(), checks.count(), self.began.elapsed().as_secs());
        Ok(writeln!(
            out,
            "{device} in {precision}: {passed} of {all} checks passed in {seconds} s"
        )?)
    }
}

impl Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { workload, tokens_per_second, tflops, warmup_seconds, profile, .. } = self;
        write!(f, "{}: {tokens_per_second:.0} tokens/s, {tflops:.1} TFLOP/s", workload.name)?;
        if let Some(share) = self.share_of_peak {
            write!(f, " ({:.1}% of the peak)", 100.0 * share)?;
        }
        writeln!(f, ", {} MiB reserved", profile.reserved_bytes >> 20)?;

        let mut steps = Vec::from_iter(self.step_seconds.iter().map(|seconds| 1e3 * seconds));
        steps.sort_by(f64::total_cmp);
        let (median, longest) = (steps[steps.len() / 2], steps[steps.len() - 1]);
        writeln!(
            f,
            "  after {warmup_seconds:.1} s of warm-up, the median step took {median:.1} ms and the longest {longest:.1} ms"
        )?;

        let time = |kernel: &KernelProfile| 1e3 * kernel.seconds.unwrap_or(0.0);
        let total: f64 = profile.kernels.iter().map(time).sum();
        writeln!(
            f,
            "  one more step had {} launches, which took {total:.1} ms:",
            profile.launches()
        )?;
        profile.kernels.iter().take(KERNELS_SHOWN).try_for_each(|kernel| {
            let (KernelProfile { name, launches, .. }, time) = (kernel, time(kernel));
            writeln!(f, "  {time:10.3} ms {:5.1}% {launches:5} x {name:.80}", 100.0 * time / total)
        })
    }
}

fn seconds_since<S: Serializer>(instant: &Instant, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(instant.elapsed().as_secs_f64())
}
