//! What is trained loads in Python, and gives our ids there.

use emberloom_data::bpe::{BpeKind, BpeTrainer};
use serde_json::json;

use crate::python::{self, required};
use crate::support::*;

#[test]
#[ignore = "needs EMBERLOOM_PYTHON and EMBERLOOM_TEST_TOKENIZER"]
fn tokenizers_and_transformers_give_our_ids() {
    let kinds = [BpeKind::ByteLevel, BpeKind::SentencePiece, BpeKind::Smiles];
    let smol = BpeTrainer::like(required("EMBERLOOM_TEST_TOKENIZER"), 1500).unwrap();
    let trainers = kinds.map(|kind| BpeTrainer::new(kind, 1500)).into_iter();
    let trainers = trainers.chain([like(&llama2(), 1500), smol]);
    let tokenizers = Vec::from_iter(trainers.map(|trainer| train(trainer, &code()).tokenizer));
    let folders = Vec::from_iter(tokenizers.iter().map(saved));
    let texts = [code(), AWKWARD.map(String::from).into(), vec!["CCl[C@@H]%10".into()]].concat();

    let paths = Vec::from_iter(folders.iter().map(|folder| folder.path()));
    let request = json!({"folders": paths, "texts": texts});
    let answers: Vec<Vec<(Vec<u32>, String)>> = python::ask("tokenizer_oracle.py", &request);

    assert_eq!(answers.len(), tokenizers.len());
    for (number, (tokenizer, answers)) in tokenizers.into_iter().zip(answers).enumerate() {
        let tokenizer = tokenizer.parse_special_tokens(true);
        assert_eq!(answers.len(), texts.len());
        for (text, (mut ids, decoded)) in texts.iter().zip(answers) {
            assert_eq!(tokenizer.decode(&ids).unwrap(), decoded);
            // A prompt has no end token.
            ids.truncate(ids.len() - usize::from(kinds.get(number) == Some(&BpeKind::Smiles)));
            assert_eq!(tokenizer.encode_prompt(text).unwrap(), ids, "{number}: {text:?}");
        }
    }
}
