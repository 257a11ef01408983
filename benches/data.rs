//! Times the data path: planning, the loader, and the building of a token store.
//!
//! ```sh
//! cargo bench --bench data
//! cargo bench --bench data -- TOKENIZER_FOLDER DATA...
//! ```

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use emberloom::packing::{Layout, PackingScheduler, SchedulerChoice};
use emberloom::prelude::*;
use emberloom::smiles::{SmilesTokenizer, SyntheticMolecules};
use emberloom::{Seed, TextSource, TokenStore};

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("tokens");
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [tokenizer, data @ ..] = &arguments[..] {
        return building(&path, Path::new(tokenizer), &DataFiles::open(data)?);
    }
    planning()?;
    let molecules = SyntheticMolecules::new(1_000_000, 0);
    loading(TokenStore::build(&path, &molecules, &SmilesTokenizer::fit(&molecules)?)?)
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((black_box(work()?), start.elapsed().as_secs_f64()))
}

/// Lengths are lognormal with a long tail, from 16 to 32,768.
fn planning() -> Result<()> {
    let mut random = Seed::new(0).random();
    let lengths: Vec<usize> = (0..100_000)
        .map(|_| (6.6 + 1.6 * random.normal()).exp().clamp(16.0, 32_768.0) as usize)
        .collect();
    for (dp, cp) in [(1024, 1), (256, 4)] {
        let layout = Layout::new(dp, 32_768 / cp)?.with_context_parallel(cp)?;
        for scheduler in [SchedulerChoice::DpBalanced, SchedulerChoice::DynamicCp] {
            let (plan, seconds) = timed(|| scheduler.schedule(&lengths, &layout))?;
            plan.check(&lengths, &layout)?;
            println!(
                "{scheduler} plans {} samples for {dp} x {cp} ranks in {seconds:.3} s",
                lengths.len()
            );
        }
    }
    Ok(())
}

/// One shuffled epoch, in packed micro-batches.
fn loading(store: TokenStore) -> Result<()> {
    let (samples, mean) = (store.len() as u64, store.tokens() / store.len() as u64);
    let loader = Loader::new(store, PackingCollator::new(), Budget::Tokens(65_536))
        .micro_batch(Budget::Tokens(8192));
    for workers in [0, 2] {
        let steps = loader.clone().workers(workers).prefetch(4);
        let (tokens, seconds) =
            timed(|| steps.steps(0..samples)?.map(|step| Ok(step?.tokens)).sum::<Result<u64>>())?;
        let rate = tokens as f64 / seconds / 1e6;
        println!(
            "the loader gives {rate:.1} million tokens/s with {workers} workers, at {mean} tokens a sample"
        );
    }
    Ok(())
}

/// `tokenizers` gets the records in batches that are already in memory, and only they are timed.
fn building(path: &Path, tokenizer: &Path, files: &DataFiles) -> Result<()> {
    let ours = HfTokenizer::load(tokenizer)?;
    let (store, seconds) = timed(|| TokenStore::build_records(path, files, &ours))?;
    println!("a store of {} tokens is built in {seconds:.1} s", store.tokens());

    let theirs =
        tokenizers::Tokenizer::from_file(tokenizer.join("tokenizer.json")).map_err(Error::other)?;
    let (mut batch, mut bytes, mut baseline) = (Vec::new(), 0, 0.0);
    let mut encode = |batch: Vec<String>| {
        baseline += timed(|| theirs.encode_batch_fast(batch, true).map_err(Error::other))?.1;
        Ok(())
    };
    files.read(&mut |text| {
        batch.push(text.to_owned());
        bytes += text.len();
        if bytes < 1 << 23 {
            return Ok(());
        }
        bytes = 0;
        encode(std::mem::take(&mut batch))
    })?;
    encode(batch)?;
    println!(
        "`tokenizers` encodes the same in {baseline:.1} s, so the store takes {:.2}x",
        seconds / baseline
    );
    Ok(())
}
