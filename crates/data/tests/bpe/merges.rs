//! Which merges are learnt.

use emberloom_data::bpe::{BpeKind, BpeTrainer};
use serde_json::{Value, json};
use tokenizers::models::{TrainerWrapper, bpe};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{AddedToken, Tokenizer};

use crate::support::*;

/// The model that `tokenizers` learns with the stages of `untrained`.
fn their_model(untrained: &Value, trainer: bpe::BpeTrainerBuilder, texts: &[String]) -> Value {
    let mut tokenizer: Tokenizer = untrained.to_string().parse().unwrap();
    let mut trainer = TrainerWrapper::from(trainer.show_progress(false).build());
    json!(tokenizer.train(&mut trainer, texts.iter()).unwrap().get_model())
}

fn untrained(normalizer: Value, pre_tokenizer: Value) -> Value {
    let model = json!({"type": "BPE", "vocab": {}, "merges": []});
    json!({"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "model": model})
}

#[test]
fn byte_level_merges_and_ids_are_those_of_tokenizers() {
    let stages = untrained(Value::Null, json!(ByteLevel::default().add_prefix_space(false)));
    for (vocab_size, least) in [(2000, 1), (20_000, 5)] {
        let theirs = bpe::BpeTrainer::builder()
            .vocab_size(vocab_size)
            .min_frequency(least)
            .special_tokens(vec![AddedToken::from("<|endoftext|>", true)])
            .initial_alphabet(ByteLevel::alphabet().into_iter().collect());
        let theirs = their_model(&stages, theirs, &code());
        let ours = BpeTrainer::new(BpeKind::ByteLevel, vocab_size).min_frequency(least);
        let ours = &file(&train(ours, &code()).tokenizer)["model"];
        assert!(ours["merges"].as_array().unwrap().len() > 1000);
        assert!(ours["merges"] == theirs["merges"] && ours["vocab"] == theirs["vocab"]);
    }
}

#[test]
fn so_are_those_of_other_normalizers_and_pre_tokenizers() {
    let metaspace = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"});
    for stages in [
        untrained(json!({"type": "NFKC"}), metaspace),
        untrained(json!({"type": "Lowercase"}), json!({"type": "Whitespace"})),
    ] {
        let theirs =
            bpe::BpeTrainer::builder().special_tokens(vec![AddedToken::from("<unk>", true)]);
        let theirs = their_model(&stages, theirs.vocab_size(1500), &code());
        let ours = &file(&train(like(&stages, 1500), &code()).tokenizer)["model"];
        assert!(ours["merges"] == theirs["merges"] && ours["vocab"] == theirs["vocab"], "{stages}");
    }
}

#[test]
fn counts_have_64_bits() {
    let trainer = BpeTrainer::new(BpeKind::ByteLevel, 300);
    let counts = [("cd", 1_000_000_000), ("ab", 5_000_000_000), ("ef", 0)];
    let merges = &file(&trainer.train_counted(counts).unwrap().tokenizer)["model"]["merges"];
    assert_eq!(*merges, json!([["a", "b"], ["c", "d"]]));
    assert_error(trainer.train_counted([("ab", u64::MAX)]), "divide the counts");
}

#[test]
fn no_token_is_over_the_longest() {
    for longest in [1, 2, 5] {
        let trainer = BpeTrainer::new(BpeKind::ByteLevel, 1000).longest_token(longest);
        let file = file(&train(trainer, &code()).tokenizer);
        let learnt = file["model"]["vocab"].as_object().unwrap().keys().skip(1);
        assert_eq!(learnt.map(|token| token.chars().count()).max(), Some(longest));
    }
}

#[test]
fn text_cannot_become_a_special_token_or_a_byte() {
    let text = "<s> <0x41> <0x4a> <0x+1>";
    let texts = text.split(' ').collect::<Vec<_>>().repeat(9);
    let tokenizer = train(BpeTrainer::new(BpeKind::SentencePiece, 400), &texts).tokenizer;
    for text in texts {
        let ids = tokenizer.encode_prompt(text).unwrap();
        assert_eq!((ids.len(), tokenizer.decode(&ids[1..]).unwrap()), (3, text.to_owned()));
    }
}

#[test]
fn a_corpus_with_too_few_pairs_gives_a_smaller_vocabulary_and_says_so() {
    let trained = train(BpeTrainer::new(BpeKind::ByteLevel, 1000), &["abc"]);
    assert_notes(&trained, "has 259 tokens and not 1000");
}
