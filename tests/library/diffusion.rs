//! The diffusion objective.

use emberloom::bpe::{BpeKind, BpeTrainer};
use emberloom::burn::module::{Module, Param};
use emberloom::burn::tensor::Device;
use emberloom::burn::{self, Tensor};
use emberloom::kernels::Kernels;
use emberloom::prelude::*;
use emberloom::{
    OpenDllm, Pass, Prediction, PretrainingSampler, Seed, TokenBatch, UnmaskingOrder, Weighting,
};
use std::sync::{Arc, Mutex};
use tempfile::TempDir;

use crate::support::*;

/// Its logits are all 0, and it keeps the tokens that it last read.
#[derive(Module, Debug)]
struct Uniform {
    weight: Param<Tensor<2>>,
    #[module(skip)]
    read: Arc<Mutex<Vec<u32>>>,
}

impl Uniform {
    fn new() -> Self {
        let weight = Param::from_tensor(Tensor::zeros([VOCABULARY + 1, 1], &Device::flex()));
        Self { weight, read: Arc::default() }
    }
}

impl LanguageModel for Uniform {
    fn hidden(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>> {
        *self.read.lock().unwrap() = pass.tokens().to_vec();
        pass.kernels().embedding(self.weight.val(), pass.tokens(), None)
    }

    fn output_weight(&self) -> Tensor<2> {
        self.weight.val()
    }

    fn max_length(&self) -> usize {
        usize::MAX
    }

    fn prediction(&self) -> Prediction {
        Prediction::Masked
    }
}

/// The summed loss and its weight, for samples at the positions from `first`.
fn loss(model: &impl LanguageModel, batch: &TokenBatch, first: u64) -> (f64, f64) {
    let positions = (first..).take(batch.spans().ranges().len()).collect();
    let items = CollateContext::new(Seed::new(0), positions);
    let step = StepContext::new(&Device::flex(), &Kernels::new(), items);
    let loss = MaskedDiffusion::new(MASK).loss(model, batch, &step).unwrap();
    (loss.sum().into_scalar(), loss.weight())
}

#[test]
fn the_loss_does_not_depend_on_padding() {
    let (model, row) = (tiny_qwen(Prediction::Masked), [TokenSample::new(vec![1, 2, 3, 4, 5, 6])]);
    let all = |batch: TokenBatch| {
        Vec::from_iter((0..8).flat_map(|at| <[f64; 2]>::from(loss(&model, &batch, at))))
    };
    let packed = all(TokenBatch::packed(&row).unwrap());
    assert!(packed.iter().any(|&sum| sum > 6.0));
    for length in [8, 64] {
        assert_near(&all(TokenBatch::padded_to(&row, MASK, length).unwrap()), &packed, 1e-5);
    }
}

#[test]
fn uniform_logits_give_the_log_of_the_vocabulary_on_average() {
    let (sum, weight) = loss(&Uniform::new(), &TokenBatch::packed(&samples(20_000, 0)).unwrap(), 0);
    assert_near(&[sum / weight], &[(VOCABULARY as f64 + 1.0).ln()], 0.015);
}

#[test]
fn a_prompt_is_never_masked_and_does_not_count() {
    let chat = TokenSample::with_mask(vec![1; 6], vec![false, false, false, true, true, false]);
    let (model, batch) = (Uniform::new(), TokenBatch::packed(&vec![chat.unwrap(); 200]).unwrap());
    assert_eq!(loss(&model, &batch, 0).1, 400.0);
    let read = model.read.lock().unwrap();
    let masked = |at| read.chunks(6).filter(|row| row[at] == MASK).count();
    assert_eq!([0, 1, 2, 5].map(masked), [0; 4]);
    assert!([3, 4].map(masked).iter().all(|count| (80..120).contains(count)));
}

#[test]
fn a_draw_that_masks_nothing_is_a_step_with_no_loss() {
    let (run, rows) = (TempDir::new().unwrap(), measured(vec![vec![1].into()]));
    let loader = Loader::new(rows, PackingCollator::new(), Budget::Samples(1));
    let learner =
        Learner::new(tiny_qwen(Prediction::Masked), MaskedDiffusion::new(MASK), loader, steps(12));
    assert_eq!(learner.run(&run).unwrap().skipped, 0);
    let losses = series(run.path(), "loss");
    assert!(losses.len() == 12 && losses.contains(&0.0) && losses.iter().any(|&loss| loss > 0.0));
}

#[test]
fn noise_is_new_in_each_epoch_and_fixed_in_validation() {
    let run = TempDir::new().unwrap();
    let loader = Loader::new(measured(samples(1, 0)), PackingCollator::new(), Budget::Samples(1));
    let learner =
        Learner::new(Uniform::new(), MaskedDiffusion::new(MASK), loader, steps(2).eval_every(1));
    learner.validation(measured(samples(9, 1))).run(&run).unwrap();
    let [losses, validation] = ["loss", "valid_loss"].map(|key| series(run.path(), key));
    assert!(losses[0] != losses[1] && validation[0] == validation[1], "{losses:?} {validation:?}");
}

/// Stored runs resume only while these values hold.
#[test]
fn the_noise_is_pinned() {
    let (level, masks) = MaskedDiffusion::noise(Seed::new(7).derive("noise").at(4));
    let masked = Vec::from_iter(masks.take(8).map(u8::from));
    assert_eq!((level as f32, masked), (0.37137327, vec![0, 0, 0, 1, 0, 1, 0, 1]));
}

#[test]
fn an_objective_refuses_a_model_of_the_other_kind() {
    let (run, loader) = (
        TempDir::new().unwrap(),
        Loader::new(measured(samples(4, 0)), PackingCollator::new(), Budget::Samples(2)),
    );
    let causal = Learner::new(tiny_gpt(), MaskedDiffusion::new(0), loader.clone(), steps(1));
    assert_error(causal.run(&run), &["predicts is the next token", "Prediction::Masked"]);
    let masked = Learner::new(tiny_qwen(Prediction::Masked), CausalLm::new(), loader, steps(1));
    assert_error(masked.run(&run), &["predicts is masked tokens", "MaskedDiffusion"]);
}

#[test]
fn open_dllms_recipe_has_its_published_numbers() {
    let recipe = OpenDllm::new().batch_warmup_steps(1000);
    let rate = |step| recipe.schedule().learning_rate(step, OpenDllm::STEPS);
    assert_near(&[rate(477), rate(OpenDllm::STEPS)], &[3e-4, 3e-6], 1e-6);
    assert_eq!(recipe.objective(3), MaskedDiffusion::new(3).weighting(Weighting::OpenDllm));

    let loader = recipe.loader(measured(vec![vec![1; 100].into(); 99])).sampler(PretrainingSampler);
    let cuts = loader.boundaries(0..99).unwrap().take(3).map(|cut| cut.unwrap().count());
    // 200 tokens, and 2,096 more in each step.
    assert_eq!(Vec::from_iter(cuts), [2, 22, 43]);
}

#[test]
fn overfitted_on_one_function_every_decoder_fills_a_hole_in_it() {
    let parts =
        ["def area(width, height):\n   ", " return width * height", "\n\nprint(area(3, 4))\n"];
    let function = InMemory::new([parts.concat()]);
    let trainer = BpeTrainer::new(BpeKind::ByteLevel, 300).special_tokens(["<M>"]);
    let tokenizer = trainer.train(&function).unwrap().tokenizer;
    let ids = tokenizer.encode(&parts.concat()).unwrap();
    let [prefix, hole, suffix] = parts.map(|part| tokenizer.encode_middle(part).unwrap());
    let suffix = [&suffix[..], &ids[ids.len() - 1..]].concat();
    assert_eq!([&prefix[..], &hole, &suffix].concat(), ids);

    for prediction in [Prediction::Masked, Prediction::MaskedShifted] {
        let config = LlamaConfig::qwen2(300, 64).layers(2).width(64).prediction(prediction);
        let loader = Loader::new(
            measured(vec![ids.clone().into()]),
            PackingCollator::new(),
            Budget::Samples(8),
        );
        let settings = steps(300).schedule(Schedule::new(5e-3));
        let learner = Learner::new(
            config.init(0, &Device::flex()).unwrap(),
            MaskedDiffusion::new(0),
            loader,
            settings,
        );
        let model = learner.run(TempDir::new().unwrap()).unwrap().model;
        for name in ["origin", "maskgit_plus", "topk_margin", "entropy", "p2"] {
            let unmasking = Unmasking::new(0).order(name.parse::<UnmaskingOrder>().unwrap());
            let filled = unmasking.fill(&model, &[Blanks::infilling(&prefix, hole.len(), &suffix)]);
            assert_eq!(
                tokenizer.decode(&filled.unwrap()[0]).unwrap(),
                parts[1],
                "{name}, {prediction}"
            );
        }
    }
}
