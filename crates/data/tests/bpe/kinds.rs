//! The tokenizers that are made from nothing.

use emberloom_data::bpe::{BpeKind, BpeTrainer};
use emberloom_data::smiles::SyntheticMolecules;
use emberloom_data::{HfTokenizer, InMemory, Record, TokenCache, Tokenizer};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::*;

#[test]
fn byte_level_and_byte_fallback_give_any_text_back() {
    let seeded =
        Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
    // The second corpus has no space, which must still come back as one.
    for corpus in
        [code(), vec!["ab".into()], AWKWARD.repeat(9).into_iter().map(String::from).collect()]
    {
        for kind in [BpeKind::ByteLevel, BpeKind::SentencePiece] {
            let ours = train(BpeTrainer::new(kind, 700), &corpus).tokenizer;
            let theirs: tokenizers::Tokenizer = file(&ours).to_string().parse().unwrap();
            let check = |text: &str| {
                let ids = ours.encode_prompt(text).unwrap();
                let start = usize::from(kind == BpeKind::SentencePiece);
                assert_eq!(ours.decode(&ids[start..]).unwrap(), text);
                let ids = theirs.encode(text, false).unwrap();
                assert_eq!(theirs.decode(ids.get_ids(), false).unwrap(), text);
            };
            AWKWARD.into_iter().for_each(check);
            let outcome =
                TestRunner::new(seeded.clone()).run(&"(?s)(.| |▁|\u{E000}|[01]){0,30}", |text| {
                    check(&text);
                    Ok(())
                });
            outcome.unwrap();
        }
    }
}

#[test]
fn indentation_merges_into_one_token() {
    let corpus = ["if a:\n        b\n        c\n        d\n"];
    let tokenizer =
        train(BpeTrainer::new(BpeKind::SentencePiece, 400).min_frequency(3), &corpus).tokenizer;
    assert_eq!(spelled(&tokenizer, "a\n        i"), "<s> a \n▁▁▁▁▁▁▁▁ i");
}

#[test]
fn no_token_holds_a_part_of_an_atom() {
    let corpus = ["Cl[C@@H]%10Br", "C[Cl-]", "CCl", "CCl"];
    let atoms = train(BpeTrainer::new(BpeKind::Smiles, 200).min_frequency(9), &corpus).tokenizer;
    assert_eq!(spelled(&atoms, "CCl[C@@H]%10[Cl-]Br"), "<bos> C Cl [C@@H] %10 [Cl-] Br");

    let merged = train(BpeTrainer::new(BpeKind::Smiles, 200), &["CCO", "CCN"]).tokenizer;
    assert_eq!(spelled(&merged, "CCCl"), "<bos> CC Cl");
    assert_eq!(spelled(&merged, "CCO[Pt]"), "<bos> CCO [ P t ]");
    let foreign = merged.encode_record(&Record::Text("CéC".into())).unwrap();
    assert_eq!(foreign.omitted().to_string(), "pieces of text that became the unknown token: 1");
}

#[test]
fn molecules_shrink_and_come_back() {
    let trainer = BpeTrainer::new(BpeKind::Smiles, 300).hold_out(true);
    let trained = trainer.train(&SyntheticMolecules::new(2000, 0)).unwrap();
    assert!(trained.report.bytes_per_token.unwrap() > 3.0, "{}", trained.report);
    let ids = trained.tokenizer.encode("CC(=O)Oc1ccccc1[Se]").unwrap();
    assert_eq!(trained.tokenizer.decode(&ids).unwrap(), "<bos>CC(=O)Oc1ccccc1[Se]<eos>");
}

#[test]
fn the_users_special_tokens_come_first() {
    let trainer = BpeTrainer::new(BpeKind::SentencePiece, 300);
    let tokenizer = train(trainer.clone().special_tokens(["<m>", "</s>"]), &["ab"]).tokenizer;
    assert_eq!(tokenizer.decode(&[0, 1, 2, 3]).unwrap(), "<m></s><unk><s>");
    assert_eq!(tokenizer.encode("").unwrap(), [3, 1]);
    assert_error(trainer.clone().special_tokens([""]).check(), "special token");
    assert_error(trainer.special_tokens(["<a▁b>"]).check(), "decode it as other text");
}

#[test]
fn an_alphabet_over_its_limit_keeps_the_most_frequent() {
    let trainer = BpeTrainer::new(BpeKind::SentencePiece, 300).alphabet_limit(3);
    let trained = train(trainer, &["ccé", "acba", "aca"]);
    assert_notes(&trained, "limited to 3 symbols, which leaves out 2");
    // What stood on either side of a lost character did not become a pair.
    assert_eq!(spelled(&trained.tokenizer, "éacba"), "<s> <0xC3> <0xA9> ac <0x62> a");
}

#[test]
fn a_vocabulary_smaller_than_the_alphabet_is_a_result_or_a_clear_error() {
    let wide = [String::from_iter('一'..'伀').repeat(2), String::from_iter('伀'..'倀')];
    assert_error(try_train(BpeTrainer::new(BpeKind::ByteLevel, 100), &wide), "alphabet take 257");
    assert_error(try_train(BpeTrainer::new(BpeKind::Smiles, 300), &wide), "limit the alphabet");
    assert_error(BpeTrainer::new(BpeKind::ByteLevel, 300).alphabet_limit(9).check(), "needs 256");

    let trained = train(BpeTrainer::new(BpeKind::SentencePiece, 300), &wide);
    assert_eq!(trained.tokenizer.vocab_size(), 300);
    let ids = trained.tokenizer.encode_prompt(&wide[1]).unwrap();
    assert_eq!(trained.tokenizer.decode(&ids[1..]).unwrap(), wide[1]);
}

#[test]
fn an_empty_corpus_is_an_error() {
    for hold_out in [false, true] {
        let trainer = BpeTrainer::new(BpeKind::ByteLevel, 300).hold_out(hold_out);
        assert_error(try_train(trainer.clone(), &[""; 0]), "no text to learn from in 0 records");
        assert_error(try_train(trainer, &["", ""]), "no text to learn from in 2 records");
    }
}

#[test]
fn a_saved_tokenizer_is_the_same_one_from_its_folder_or_its_file() {
    for kind in [BpeKind::ByteLevel, BpeKind::SentencePiece, BpeKind::Smiles] {
        let tokenizer = train(BpeTrainer::new(kind, 300), &["CCO CCN"]).tokenizer;
        assert_eq!(
            HfTokenizer::load(saved(&tokenizer)).unwrap().fingerprint(),
            tokenizer.fingerprint()
        );

        let folder = tempfile::tempdir().unwrap();
        tokenizer.save_file(folder.path().join("mine.json")).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
        let lone = HfTokenizer::load(folder.path().join("mine.json")).unwrap();
        assert_eq!(lone.encode("CCO").unwrap(), tokenizer.encode("CCO").unwrap());
    }
}

#[test]
fn a_cached_tokenizer_is_trained_once_for_each_corpus_and_setting() {
    let folder = tempfile::tempdir().unwrap();
    let cached = |trainer: BpeTrainer, text| {
        let found =
            trainer.train_cached(&InMemory::new([text]), &TokenCache::at(folder.path())).unwrap();
        (found.fingerprint(), folder.path().join("locks").read_dir().unwrap().count())
    };
    let trainer = BpeTrainer::new(BpeKind::ByteLevel, 300);
    let expected = train(trainer.clone(), &["abc"]).tokenizer.fingerprint();
    assert_eq!(cached(trainer.clone(), "abc"), (expected, 1));
    assert_eq!(
        cached(trainer.clone().on_progress(|_| panic!("it trains again")), "abc"),
        (expected, 1)
    );
    assert_eq!(cached(trainer.clone(), "abd").1, 2);
    assert_eq!(cached(trainer.longest_token(2), "abc").1, 3);
}
