//! Measures training: its speed over some steps, and then each kernel's time in one more.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use emberloom::burn::tensor::Device;
use emberloom::profile::{GpuProfile, GpuProfiler};
use emberloom::{Control, Error, Event, Learner, Result, RunSettings, StepReport, World};
use serde::Serialize;
use tempfile::TempDir;

use crate::exit::say;
use crate::workload::Workload;

#[derive(Serialize)]
pub(crate) struct Speed {
    pub(crate) workload: Workload,
    /// Real tokens, on all ranks.
    pub(crate) tokens_per_second: f64,
    /// Model FLOPs, on rank 0's GPU, as is all that follows.
    pub(crate) tflops: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) share_of_peak: Option<f64>,
    /// All before the measured steps. Much of it goes to compiling.
    pub(crate) warmup_seconds: f64,
    /// Of the measured steps.
    pub(crate) step_seconds: Vec<f64>,
    losses: Vec<f64>,
    pub(crate) profile: GpuProfile,
}

pub(crate) fn measure(
    workload: &Workload,
    settings: RunSettings,
    device: &Device,
    peak_tflops: Option<f64>,
) -> Result<Speed> {
    // Any step may bring a shape that compiles a kernel, so the same steps are taken twice.
    let began = Instant::now();
    say!("training {}, to compile its kernels", workload.name);
    train(workload, settings.clone(), device)?;
    say!("training it again, to measure it");
    let Run { marks: [warm, measured], steps, profile } = train(workload, settings, device)?;

    let seconds = (measured.time - warm.time).as_secs_f64();
    let tflops = (measured.flops - warm.flops) as f64 / seconds / 1e12;
    Ok(Speed {
        workload: workload.clone(),
        tokens_per_second: steps.iter().map(|step| step.tokens).sum::<u64>() as f64 / seconds,
        tflops,
        share_of_peak: peak_tflops.map(|peak| tflops / peak),
        warmup_seconds: (warm.time - began).as_secs_f64(),
        step_seconds: steps.iter().map(|step| step.seconds).collect(),
        losses: steps.iter().map(|step| step.loss).collect(),
        profile,
    })
}

struct Run {
    /// Before and after the measured `steps`.
    marks: [Mark; 2],
    steps: Vec<StepReport>,
    profile: GpuProfile,
}

struct Mark {
    time: Instant,
    flops: u64,
}

fn train(workload: &Workload, settings: RunSettings, device: &Device) -> Result<Run> {
    let (world, objective) = (World::join()?, workload.objective());
    let prepare = || -> Result<_> {
        Ok((workload.model(device)?, workload.loader(world.size())?, TempDir::new()?))
    };
    let (model, loader, folder) = world.agree(prepare())?;
    let mut meter = Meter::new(workload, device, Rc::clone(&objective.flops));
    let ended = Learner::new(model, objective, loader, settings)
        .callback(|event: &Event<'_>| -> Result<Control> {
            if let Event::Stepped { report, .. } = event {
                meter.after(report)?;
            }
            Ok(Control::Continue)
        })
        .run(folder.path());
    let Meter { marks, steps, profile, .. } = meter;
    match (marks.try_into(), profile) {
        (Ok(marks), Some(profile)) => Ok(Run { marks, steps, profile }),
        _ => Err(ended.expect_err("the meter ends a run that reaches its last step")),
    }
}

struct Meter<'a> {
    workload: &'a Workload,
    device: &'a Device,
    flops: Rc<Cell<u64>>,
    marks: Vec<Mark>,
    steps: Vec<StepReport>,
    profiler: Option<GpuProfiler>,
    profile: Option<GpuProfile>,
}

impl<'a> Meter<'a> {
    fn new(workload: &'a Workload, device: &'a Device, flops: Rc<Cell<u64>>) -> Self {
        let (marks, steps) = (Vec::new(), Vec::new());
        Self { workload, device, flops, marks, steps, profiler: None, profile: None }
    }

    fn after(&mut self, report: &StepReport) -> Result<()> {
        let StepReport { step, seconds, loss, skipped, .. } = *report;
        if let Some(reason) = skipped {
            return Err(Error::data(format!("step {step} was skipped: {reason}")));
        }
        if let Some(profiler) = self.profiler.take() {
            self.profile = Some(profiler.finish()?);
            // A run that ends in any other way writes a checkpoint, which takes gigabytes.
            return Err(Error::data("all is measured"));
        }
        if step > self.workload.warmup_steps {
            self.steps.push(report.clone());
        } else {
            say!("  step {step} took {seconds:.2} s, with a loss of {loss:.3}");
        }
        if step == self.workload.warmup_steps {
            self.mark()?;
        } else if self.steps.len() as u64 == self.workload.steps {
            self.mark()?;
            self.profiler = Some(GpuProfiler::start_timed(self.device)?);
        }
        Ok(())
    }

    fn mark(&mut self) -> Result<()> {
        // The step's update is still in the GPU's queue.
        self.device.sync().map_err(Error::other)?;
        self.marks.push(Mark { time: Instant::now(), flops: self.flops.get() });
        Ok(())
    }
}
