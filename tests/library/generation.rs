use std::collections::BTreeSet;

use emberloom::burn::module::Module;
use emberloom::kernels::Kernels;
use emberloom::prelude::*;
use emberloom::{Gpt2, TokenBatch};

use crate::support::*;

/// A model that has learned enough for its likeliest token to depend on the context.
fn trained() -> Gpt2 {
    let loader = Loader::new(measured(samples(8, 0)), PackingCollator::new(), Budget::Samples(8));
    let learner: GptLearner = Learner::new(tiny_gpt(), CausalLm::new(), loader, steps(60));
    learner.run(tempfile::tempdir().unwrap()).unwrap().model
}

fn prompts() -> Vec<Vec<u32>> {
    samples(40, 1).iter().map(|sample| sample.tokens().to_vec()).collect()
}

#[test]
fn the_cache_gives_what_reading_everything_again_gives() {
    let (model, reference) = (trained(), Kernels::new().reference());
    let generated = Generation::new().temperature(0.0).generate(&model, &prompts()).unwrap();
    for (prompt, new) in prompts().iter().zip(generated) {
        let whole = [&prompt[..], &new].concat();
        assert_eq!(whole.len(), LONGEST);
        let logits =
            model.logits(&reference, &TokenBatch::packed(&[whole.into()]).unwrap()).unwrap();
        let likeliest = logits.argmax(1).try_into_vec_as::<u32>().unwrap();
        assert_eq!(new, likeliest[prompt.len() - 1..LONGEST - 1]);
    }
}

#[test]
fn samples_depend_on_the_seed_and_not_on_the_batch() {
    let model = trained();
    let generate = |generation: Generation| {
        generation.end_id(3).top_k(6).top_p(0.95).generate(&model, &prompts()).unwrap()
    };
    let samples = generate(Generation::new());
    assert_eq!(samples, generate(Generation::new().batch_size(1)));
    assert_eq!(samples, generate(Generation::new().batch_size(7)));
    assert_ne!(samples, generate(Generation::new().seed(1)));
    for (prompt, new) in prompts().iter().zip(&samples) {
        let end = new.iter().position(|&id| id == 3).map_or(LONGEST - prompt.len(), |at| at + 1);
        assert_eq!(new.len(), end);
    }
}

#[test]
fn any_end_id_stops_and_padded_ids_are_never_drawn() {
    let generation = Generation::new().end_ids([2, 3]).vocab_size(6);
    let generated = generation.generate(&tiny_gpt(), &[[10]; 40]).unwrap();
    for new in &generated {
        let end = new.iter().position(|id| [2, 3].contains(id)).map_or(LONGEST - 1, |at| at + 1);
        assert_eq!(new.len(), end);
    }
    let drawn: BTreeSet<u32> = generated.into_iter().flatten().collect();
    assert_eq!(drawn, (0..6).collect());
}

#[test]
fn limits_hold_for_a_model_that_is_set_for_training() {
    let generate = |limit| {
        Generation::new().max_new_tokens(limit).generate(&tiny_gpt().train(), &[[1, 2]]).unwrap()
    };
    assert_eq!([0, 5, usize::MAX].map(|limit| generate(limit)[0].len()), [0, 5, LONGEST - 2]);
}

#[test]
fn bad_settings_are_named() {
    let model = tiny_gpt();
    assert_error(
        Generation::new().temperature(-1.0).generate(&model, &[[1]]),
        &["temperature is -1"],
    );
    assert_error(Generation::new().top_k(0).generate(&model, &[[1]]), &["top-k is 0"]);
    assert_error(Generation::new().top_p(1.5).generate(&model, &[[1]]), &["top-p is 1.5"]);
    assert_error(Generation::new().vocab_size(0).generate(&model, &[[1]]), &["size is 0"]);
    assert_error(Generation::new().batch_size(0).generate(&model, &[[1]]), &["batch size is 0"]);
    assert_error(Generation::new().generate(&model, &[vec![1], vec![]]), &["prompt 1 is 0"]);
    assert_error(Generation::new().generate(&model, &[[1; 25]]), &["prompt 0 is 25"]);
}
