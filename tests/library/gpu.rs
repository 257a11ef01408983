//! Each GPU backend that is compiled in takes the CPU's steps, and generates what it does.

use std::fs;
use std::path::Path;

use emberloom::burn::Tensor;
use emberloom::burn::tensor::{DType, Device};
use emberloom::kernels::Kernels;
use emberloom::prelude::*;
use emberloom::{HfModel, Precision, Prediction, Recompute, TokenBatch, Weighting};
use serde_json::Value;
use tempfile::TempDir;

use crate::example::{Workspace, example, finish};
use crate::ranks::assert_same_steps;
use crate::support::*;
use crate::threads::on_ranks;

/// Each test, for a backend, its lower precision, and how near to the CPU it comes in f32 and in that.
macro_rules! tests_of {
    ($backend:ident, $choice:expr, $lower:expr, $tolerances:expr, $needs:literal) => {
        tests_of!(
            $backend, Gpu { choice: $choice, lower: $lower, tolerances: $tolerances }, $needs;
            the_examples_take_the_cpus_steps_on_our_kernels,
            both_models_train_in_mixed_precision,
            a_checkpoint_moves_between_devices_and_resumes_exactly,
            ranks_share_samples_and_the_optimizer,
            losses_and_logits_are_in_f32,
            it_generates_what_the_cpu_does
        );
    };
    ($backend:ident, $gpu:expr, $needs:literal; $($test:ident),*) => {
        mod $backend {
            use super::*;
            $(
                #[test]
                #[ignore = $needs]
                fn $test() {
                    $gpu.$test();
                }
            )*
        }
    };
}

// Burn multiplies f32 in TF32 there.
#[cfg(feature = "cuda")]
tests_of!(cuda, DeviceChoice::Cuda, Precision::Bf16, [1e-2, 5e-2], "needs an NVIDIA GPU");
#[cfg(feature = "vulkan")]
tests_of!(
    vulkan,
    DeviceChoice::Vulkan,
    Precision::F16,
    [1e-4, 1e-2],
    "needs a Vulkan driver, such as lavapipe"
);

struct Gpu {
    choice: DeviceChoice,
    lower: Precision,
    tolerances: [f64; 2],
}

/// Both models have one head of 32, which tensor cores take. Lavapipe is slow to compile wider products.
fn gpt(device: &Device) -> (impl LanguageModel + use<>, CausalLm) {
    (tiny_config().width(32).heads(1).init(0, device).unwrap(), CausalLm::new())
}

fn qwen(device: &Device) -> (impl LanguageModel + use<>, MaskedDiffusion) {
    let config = tiny_qwen_config().width(32).heads(1).key_value_heads(1);
    let model = config.prediction(Prediction::MaskedShifted).init(0, device).unwrap();
    (model, MaskedDiffusion::new(MASK).weighting(Weighting::OpenDllm))
}

fn learner<'a, M: LanguageModel, O: Objective<M, Batch = TokenBatch>>(
    (model, objective): (M, O),
    settings: RunSettings,
    group: usize,
) -> Learner<'a, M, O, Samples, PackingCollator> {
    let loader = Loader::new(measured(samples(50, 0)), PackingCollator::new(), Budget::Tokens(120));
    let loader = loader.micro_batch(Budget::Tokens(70)).context_parallel(group);
    Learner::new(model, objective, loader, settings).validation(measured(samples(5, 1)))
}

/// A rate at which rounding is not blown up from step to step.
fn settings(precision: Precision) -> RunSettings {
    steps(5).schedule(Schedule::new(1e-3)).precision(precision)
}

fn on_the_cpu<M: LanguageModel, O: Objective<M, Batch = TokenBatch>>(
    make: impl Fn(&Device) -> (M, O),
) -> TempDir {
    let run = TempDir::new().unwrap();
    learner(make(&Device::flex()), settings(Precision::F32), 1).run(&run).unwrap();
    run
}

#[track_caller]
fn assert_ran_our_kernels(run: &Path, precision: Precision) {
    let json: Value = serde_json::from_slice(&fs::read(run.join("run.json")).unwrap()).unwrap();
    let kernels = json["kernels"].as_object().unwrap();
    assert!(["attention", "linear", "adamw"].iter().all(|&name| kernels.contains_key(name)));
    assert!(kernels.values().all(|code| code == "gpu"), "{kernels:?}");
    assert_eq!(json["precision"], precision.to_string());
}

impl Gpu {
    fn open(&self) -> Device {
        self.choice.open().unwrap()
    }

    fn the_examples_take_the_cpus_steps_on_our_kernels(&self) {
        let flags = "--data molecules.smi --layers 2 --width 32 --heads 2 --tokens-per-step 256 --steps 5 --samples 0 --precision f32 --optimizer adamw";
        for (name, more) in [("smiles_gpt", ""), ("code_dllm", "--vocab-size 300 --max-length 64")]
        {
            let (workspace, gpu) = (Workspace::new(), self.choice.to_string());
            for device in [&*gpu, "cpu"] {
                let flags = format!("{flags} {more} --device {device} --out {device}");
                finish(workspace.program(example(name)).args(flags.split_whitespace()), 0);
            }
            assert_same_steps(&workspace.path(&gpu), &workspace.path("cpu"), self.tolerances[0]);
            assert_ran_our_kernels(&workspace.path(&gpu), Precision::F32);
        }
    }

    fn both_models_train_in_mixed_precision(&self) {
        let (runs, settings) = ([(); 2].map(|()| TempDir::new().unwrap()), settings(self.lower));
        learner(gpt(&self.open()), settings.clone(), 1).run(&runs[0]).unwrap();
        learner(qwen(&self.open()), settings.recompute(Recompute::Always), 1)
            .run(&runs[1])
            .unwrap();
        for (run, expected) in runs.iter().zip([on_the_cpu(gpt), on_the_cpu(qwen)]) {
            assert_same_steps(run.path(), expected.path(), self.tolerances[1]);
            assert_ran_our_kernels(run.path(), self.lower);
            assert_ne!(series(run.path(), "loss"), series(expected.path(), "loss"));
            for name in ["model.safetensors", "optimizer.safetensors"] {
                let file = fs::read(checkpoints(run.path())[0].join(name)).unwrap();
                assert!(!String::from_utf8_lossy(&file).contains("F16\""), "{name} is not in f32");
            }
        }
    }

    fn a_checkpoint_moves_between_devices_and_resumes_exactly(&self) {
        let in_stages = |stages: &[(&Device, u64)]| {
            let run = TempDir::new().unwrap();
            for &(device, stop) in stages {
                learner(gpt(device), settings(Precision::F32).stop_after(stop), 1)
                    .run(&run)
                    .unwrap();
            }
            run
        };
        let (gpu, cpu) = (&self.open(), &Device::flex());
        let moved = in_stages(&[(gpu, 2), (cpu, 3), (gpu, 5)]);
        assert_same_steps(moved.path(), on_the_cpu(gpt).path(), self.tolerances[0]);
        assert_same_run(in_stages(&[(gpu, 2), (gpu, 5)]).path(), in_stages(&[(gpu, 5)]).path());
    }

    fn ranks_share_samples_and_the_optimizer(&self) {
        let run = TempDir::new().unwrap();
        on_ranks(2, |world| {
            let settings = settings(self.lower).shard_optimizer(true);
            learner(qwen(&self.open()), settings, 2).world(world).run(&run).map(drop).unwrap();
        });
        assert_same_steps(run.path(), on_the_cpu(qwen).path(), self.tolerances[1]);
        assert_ran_our_kernels(run.path(), self.lower);
    }

    fn losses_and_logits_are_in_f32(&self) {
        let device = &self.open();
        let kernels = Kernels::new().with_precision(self.lower, device).unwrap();
        let ones = kernels.lowered(Tensor::ones([1, 2049], device));
        let loss = LossSum::new(ones.clone(), 1.0).with_metric("count", ones);
        let sums = [loss.sum(), loss.metrics().next().unwrap().1];
        assert_eq!(sums.map(|sum| sum.into_scalar::<f32>()), [2049.0; 2]);
        let logits = gpt(device).0.logits(&kernels, &TokenBatch::packed(&samples(1, 0)).unwrap());
        assert_eq!(logits.unwrap().dtype(), DType::F32);
    }

    fn it_generates_what_the_cpu_does(&self) {
        let folder = TempDir::new().unwrap();
        let on = |device: &Device| {
            let generated = Generation::new()
                .max_new_tokens(4)
                .generate(&gpt(device).0, &[&[1, 2, 3][..], &[4]]);
            let model = tiny_qwen_config().prediction(Prediction::Masked).init(0, device).unwrap();
            model.export(folder.path()).unwrap();
            let model = HfModel::load(folder.path(), device).unwrap();
            let filled = Unmasking::new(MASK).fill(&model, &[Blanks::infilling(&[1, 2], 3, &[4])]);
            (generated.unwrap(), filled.unwrap())
        };
        assert_eq!(on(&self.open()), on(&Device::flex()));
    }
}
