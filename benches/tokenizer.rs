//! Trains a byte-level tokenizer with emberloom and with `tokenizers`, on the same text in memory.
//!
//! `cargo bench --bench tokenizer -- DATA...` keeps every twentieth record to compare the two on.

use std::env;
use std::time::Instant;

use emberloom::bpe::{BpeKind, BpeTrainer};
use emberloom::{DataFiles, InMemory, TextSource};
use tokenizers::AddedToken;
use tokenizers::models::TrainerWrapper;
use tokenizers::models::bpe::{self, BPE};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

const VOCAB_SIZE: usize = 32_000;
const TRAINING_BYTES: usize = 100_000_000;
const ROUNDS: usize = 3;

fn main() -> tokenizers::Result<()> {
    let paths: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let (mut texts, mut held_out, mut bytes) = (Vec::new(), Vec::new(), 0);
    DataFiles::open(paths)?.read(&mut |text| {
        if bytes < TRAINING_BYTES && (texts.len() + held_out.len()) % 20 == 19 {
            held_out.push(text.to_owned());
        } else if bytes < TRAINING_BYTES {
            texts.push(text.to_owned());
            bytes += text.len();
        }
        Ok(())
    })?;
    println!("{} records with {bytes} bytes, and {} held out", texts.len(), held_out.len());
    let corpus = InMemory::new(texts.iter().map(String::as_str).collect::<Vec<_>>());

    for round in 1..=ROUNDS {
        let started = Instant::now();
        let ours = BpeTrainer::new(BpeKind::ByteLevel, VOCAB_SIZE).train(&corpus)?.tokenizer;
        let our_time = started.elapsed().as_secs_f64();
        let theirs = train_theirs(&texts)?;
        let their_time = started.elapsed().as_secs_f64() - our_time;
        let ratio = their_time / our_time;
        println!("emberloom {our_time:.2} s, tokenizers {their_time:.2} s: {ratio:.2}x");

        if round == ROUNDS {
            let (mut our_tokens, mut their_tokens) = (0, 0);
            for text in &held_out {
                our_tokens += ours.encode_prompt(text)?.len();
                their_tokens += theirs.encode_fast(&**text, false)?.len();
            }
            println!("held-out tokens: emberloom {our_tokens}, tokenizers {their_tokens}");
        }
    }
    Ok(())
}

fn train_theirs(texts: &[String]) -> tokenizers::Result<tokenizers::Tokenizer> {
    let trainer = bpe::BpeTrainer::builder()
        .vocab_size(VOCAB_SIZE)
        .show_progress(false)
        .special_tokens(vec![AddedToken::from("<|endoftext|>", true)])
        .initial_alphabet(ByteLevel::alphabet().into_iter().collect());
    let mut tokenizer = tokenizers::Tokenizer::new(BPE::default());
    tokenizer.with_pre_tokenizer(Some(ByteLevel::default().add_prefix_space(false)));
    tokenizer.train(&mut TrainerWrapper::from(trainer.build()), texts.iter())?;
    Ok(tokenizer)
}
