//! Trains a GPT on a dataset of your own. Run it again, and it resumes.

use emberloom::prelude::*;
use emberloom::smiles::SmilesTokenizer;

/// Esters with up to 20 carbons on each side.
struct Esters;

impl Dataset for Esters {
    type Item = String;

    fn len(&self) -> usize {
        20 * 20
    }

    fn get(&self, index: usize) -> Result<String> {
        Ok(format!("{}(=O)O{}", "C".repeat(1 + index / 20), "C".repeat(1 + index % 20)))
    }
}

fn main() -> Result<()> {
    let tokenizer = SmilesTokenizer::fit(&Esters)?;
    let tokens = TokenCache::default().store(&Esters, &tokenizer)?;
    let config = Gpt2Config::new(tokenizer.vocab_size(), tokens.longest()).layers(2).width(64);
    let model = config.init(0, &DeviceChoice::Auto.open()?)?;

    let loader = Loader::new(tokens, PackingCollator::new(), Budget::Tokens(1024));
    let settings = RunSettings::new(RunLength::Epochs(30));
    let learner = Learner::new(model, CausalLm::new(), loader, settings).callback(Progress::new());
    let trained = learner.run("runs/esters")?.model;

    let sampling = Generation::new().end_id(tokenizer.end_id());
    for ids in sampling.generate(&trained, &[[tokenizer.start_id()]; 5])? {
        println!("{}", tokenizer.decode(&ids)?);
    }
    Ok(())
}
