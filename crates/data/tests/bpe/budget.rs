//! What a budget, the threads and held-out text do to the result.

use std::sync::{Arc, Mutex};

use emberloom_core::{Error, Result};
use emberloom_data::bpe::{BpeKind, BpeProgress, BpeTrainer, TrainedBpe};
use emberloom_data::{Skipped, TextSource, Tokenizer};

use crate::support::*;

/// A source that fails after its first text.
struct Failing;

impl TextSource for Failing {
    fn read(&self, sink: &mut dyn FnMut(&str) -> Result<()>) -> Result<Skipped> {
        sink("some text")?;
        Err(Error::data("line 2 is broken"))
    }
}

fn least_budget(trainer: &BpeTrainer) -> usize {
    let refusal = trainer.clone().memory_mb(1).train(&Failing).unwrap_err().to_string();
    refusal.split_once("at least ").unwrap().1.trim_end_matches(" MB").parse().unwrap()
}

#[test]
fn too_small_a_budget_is_refused_at_the_start_with_the_least_that_does() {
    for vocab_size in [300, 32_000, 1 << 30] {
        let trainer = BpeTrainer::new(BpeKind::ByteLevel, vocab_size);
        let least = least_budget(&trainer);
        assert_error(trainer.clone().memory_mb(least - 1).check(), "the memory budget");
        assert_error(trainer.memory_mb(least).train(&Failing), "line 2 is broken");
    }
    assert_error(BpeTrainer::new(BpeKind::ByteLevel, usize::MAX).check(), "the memory budget");
    train(BpeTrainer::new(BpeKind::ByteLevel, 300).memory_mb(usize::MAX), &["no limit"]);
}

#[test]
fn words_that_do_not_fit_cost_little_and_the_threads_change_nothing() {
    let (corpus, trainer) = (babble(6000, 0), like(&llama2(), 1000));
    let whole = train(trainer.clone(), &corpus);
    let tight = trainer.clone().memory_mb(least_budget(&trainer));
    let [one, three] = [1, 3].map(|threads| train(tight.clone().threads(threads), &corpus));
    assert_eq!(
        (one.tokenizer.fingerprint(), &one.report),
        (three.tokenizer.fingerprint(), &three.report)
    );

    assert_eq!(whole.report.learnt_share, 1.0);
    assert!((0.1..0.5).contains(&one.report.learnt_share), "{}", one.report);
    assert_notes(&one, "did not fit");
    let tokens = |trained: &TrainedBpe| -> usize {
        babble(300, 1).iter().map(|text| trained.tokenizer.encode(text).unwrap().len()).sum()
    };
    assert!(tokens(&one) as f64 <= 1.01 * tokens(&whole) as f64);
}

#[test]
fn held_out_text_is_not_learnt_before_it_is_measured() {
    let trainer = BpeTrainer::new(BpeKind::ByteLevel, 1000);
    // No two texts share a pair, and each has a copy.
    let corpus = ["aaaaaaaa", "bbbbbbbb", "cccccccc"].repeat(2);
    let measured = train(trainer.clone().hold_out(true), &corpus);
    assert_eq!((measured.report.held_out_bytes, measured.report.bytes_per_token), (16, Some(1.0)));
    assert_eq!(
        measured.tokenizer.fingerprint(),
        train(trainer.clone(), &corpus).tokenizer.fingerprint()
    );

    let lone = train(trainer.hold_out(true), &["one", "one"]);
    assert_eq!(lone.report.bytes_per_token, None);
    assert_notes(&lone, "too few distinct texts");
}

#[test]
fn each_phase_tells_its_progress() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let list = heard.clone();
    let trainer = BpeTrainer::new(BpeKind::ByteLevel, 400)
        .on_progress(move |progress: BpeProgress| list.lock().unwrap().push(progress.to_string()));
    train(trainer, &code());
    let merging = [257, 320, 384].map(|tokens| format!("learning merges: {tokens} of 400 tokens"));
    let expected = format!("counting words; {}; the tokenizer is ready", merging.join("; "));
    assert_eq!(heard.lock().unwrap().join("; "), expected);
}
