//! Checks a GPU against the CPU, and measures how fast it trains.

mod agreement;
mod checks;
mod communicator;
#[path = "../common/exit.rs"]
mod exit;
mod flags;
mod kernels;
mod optimizer;
mod report;
mod speed;
mod workload;

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use emberloom::burn::tensor::Device;
use emberloom::{Error, ErrorKind, Precision, Result, World};

use crate::exit::say;
use crate::flags::{Flags, Part};
use crate::kernels::Checker;
use crate::report::Report;
use crate::workload::{Size, Workload};

fn main() -> ExitCode {
    let flags = Flags::parse();
    let mut begun = None;
    let code = exit::run(World::join(), || {
        begun = Some(Checkup::begin(&flags)?);
        Ok(())
    });
    // The communicator suite ends the world, so it follows the agreement with which `run` ends.
    let Some(checkup) = begun.filter(|_| code == ExitCode::SUCCESS) else { return code };
    match checkup.end() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

struct Checkup<'a> {
    flags: &'a Flags,
    world: World,
    device: Device,
    report: Report,
}

impl<'a> Checkup<'a> {
    fn begin(flags: &'a Flags) -> Result<Self> {
        let deadline = flags.time_limit().and_then(|limit| Instant::now().checked_add(limit));
        let (world, device) = (World::join()?, open_gpu(flags)?);
        let report = Report::new(flags, &device, world.size())?;
        say!("checking {} in {}", report.device, report.precision);
        let mut checkup = Self { flags, world, device, report };
        checkup.save()?;
        // Training comes first, so that slow compiling can cut short only the kernels' checks.
        if flags.includes(Part::Training) {
            checkup.train()?;
        }
        if flags.includes(Part::Kernels) {
            checkup.check_kernels(deadline)?;
        }
        checkup.report.checks.gather(&checkup.world)?;
        Ok(checkup)
    }

    fn train(&mut self) -> Result<()> {
        let (precision, peak) = (self.report.precision, self.report.peak_tflops);
        for workload in Workload::all(Size::Tiny) {
            agreement::check(&workload, &self.device, precision, &mut self.report.checks);
        }
        for workload in self.flags.workloads() {
            // Compiling takes each rank its own time.
            self.world.agree(Ok(()))?;
            let settings = workload.settings(precision).recompute(self.flags.recompute);
            let measure = || speed::measure(&workload, settings, &self.device, peak);
            let speed = self.report.checks.run(&format!("training {}", workload.name), measure);
            self.report.training.extend(speed);
            self.save()?;
        }
        Ok(())
    }

    fn check_kernels(&mut self, deadline: Option<Instant>) -> Result<()> {
        let mut precisions = vec![self.report.precision, Precision::F32];
        precisions.dedup();
        let (filter, earlier) = (self.flags.filter.as_str(), self.report.checks.count());
        for precision in precisions {
            let (device, checks) = (&self.device, &mut self.report.checks);
            Checker { device, precision, filter, deadline, checks }.run();
            self.save()?;
        }
        if self.report.checks.count() == earlier {
            let error = Error::setting("--filter", filter, "no check has that in its name");
            self.report.checks.run::<()>("the kernels", || Err(error));
        }
        Ok(())
    }

    fn end(mut self) -> Result<()> {
        if self.flags.includes(Part::Communicator) {
            self.report.checks.run("the communicator suite", || {
                communicator::suite(&self.world, &self.device);
                Ok(())
            });
        }
        self.report.finished = true;
        if self.world.is_first() {
            self.save()?;
            self.report.print()?;
        }
        self.report.checks.verdict()
    }

    /// It is called after each part, since a faulty driver may take the process down with it.
    fn save(&self) -> Result<()> {
        let path = self.flags.json.as_ref().filter(|_| self.world.is_first());
        path.map_or(Ok(()), |path| self.report.write(path))
    }
}

fn open_gpu(flags: &Flags) -> Result<Device> {
    let device = flags.device.open()?;
    if device != Device::flex() {
        return Ok(device);
    }
    let advice = if cfg!(any(feature = "cuda", feature = "vulkan")) {
        "choose `--device cuda` or `--device vulkan`"
    } else {
        "build it with `--features cuda` or `--features vulkan`"
    };
    let message = format!("gpu_check needs a GPU, but the device is the CPU; {advice}");
    Err(Error::new(ErrorKind::Device, message))
}
