//! One pass from a corpus to a tokenizer.

use std::collections::BTreeSet;

use emberloom_core::check::at_least_one;
use emberloom_core::{Error, Result, peak_memory};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::alphabet::Alphabet;
use super::blueprint::Blueprint;
use super::budget::{Budget, overrun};
use super::count::{TextSink, WordCounts};
use super::held_out::HeldOut;
use super::merge::{self, Merger};
use super::split::{LONGEST_WORD, Splitter};
use super::vocabulary::Vocabulary;
use super::{BpeProgress, BpeReport, BpeTrainer, TrainedBpe};
use crate::Skipped;

/// It leaves a pair's count room in 64 bits, whatever normalizing and sampling add.
const MOST_BYTES: u64 = 1 << 56;
/// Progress is told after so many bytes, and so many tokens.
const BYTES_BETWEEN_NEWS: u64 = 1 << 20;
const TOKENS_BETWEEN_NEWS: usize = 64;

pub(super) struct Training<'a> {
    settings: &'a BpeTrainer,
    blueprint: Blueprint,
    splitter: Splitter,
    budget: Budget,
    pool: ThreadPool,
    /// The tokens before the alphabet.
    first_tokens: Vocabulary,
    required: BTreeSet<String>,
    alphabet_limit: usize,
}

impl<'a> Training<'a> {
    /// Checks all that can be checked without the corpus.
    pub(super) fn new(settings: &'a BpeTrainer) -> Result<Self> {
        at_least_one("the longest token", settings.longest_token.unwrap_or(1))?;
        at_least_one("threads", settings.threads.unwrap_or(1))?;
        let (size, mut blueprint) = (settings.vocab_size, settings.blueprint.clone());
        let budget = Budget::new(settings.memory_mb, size)?;
        blueprint.lead_with(&settings.special_tokens)?;
        let splitter = Splitter::new(blueprint.without_vocabulary()?)?;
        if let Some(token) =
            settings.special_tokens.iter().find(|it| !splitter.decodes_unchanged(it))
        {
            let problem =
                "this tokenizer would decode it as other text; spell it in printable ASCII";
            return Err(Error::setting("a special token", format!("{token:?}"), problem));
        }

        let first_tokens = blueprint.first_tokens(settings.longest_token.unwrap_or(usize::MAX));
        let (required, mut least) =
            (Alphabet::required(&blueprint, splitter.space()), first_tokens.clone());
        Alphabet::of(&required, &blueprint, &mut least)?;
        if size < least.len() {
            let problem = format!("the special tokens and the least alphabet take {}", least.len());
            return Err(Error::setting("the vocabulary size", size, problem));
        }
        let alphabet_limit = match settings.alphabet_limit {
            Some(limit) if limit < required.len() => {
                let problem = format!("this tokenizer needs {} symbols", required.len());
                return Err(Error::setting("the alphabet limit", limit, problem));
            }
            Some(limit) => limit,
            None if blueprint.has_byte_fallback() => (size / 2).min(size - first_tokens.len()),
            None => usize::MAX,
        };

        let threads = settings.threads.unwrap_or_else(rayon::current_num_threads);
        let pool = ThreadPoolBuilder::new().num_threads(threads.min(budget.threads)).build();
        let pool = pool.map_err(|error| Error::other(error).context("cannot start threads"))?;
        Ok(Self {
            settings,
            blueprint,
            splitter,
            budget,
            pool,
            first_tokens,
            required,
            alphabet_limit,
        })
    }

    pub(super) fn run(
        &self,
        read: impl FnOnce(&mut TextSink<'_>) -> Result<Skipped>,
        hold_out: bool,
    ) -> Result<TrainedBpe> {
        let mut report = BpeReport { notes: self.blueprint.notes.clone(), ..BpeReport::default() };
        let mut held_out = hold_out.then(HeldOut::default);
        let read = |sink: &mut TextSink<'_>| self.read(read, sink, held_out.as_mut(), &mut report);
        let (mut counts, ()) = WordCounts::of(read, &self.splitter, &self.budget, &self.pool)?;
        self.pool.install(|| counts.thin(self.budget.merging, merge::cost))?;
        report.learnt_share = counts.share().ok_or_else(|| {
            Error::data(format!("there is no text to learn from in {} records", report.records))
        })?;
        self.note_words(&counts, &mut report);

        let vocabulary = self.learn(counts, &mut report.notes)?;
        report.vocab_size = vocabulary.len();
        let tokenizer = self.blueprint.build(vocabulary)?;

        if let Some(held_out) = held_out.filter(|held_out| held_out.text_bytes() > 0) {
            (self.settings.progress)(BpeProgress::Measuring);
            let bytes = held_out.text_bytes();
            let tokens = self.pool.install(|| held_out.tokens(&tokenizer, &self.splitter))?;
            report.held_out_bytes = bytes;
            report.bytes_per_token = (tokens > 0).then(|| bytes as f64 / tokens as f64);
            report.learnt_share *= 1.0 - bytes as f64 / report.bytes as f64;
        } else if hold_out {
            report.notes.push("the corpus has too few distinct texts to hold any out".into());
        }
        Ok(TrainedBpe { tokenizer, report })
    }

    /// Passes the corpus on to `train`, less what is held out.
    fn read(
        &self,
        read: impl FnOnce(&mut TextSink<'_>) -> Result<Skipped>,
        train: &mut TextSink<'_>,
        mut held_out: Option<&mut HeldOut>,
        report: &mut BpeReport,
    ) -> Result<()> {
        let (mut longest, mut next_news, peak_before) = (0, BYTES_BETWEEN_NEWS, peak_memory());
        (self.settings.progress)(BpeProgress::Counting { bytes: 0 });
        report.skipped = read(&mut |text, times| {
            report.records += 1;
            report.bytes = report.bytes.saturating_add(times.saturating_mul(text.len() as u64));
            if report.bytes > MOST_BYTES {
                return Err(Error::data("the texts count for over 2^56 bytes; divide the counts"));
            }
            if report.bytes >= next_news {
                (self.settings.progress)(BpeProgress::Counting { bytes: report.bytes });
                next_news = report.bytes + BYTES_BETWEEN_NEWS;
            }
            longest = longest.max(text.len());
            match &mut held_out {
                Some(held_out) => held_out.offer(text, train),
                None => train(text, times),
            }
        })?;
        if let Some(taken) = overrun(self.settings.memory_mb, peak_before) {
            report.notes.push(format!(
                "reading took memory to {taken} MB, over the budget. A record is held whole (the longest has {} KB), and so is a page of a Parquet file: for long documents, write those with pyarrow's write_batch_size=8",
                longest >> 10
            ));
        }
        held_out.map_or(Ok(()), |held_out| held_out.finish(report.bytes, train))
    }

    fn note_words(&self, counts: &WordCounts, report: &mut BpeReport) {
        if self.settings.is_like && self.splitter.splits_at_word_starts() {
            let note = "the tokenizer does not split words, so for counting the text was split at word starts";
            report.notes.push(note.into());
        }
        if counts.cuts > 0 {
            let note =
                format!("words of over {LONGEST_WORD} symbols were cut, in {} places", counts.cuts);
            report.notes.push(note);
        }
        if report.learnt_share < 1.0 {
            report.notes.push(format!(
                "the words did not fit in {} MB, so some of the rarest stood for the others, which were dropped",
                self.settings.memory_mb
            ));
        }
    }

    fn learn(&self, counts: WordCounts, notes: &mut Vec<String>) -> Result<Vocabulary> {
        let (vocab_size, mut vocabulary) = (self.settings.vocab_size, self.first_tokens.clone());
        let (required, limit) = (self.required.clone(), self.alphabet_limit);
        let alphabet =
            Alphabet::choose(&counts, &self.blueprint, required, limit, &mut vocabulary)?;
        if vocabulary.len() > vocab_size {
            let problem = format!(
                "the special tokens and the corpus's alphabet take {}; raise it, or limit the alphabet",
                vocabulary.len()
            );
            return Err(Error::setting("the vocabulary size", vocab_size, problem));
        }
        if alphabet.left_out > 0 {
            let count = alphabet.left_out;
            notes.push(format!(
                "the alphabet is limited to {limit} symbols, which leaves out {count}"
            ));
        }

        let tell = |tokens| (self.settings.progress)(BpeProgress::Merging { tokens, vocab_size });
        tell(vocabulary.len());
        let least_count = self.settings.min_frequency;
        let mut merger = Merger::new(counts, &alphabet, least_count, self.budget.merging)?;
        while vocabulary.len() < vocab_size && merger.step(&mut vocabulary) {
            if vocabulary.len().is_multiple_of(TOKENS_BETWEEN_NEWS) {
                tell(vocabulary.len());
            }
        }
        if vocabulary.len() < vocab_size {
            let (tokens, why) = (vocabulary.len(), "no pair is left that may be merged");
            notes.push(format!(
                "the vocabulary has {tokens} tokens and not {vocab_size}, since {why}"
            ));
        }
        Ok(vocabulary)
    }
}
