//! Tokenizes a source into a store's file, in parallel and in bounded memory.

use std::io;
use std::path::Path;

use emberloom_core::{Error, Result, durable, unwind};
use rayon::prelude::*;

use super::writer::Writer;
use crate::tokenizer::Rejection;
use crate::{Encoded, Record, RecordSource, Skipped, Tokenizer};

/// Records are tokenized once there are this many bytes of them, or this many records.
const CHUNK_BYTES: usize = 4 << 20;
const CHUNK_RECORDS: usize = 1 << 16;

pub(super) fn build(
    path: &Path,
    source: &(impl RecordSource + ?Sized),
    tokenizer: &dyn Tokenizer,
) -> Result<()> {
    let failed = |error| Error::io("write", path, error);
    durable::replace_with(path, |file| {
        let mut writer = Writer::new(file, durable::folder_of(path), tokenizer).map_err(failed)?;
        let (mut chunk, mut losses) = (Chunk::default(), Losses::default());
        let mut flush = |chunk: &mut Chunk| {
            let records = std::mem::take(chunk).encode(tokenizer);
            let records = records.map_err(|error| locate(error, source, tokenizer))?;
            records.into_iter().try_for_each(|it| losses.sift(it, &mut writer)).map_err(failed)
        };

        // A chunk's failure is kept from the source, which would blame the record at hand for it.
        let mut failure = None;
        let skipped = source.records(&mut |record| {
            if chunk.push(record)
                && let Err(error) = flush(&mut chunk)
            {
                failure = Some(error);
                return Err(Error::data("stopped"));
            }
            Ok(())
        });
        let mut skipped = failure.map_or(skipped, Err)?;
        flush(&mut chunk)?;
        losses.report(writer.samples())?;
        add(&mut skipped, &losses.skipped);
        writer.finish(skipped, losses.omitted).map_err(failed)
    })
}

/// Finds the address of the record that cannot be encoded, by going through the source again.
fn locate(error: Error, source: &(impl RecordSource + ?Sized), tokenizer: &dyn Tokenizer) -> Error {
    source.records(&mut |record| encode(&record, tokenizer).map(drop)).err().unwrap_or(error)
}

fn encode(record: &Record, tokenizer: &dyn Tokenizer) -> Result<Encoded> {
    let mut encoded = unwind::catch(|| tokenizer.encode_record(record))?;
    let Ok(sample) = &encoded.outcome else { return Ok(encoded) };
    let size = tokenizer.vocab_size();
    if let Some(id) = sample.tokens().iter().find(|&&id| id as usize >= size) {
        let message = match record {
            Record::Tokens(_) => format!(
                "the row has id {id}, but the vocabulary has {size}; use the tokenizer that made it"
            ),
            _ => format!("the tokenizer gave id {id}, but its vocabulary has {size}"),
        };
        return Err(Error::data(message));
    }
    // The first token is never a target.
    if matches!(record, Record::Chat(_)) && !(1..sample.len()).any(|at| sample.is_trained(at)) {
        encoded.outcome = Err(Rejection {
            reason: "chats with nothing to learn",
            cause: Error::data("it has no assistant turn of which the template writes anything"),
        });
    }
    Ok(encoded)
}

#[derive(Default)]
struct Chunk {
    records: Vec<Record>,
    bytes: usize,
}

impl Chunk {
    /// Returns whether the chunk is now full.
    fn push(&mut self, record: Record) -> bool {
        self.bytes += match &record {
            Record::Text(text) => text.len(),
            Record::Chat(chat) => serde_json::to_vec(chat).map_or(0, |json| json.len()),
            Record::Tokens(sample) => size_of_val(sample.tokens()),
        };
        self.records.push(record);
        self.bytes >= CHUNK_BYTES || self.records.len() >= CHUNK_RECORDS
    }

    fn encode(self, tokenizer: &dyn Tokenizer) -> Result<Vec<Encoded>> {
        self.records.par_iter().map(|record| encode(record, tokenizer)).collect()
    }
}

/// What the tokenizer did not turn into samples.
#[derive(Default)]
struct Losses {
    skipped: Skipped,
    omitted: Skipped,
    /// The cause for the first record that was skipped, with its number.
    first: Option<Error>,
}

impl Losses {
    /// Writes a record's sample, and counts the rest.
    fn sift(&mut self, encoded: Encoded, writer: &mut Writer<'_>) -> io::Result<()> {
        add(&mut self.omitted, &encoded.omitted);
        match encoded.outcome {
            Ok(sample) => writer.push(&sample)?,
            Err(Rejection { reason, cause }) => {
                self.skipped.count(reason);
                let number = writer.samples() + 1;
                self.first.get_or_insert_with(|| cause.context(format_args!("record {number}")));
            }
        }
        Ok(())
    }

    fn report(&self, samples: usize) -> Result<()> {
        if self.omitted.total() > 0 {
            tracing::warn!("the tokenizer left out {}", self.omitted);
        }
        let Some(first) = &self.first else { return Ok(()) };
        let message = format!("the tokenizer skipped {}; the first is {first}", self.skipped);
        if samples == 0 {
            return Err(Error::data(format!("no record is left to train on: {message}")));
        }
        tracing::warn!("{message}");
        Ok(())
    }
}

fn add(total: &mut Skipped, more: &Skipped) {
    for (reason, count) in more.iter() {
        (0..count).for_each(|_| total.count(reason));
    }
}
