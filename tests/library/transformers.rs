//! Transformers and PyTorch, given our export, compute what we do.

use emberloom::PretrainingSampler;
use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::smiles::{SmilesTokenizer, SyntheticMolecules};
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

const STEPS: usize = 12;
const PER_STEP: usize = 6;

/// What `tests/python/oracle.py` prints.
#[derive(Deserialize)]
struct Oracle {
    ids: Vec<Vec<u32>>,
    decoded: Vec<String>,
    logits: Vec<f32>,
    greedy: Vec<u32>,
    losses: Vec<f64>,
    grad_norms: Vec<f64>,
}

#[test]
#[ignore = "needs EMBERLOOM_PYTHON, with torch and transformers"]
fn tokens_logits_generation_and_training_agree() -> Result<()> {
    let folder = TempDir::new()?;
    let [run, initial, trained] =
        ["run", "initial", "trained"].map(|name| folder.path().join(name));
    let mut molecules = records(&SyntheticMolecules::new(STEPS * PER_STEP, 0))?.0;
    molecules[0] = "BrC%10[C@@H](Cl)/C=C\\%10.[Na+]~[?é%1".to_owned();
    let tokenizer = SmilesTokenizer::fit(&InMemory::new(molecules.clone()))?;
    let ids =
        molecules.iter().map(|molecule| tokenizer.encode(molecule)).collect::<Result<Vec<_>>>()?;
    let samples: Vec<TokenSample> = ids.iter().cloned().map(TokenSample::new).collect();

    let config = Gpt2Config::new(tokenizer.vocab_size(), 80).layers(2).width(48).heads(3);
    let model = config
        .special_ids(tokenizer.start_id(), tokenizer.end_id(), tokenizer.pad_id())
        .init(0, &Device::flex())?;
    model.export(&initial)?;
    let loader =
        Loader::new(measured(samples.clone()), PackingCollator::new(), Budget::Samples(PER_STEP))
            .sampler(PretrainingSampler);
    let model = Learner::new(model, CausalLm::new(), loader, steps(STEPS as u64)).run(&run)?.model;
    model.export(&trained)?;
    tokenizer.save(&trained)?;

    let rates = series(&run, "lr");
    let content = json!({ "initial": initial, "trained": trained, "molecules": molecules, "learning_rates": rates });
    let oracle: Oracle = ask_python("oracle.py", &content);

    assert_eq!((&oracle.ids, &oracle.decoded), (&ids, &molecules));
    let gap = largest_gap(&logits(&model, &ids), &oracle.logits);
    println!("the logits differ by at most {gap:?}");
    assert!(gap < 1e-4);
    let greedy = Generation::new().temperature(0.0).end_id(tokenizer.end_id()).max_new_tokens(20);
    assert_eq!(greedy.generate(&model, &[&ids[1][..4]])?, [oracle.greedy]);
    assert_near(&series(&run, "loss"), &oracle.losses, 1e-4);
    assert_near(&series(&run, "grad_norm"), &oracle.grad_norms, 1e-3);
    Ok(())
}
