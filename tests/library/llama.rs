//! Llama and Qwen2: their shapes, and what must not change their steps.

use emberloom::burn::module::Module;
use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::{HfModel, PaddingCollator, Prediction, Recompute, RopeScaling, TokenBatch};
use tempfile::TempDir;

use crate::support::*;

#[test]
fn the_presets_have_the_published_sizes() {
    assert_eq!(LlamaConfig::qwen2_5_coder_0_5b().parameters().unwrap(), 494_032_768);
    assert_eq!(LlamaConfig::smollm2_135m().parameters().unwrap(), 134_515_008);
    for config in [tiny_qwen_config(), LlamaConfig::new(9, 9).width(8).tied(false).head_width(6)] {
        assert_eq!(
            config.parameters().unwrap(),
            config.init(0, &Device::flex()).unwrap().num_params()
        );
    }
}

#[test]
fn a_shape_that_cannot_be_is_named() {
    let config = tiny_qwen_config;
    for (config, phrase) in [
        (config().key_value_heads(3), "multiple of the number of key-value heads"),
        (config().heads(0), "heads is 0"),
        (config().width(20), "the width of a head is 5"),
        (config().rope_base(f64::NAN), "rotary positions is NaN"),
        (config().rope_scaling(RopeScaling::llama3(8.0, 4.0, 4.0, 64)), "high_freq_factor is 4"),
        (config().width(usize::MAX - 7), "too many to hold"),
    ] {
        assert_error(config.init(0, &Device::flex()), &[phrase]);
    }
}

fn assert_steps_do_not_depend_on_execution<O>(model: impl Fn() -> HfModel, objective: O)
where
    O: Objective<HfModel, Batch = TokenBatch> + Clone,
{
    let train = |is_padded, micro_batch: Option<Budget>, recompute, stops: &[u64]| {
        let run = TempDir::new().unwrap();
        for &stop in stops {
            let collator: Box<dyn Collator<TokenSample, Batch = TokenBatch>> = if is_padded {
                Box::new(PaddingCollator::new(0))
            } else {
                Box::new(PackingCollator::new())
            };
            let loader = Loader::new(measured(samples(20, 0)), collator, Budget::Tokens(100));
            let settings = steps(6).recompute(recompute).stop_after(stop);
            let learner =
                Learner::new(model(), objective.clone(), loader.micro_batch(micro_batch), settings);
            learner.validation(measured(samples(9, 1))).run(&run).unwrap();
        }
        run
    };
    let expected = train(false, None, Recompute::Never, &[6]);
    assert_same_run(train(false, None, Recompute::Never, &[2, 6]).path(), expected.path());
    for found in [
        train(true, None, Recompute::Never, &[6]),
        train(false, Some(Budget::Samples(1)), Recompute::Never, &[6]),
        train(false, Some(Budget::Tokens(50)), Recompute::Always, &[6]),
    ] {
        for key in ["loss", "grad_norm", "valid_loss"] {
            assert_near(&series(found.path(), key), &series(expected.path(), key), 1e-4);
        }
    }
}

#[test]
fn padding_micro_batches_recomputing_and_resuming_change_no_causal_step() {
    assert_steps_do_not_depend_on_execution(
        || tiny_qwen(Prediction::NextToken).into(),
        CausalLm::new(),
    );
    assert_steps_do_not_depend_on_execution(|| tiny_gpt().into(), CausalLm::new());
}

#[test]
fn nor_any_step_of_diffusion() {
    for prediction in [Prediction::Masked, Prediction::MaskedShifted] {
        assert_steps_do_not_depend_on_execution(
            || tiny_qwen(prediction).into(),
            MaskedDiffusion::new(MASK),
        );
    }
}

#[test]
fn only_a_diffusion_model_sees_later_tokens() {
    for (prediction, is_causal) in [(Prediction::NextToken, true), (Prediction::Masked, false)] {
        for model in
            [HfModel::from(tiny_qwen(prediction)), HfModel::from(tiny_gpt()).predicting(prediction)]
        {
            let first = |last| logits(&model, &[vec![1, 2, last]])[..VOCABULARY].to_vec();
            assert_eq!(first(3) == first(4), is_causal);
        }
    }
}
