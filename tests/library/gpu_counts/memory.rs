//! Device memory, counted by dry runs, and what happens when it runs out.
//!
//! lavapipe has no buffer above 128 MiB, and a dry run leaves out what it cannot allocate. So the
//! models are shrunk in ways that make every matrix 16 times smaller.

use std::cell::Cell;

use emberloom::burn::Tensor;
use emberloom::burn::module::{Module, ModuleMapper, Param};
use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::profile::GpuProfiler;
use emberloom::{Control, ErrorKind, Event, Llama, Precision, Prediction, Recompute, TokenBatch};
use tempfile::TempDir;

use super::alone;
use crate::support::*;

const GB: u64 = 1_000_000_000;

/// Qwen2.5-0.5B with its widths and its vocabulary divided. Its weights get no values, which would
/// take long to draw.
fn hollow_qwen([by_width, by_vocabulary]: [usize; 2], device: &Device) -> Llama {
    /// The sizes of a small model, and those that they stand for.
    struct Grow([(usize, usize); 4]);

    impl ModuleMapper for Grow {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let grown = |size| self.0.iter().find(|it| it.0 == size).map_or(size, |it| it.1);
            param.map(|small| Tensor::empty(small.dims().map(grown), &small.device()))
        }
    }

    let [width, inner, head_width] = [896, 4864, 64].map(|size| size / by_width);
    let small = LlamaConfig::qwen2(5, 4096).layers(24).width(14).mlp_width(3).tied(true);
    let small = small.heads(14).key_value_heads(2).head_width(head_width);
    let sizes = [(14, width), (3, inner), (6, 2 * inner), (5, 151_936 / by_vocabulary)];
    small.prediction(Prediction::MaskedShifted).init(0, device).unwrap().map(&mut Grow(sizes))
}

/// Diffusion that notes how many bytes its forward pass leaves for the backward pass.
struct Weighing<'a>(&'a Cell<u64>);

impl Objective<Llama> for Weighing<'_> {
    type Batch = TokenBatch;

    fn loss(&self, model: &Llama, batch: &TokenBatch, step: &StepContext) -> Result<LossSum> {
        let in_use = || step.device().memory_pool_usage().unwrap().bytes_in_use;
        let before = in_use();
        let loss = MaskedDiffusion::new(MASK).loss(model, batch, step)?;
        self.0.set(in_use() - before);
        Ok(loss)
    }
}

/// Bytes of device memory.
#[derive(Debug)]
struct Count {
    /// For the backward pass.
    kept: u64,
    /// In all, with the weights, AdamW's state and the allocator's unused room.
    reserved: u64,
}

/// Three steps of 16-bit training with AdamW, each of one micro-batch of `[samples, length]`.
fn count(device: &Device, shrunk: [usize; 2], shape: [usize; 2], recompute: Recompute) -> Count {
    const STEPS: u64 = 3;
    let ([samples, length], kept) = (shape, Cell::new(0));
    let profiler = GpuProfiler::start_dry(device).unwrap();
    let data = measured(vec![TokenSample::new(vec![1; length]); STEPS as usize * samples]);
    let loader = Loader::new(data, PackingCollator::new(), Budget::Tokens(samples * length));
    let settings = steps(STEPS).precision(Precision::F16).recompute(recompute);
    let learner = Learner::new(hollow_qwen(shrunk, device), Weighing(&kept), loader, settings);
    // Only an error ends a run without a save.
    let end = |event: &Event<'_>| match event {
        Event::Stepped { report, .. } if report.skipped.is_some() => Err(Error::data("no update")),
        Event::Stepped { report, .. } if report.step == STEPS => Err(Error::data("counted")),
        _ => Ok(Control::Continue),
    };
    assert_error(learner.callback(end).run(TempDir::new().unwrap()).map(drop), &["counted"]);
    let profile = profiler.finish().unwrap();
    let count = Count { kept: kept.get(), reserved: profile.reserved_bytes };
    println!("{shape:?}, {recompute}: {count:?}, {} launches a step", profile.launches() / STEPS);
    println!("{:?}", Vec::from_iter(profile.kernels.iter().map(|it| (&it.name, it.launches))));
    count
}

#[test]
#[ignore = "needs a Vulkan driver, such as lavapipe"]
fn memory_grows_in_line_with_length() {
    alone(|device| {
        let counts = [1024, 2048, 4096].map(|it| count(device, [4, 4], [1, it], Recompute::Never));
        let [short, middle, long] = counts.each_ref().map(|it| it.kept);
        assert_eq!(long - middle, 2 * (middle - short));
        // These also hold what lives only during an operation.
        let [short, middle, long] = counts.map(|it| it.reserved);
        assert!(middle < 2 * short && long < 2 * middle);
    });
}

#[test]
#[ignore = "needs a Vulkan driver, such as lavapipe"]
fn the_open_dllm_recipe_fits_80_gb() {
    alone(|device| {
        let [ours, real] = [
            hollow_qwen([4, 4], device).num_params(),
            LlamaConfig::qwen2_5_coder_0_5b().parameters().unwrap(),
        ];
        assert!((real..real + real / 1000).contains(&(16 * ours)));

        // A quarter of the tokens, of each width and of the vocabulary. On lavapipe, a chunk of
        // logits then has a quarter of the rows too.
        let [recomputed, whole] =
            [Recompute::Always, Recompute::Never].map(|it| count(device, [4, 4], [4, 4096], it));
        assert!(16 * recomputed.reserved < 24 * GB);
        assert!(16 * whole.reserved < 80 * GB);

        // `Recompute::Auto` expects each block to keep at most 24 times its input.
        let inputs = 24 * 16 * 4096 * 896 * 2;
        assert!((22 * inputs..24 * inputs).contains(&(16 * whole.kept)));

        // A sixteenth of the tokens and of the vocabulary, at the full widths, must keep as much.
        let wide = count(device, [1, 16], [1, 4096], Recompute::Never);
        assert!(wide.kept.abs_diff(whole.kept) < whole.kept / 100);
    });
}

/// Takes more memory than any device has, in its second step.
struct Greedy(Cell<bool>);

impl Objective<Llama> for Greedy {
    type Batch = TokenBatch;

    fn loss(&self, model: &Llama, _: &TokenBatch, step: &StepContext) -> Result<LossSum> {
        let rows = if self.0.replace(true) { 1 << 28 } else { 1 };
        let scratch = Tensor::<2>::ones([rows, 1 << 12], step.device());
        let loss = model.output_weight().sum() + scratch.sum();
        Ok(LossSum::new(loss, 1.0))
    }
}

#[test]
#[ignore = "needs a Vulkan driver, such as lavapipe"]
fn running_out_of_memory_names_the_settings_to_change() {
    alone(|device| {
        let (run, model) = (TempDir::new().unwrap(), tiny_qwen_config().init(0, device).unwrap());
        let loader =
            Loader::new(measured(samples(50, 0)), PackingCollator::new(), Budget::Tokens(120));
        let learner = Learner::new(model, Greedy(Cell::new(false)), loader, steps(3));
        let error = learner.run(&run).map(drop).unwrap_err();
        println!("{error}");
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.to_string().starts_with("step 2: the GPU is out of memory; "), "{error}");
        let settings =
            ["micro-batch", "recompute", "precision", "shard_optimizer", "context parallelism"];
        assert_error::<()>(Err(error), &settings);
        assert_eq!(saved_steps(run.path()), [1]);
    });
}
