//! Launches, read-backs and compilations.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use emberloom::burn::Tensor;
use emberloom::burn::module::Module;
use emberloom::burn::tensor::{DType, Device};
use emberloom::kernels::Kernels;
use emberloom::prelude::*;
use emberloom::profile::GpuProfiler;
use emberloom::{Control, Event, Precision, Prediction, TokenBatch};
use tempfile::TempDir;

use super::alone;
use super::waits::Waits;
use crate::support::*;

const WARM_UP: u64 = 10;
const STEPS: u64 = 40;

/// An objective that notes how many micro-batches it gets.
struct Counting<'a, O>(O, &'a Cell<u64>);

impl<M, O: Objective<M>> Objective<M> for Counting<'_, O> {
    type Batch = O::Batch;

    fn loss(&self, model: &M, batch: &O::Batch, step: &StepContext) -> Result<LossSum> {
        self.1.set(self.1.get() + 1);
        self.0.loss(model, batch, step)
    }
}

/// Checks each step after the warm-up, and its launches against `fixed + each * micro-batches`.
fn check_steps<M: Module>(
    device: &Device,
    model: M,
    objective: impl Objective<M, Batch = TokenBatch>,
    [fixed, each]: [u64; 2],
) {
    let (waits, micro_batches) = (Waits::install(), Cell::new(0));
    let (mut profiler, mut counts) = (Some(GpuProfiler::start(device).unwrap()), Vec::new());
    let watch = |event: &Event<'_>| {
        if matches!(event, Event::Stepped { report, .. } if report.step >= WARM_UP) {
            let profile = profiler.take().unwrap().finish()?;
            counts.push((profile, waits.take(), micro_batches.take()));
            profiler = Some(GpuProfiler::start(device)?);
        }
        Ok(Control::Continue)
    };
    // Such steps take two micro-batches or three, of 256 rows or 384.
    let loader =
        Loader::new(measured(samples(3000, 0)), PackingCollator::new(), Budget::Tokens(760));
    let loader = loader.micro_batch(Budget::Tokens(378));
    let settings = steps(STEPS).precision(Precision::F32);
    let learner = Learner::new(model, Counting(objective, &micro_batches), loader, settings);
    learner.callback(watch).run(TempDir::new().unwrap()).unwrap();

    let ((warm_up, ..), later) = counts.split_first().unwrap();
    assert_eq!(BTreeSet::from_iter(later.iter().map(|it| it.2)), [2, 3].into());
    for (profile, waits, micro_batches) in later {
        let kernels = Vec::from_iter(profile.kernels.iter().map(|it| (&it.name, it.launches)));
        println!("{micro_batches} micro-batches, {} launches: {kernels:?}", profile.launches());
        assert_eq!((profile.read_backs, *waits), (1, 1));
        assert_eq!(profile.compiled_since(warm_up), 0);
        assert!(profile.launches() <= fixed + each * micro_batches);
    }
}

#[test]
#[ignore = "needs a Vulkan driver, such as lavapipe"]
fn a_step_of_gpt2_waits_once_and_compiles_nothing() {
    alone(|device| {
        let model = tiny_config().init(0, device).unwrap();
        check_steps(device, model, CausalLm::new(), [22, 113]);
    });
}

#[test]
#[ignore = "needs a Vulkan driver, such as lavapipe"]
fn a_step_of_diffusion_waits_once_and_compiles_nothing() {
    alone(|device| {
        let model =
            tiny_qwen_config().prediction(Prediction::MaskedShifted).init(0, device).unwrap();
        check_steps(device, model, MaskedDiffusion::new(MASK), [5, 94]);
    });
}

#[test]
#[ignore = "needs a Vulkan driver, such as lavapipe"]
fn all_sizes_of_micro_batch_share_a_few_products() {
    alone(|device| {
        let (kernels, device) = (Kernels::new(), &device.clone().autodiff());
        let profile = |sizes: RangeInclusive<usize>| {
            let profiler = GpuProfiler::start_dry(device).unwrap();
            for rows in sizes.step_by(128) {
                let input = Tensor::<2>::empty([rows, 896], (device, DType::F16)).require_grad();
                let weight = Tensor::<2>::empty([896, 1152], device).require_grad();
                let output = kernels.linear(input, weight, None, None).unwrap();
                let _gradients = output.backward();
                device.sync().unwrap();
            }
            profiler.finish().unwrap()
        };
        let (warm_up, all) = (profile(128..=512), profile(640..=65_536));
        // Burn picks a tile by the matrices' proportions, for each of the three products.
        assert!(all.compiled_since(&warm_up) <= 3 * 2);
    });
}

#[test]
#[ignore = "needs a Vulkan driver, such as lavapipe"]
fn one_profiler_at_a_time_can_time_launches() {
    alone(|device| {
        let profiler = GpuProfiler::start_timed(device).unwrap();
        assert_error(GpuProfiler::start(device), &["another `GpuProfiler` is alive"]);
        let _doubled = Tensor::<1>::from_data([1.0f32, 2.0], device).mul_scalar(2);
        let profile = profiler.finish().unwrap();
        assert_eq!((profile.launches(), profile.read_backs), (1, 0));
        assert!(profile.kernels[0].seconds.is_some());
        assert_eq!(GpuProfiler::start(device).unwrap().finish().unwrap().launches(), 0);
    });
}
