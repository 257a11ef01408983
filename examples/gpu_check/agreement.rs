//! Holds a whole model's first steps to the CPU's.

use emberloom::burn::tensor::Device;
use emberloom::{Control, Event, Learner, Precision, Result, World};
use tempfile::TempDir;

use crate::checks::{Checks, Series};
use crate::workload::Workload;

pub(crate) fn check(
    workload: &Workload,
    device: &Device,
    precision: Precision,
    checks: &mut Checks,
) {
    // f32 is TF32 on tensor cores, which is no finer than f16.
    let tolerance = if precision == Precision::Bf16 { 5e-2 } else { 1e-2 };
    let name = format!("losses and gradient norms of {} in {precision}", workload.name);
    checks.compare(&name, tolerance, || {
        Ok([train(workload, device, precision)?, train(workload, &Device::flex(), Precision::F32)?])
    });
}

fn train(workload: &Workload, device: &Device, precision: Precision) -> Result<Series> {
    let (model, settings) = (workload.model(device)?, workload.settings(precision).stop_after(3));
    let (mut losses, mut norms) = (Vec::new(), Vec::new());
    Learner::new(model, workload.objective(), workload.loader(1)?, settings)
        .world(World::single())
        .callback(|event: &Event<'_>| -> Result<Control> {
            if let Event::Stepped { report, .. } = event {
                losses.push(report.loss as f32);
                norms.push(report.grad_norm as f32);
            }
            Ok(Control::Continue)
        })
        .run(TempDir::new()?.path())?;
    Ok(vec![losses, norms])
}
