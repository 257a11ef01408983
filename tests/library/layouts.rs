//! How a step is laid out and divided does not change its mathematics.

use emberloom::kernels::Kernels;
use emberloom::prelude::*;
use emberloom::{PaddingCollator, TokenBatch};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

fn train(
    collator: impl Collator<TokenSample, Batch = TokenBatch> + 'static,
    micro_batch: Option<Budget>,
) -> TempDir {
    let run = TempDir::new().unwrap();
    let collator: Box<dyn Collator<_, Batch = _>> = Box::new(collator);
    let loader = Loader::new(measured(samples(50, 0)), collator, Budget::Tokens(120))
        .micro_batch(micro_batch);
    Learner::new(tiny_gpt(), CausalLm::new(), loader, steps(12))
        .validation(measured(samples(20, 1)))
        .run(&run)
        .unwrap();
    run
}

#[test]
fn packed_padded_and_small_micro_batches_take_the_same_steps() {
    // The padding's id also occurs in the samples.
    let reference = train(PaddingCollator::new(2), None);
    let packed = [None, Some(Budget::Tokens(LONGEST)), Some(Budget::Samples(1))]
        .map(|size| train(PackingCollator::new(), size));
    for run in packed.iter().chain([&train(PaddingCollator::new(0), Some(Budget::Samples(3)))]) {
        assert_eq!(series(run.path(), "loss").len(), 12);
        for key in ["loss", "grad_norm", "tokens", "valid_loss"] {
            assert_near(&series(run.path(), key), &series(reference.path(), key), 1e-4);
        }
    }

    let attention = |run: &TempDir| {
        let json: Value =
            serde_json::from_slice(&std::fs::read(run.path().join("run.json")).unwrap()).unwrap();
        json["kernels"]["attention"].clone()
    };
    assert_eq!([attention(&packed[0]), attention(&reference)], ["cpu", "reference"]);
}

#[test]
fn a_sample_has_the_same_logits_alone_and_packed() {
    let (model, kernels) = (tiny_gpt(), Kernels::new());
    let logits = |samples: &[TokenSample]| {
        let logits = model.logits(&kernels, &TokenBatch::packed(samples).unwrap()).unwrap();
        logits.try_into_vec_as::<f32>().unwrap()
    };
    let samples = [vec![1, 2, 3].into(), vec![4, 5, 6, 7, 8].into()];
    assert_eq!(logits(&samples), [logits(&samples[..1]), logits(&samples[1..])].concat());
}

#[test]
fn a_sample_that_the_model_cannot_take_is_named() {
    let logits = |tokens: Vec<u32>| {
        tiny_gpt().logits(&Kernels::new(), &TokenBatch::packed(&[tokens.into()])?)
    };
    assert_error(logits(vec![1; 25]), &["maximum length is 24", "25 tokens"]);
    assert_error(logits(vec![1, 11]), &["an id is 11", "11 rows"]);
}

#[test]
fn a_sample_that_the_model_cannot_hold_is_refused_before_the_first_step() {
    let mut rows = samples(50, 0);
    rows.push(vec![1; LONGEST + 1].into());
    let loader = Loader::new(measured(rows), PackingCollator::new(), Budget::Tokens(64));
    let folder = TempDir::new().unwrap();
    let run = folder.path().join("run");
    let learner = Learner::new(tiny_gpt(), CausalLm::new(), loader, steps(1));
    assert_error(learner.run(&run), &["maximum length is 24", "item 50 has 25 tokens"]);
    assert!(!run.exists());
}
