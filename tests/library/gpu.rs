//! Each GPU backend that is compiled in takes the CPU's steps, and generates what it does.

use emberloom::prelude::*;
use emberloom::{HfModel, Prediction, Recompute, Weighting};
use tempfile::TempDir;

use crate::support::*;

fn agrees_with_the_cpu(gpu: DeviceChoice, tolerance: f64) {
    let train = |choice: DeviceChoice| {
        let run = TempDir::new().unwrap();
        let start = |stop_after: Option<u64>| {
            let model = tiny_config().init(0, &choice.open().unwrap()).unwrap();
            let loader =
                Loader::new(measured(samples(50, 0)), PackingCollator, Budget::Tokens(120));
            let settings = steps(6).stop_after(stop_after);
            let learner: GptLearner =
                Learner::new(model, CausalLm, loader.micro_batch(Budget::Tokens(70)), settings);
            learner.validation(measured(samples(5, 1))).run(&run).unwrap().model
        };
        start(Some(3));
        let generated =
            Generation::new().max_new_tokens(4).generate(&start(None), &[&[1, 2, 3][..], &[4]]);
        (run, generated.unwrap())
    };
    let (found, expected) = (train(gpu), train(DeviceChoice::Cpu));
    for key in ["loss", "grad_norm", "valid_loss"] {
        assert_near(&series(found.0.path(), key), &series(expected.0.path(), key), tolerance);
    }
    assert_eq!(found.1, expected.1);

    let diffuse = |choice: DeviceChoice| {
        let (run, config) =
            (TempDir::new().unwrap(), tiny_qwen_config().prediction(Prediction::MaskedShifted));
        let model = config.init(0, &choice.open().unwrap()).unwrap();
        let loader = Loader::new(measured(samples(50, 0)), PackingCollator, Budget::Tokens(120));
        let objective = MaskedDiffusion::new(MASK).weighting(Weighting::OpenDllm);
        let learner = Learner::new(model, objective, loader, steps(3).recompute(Recompute::Always));
        let model = learner.run(&run).unwrap().model;
        model.export(run.path().join("model")).unwrap();
        let loaded = HfModel::load(run.path().join("model"), &choice.open().unwrap()).unwrap();
        let filled = Unmasking::new(MASK).fill(&loaded, &[Blanks::infilling(&[1, 2], 3, &[4])]);
        ([series(run.path(), "loss"), series(run.path(), "grad_norm")].concat(), filled.unwrap())
    };
    let (found, expected) = (diffuse(gpu), diffuse(DeviceChoice::Cpu));
    assert_near(&found.0, &expected.0, tolerance);
    assert_eq!(found.1, expected.1);
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn cuda_agrees_with_the_cpu() {
    // Burn multiplies in TF32 there.
    agrees_with_the_cpu(DeviceChoice::Cuda, 1e-2);
}

#[cfg(feature = "vulkan")]
#[test]
#[ignore = "needs a Vulkan driver, such as lavapipe"]
fn vulkan_agrees_with_the_cpu() {
    agrees_with_the_cpu(DeviceChoice::Vulkan, 1e-4);
}
