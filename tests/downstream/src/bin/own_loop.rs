//! Takes packed batches from the loader alone, as each of several ranks, and resumes from a cursor.

use std::path::{Path, PathBuf};
use std::{env, fs};

use emberloom::TokenBatch;
use emberloom::adapter::Measured;
use emberloom::prelude::*;

const DOCUMENTS: u32 = 100;
const EPOCHS: u64 = 2;
const RANKS: usize = 3;
const CAPACITY: usize = 48;

/// Each document repeats its own number.
fn document(number: u32) -> TokenSample {
    TokenSample::new(vec![number; 2 + number as usize * 7 % 30])
}

/// The batches of up to `steps` more steps, from the cursor in the file `cursor` if there is one.
fn consume(rank: usize, cursor: &Path, steps: usize) -> Result<Vec<TokenBatch>> {
    let documents: InMemory<_> = (0..DOCUMENTS).map(document).collect();
    let documents = Measured::new(documents, TokenSample::len)?;
    let loader = Loader::new(documents, PackingCollator::new(), Budget::Tokens(256))
        .micro_batch(Budget::Tokens(CAPACITY))
        .rank(rank, RANKS)
        .seed(7);
    loader.check()?;

    let data = format!("{} ", loader.fingerprint());
    let start = match cursor.exists() {
        true => match fs::read_to_string(cursor)?.strip_prefix(&data) {
            Some(position) => position.parse().map_err(Error::other)?,
            None => return Err(Error::data("the cursor was saved for other data")),
        },
        false => 0,
    };
    let end = EPOCHS * loader.dataset().len() as u64;
    let mut batches = Vec::new();
    for step in loader.steps(start..end)?.take(steps) {
        let step = step?;
        batches.extend(step.micro_batches.into_iter().map(|micro_batch| micro_batch.batch));
        fs::write(cursor, format!("{data}{}", step.positions.end))?;
    }
    Ok(batches)
}

fn main() -> Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).expect("give a new folder"));
    fs::create_dir_all(&folder)?;

    let mut seen = [0; DOCUMENTS as usize];
    for rank in 0..RANKS {
        let unbroken = consume(rank, &folder.join(format!("unbroken-{rank}")), usize::MAX)?;
        let cursor = folder.join(format!("resumed-{rank}"));
        let parts = [consume(rank, &cursor, 5)?, consume(rank, &cursor, usize::MAX)?];
        assert!(parts.iter().all(|part| !part.is_empty()));
        assert_eq!(parts.concat(), unbroken);

        for batch in unbroken {
            assert!(batch.tokens().len() <= CAPACITY);
            for rows in batch.spans().ranges() {
                seen[batch.tokens()[rows.start] as usize] += 1;
            }
        }
    }
    assert_eq!(seen, [EPOCHS; DOCUMENTS as usize]);
    println!("{RANKS} ranks saw each document {EPOCHS} times, with and without a stop");
    Ok(())
}
