use std::fmt;
use std::path::Path;
use std::sync::Arc;

use emberloom_core::{Error, Fingerprint, Result};

use super::blueprint::Blueprint;
use super::count::TextSink;
use super::training::Training;
use super::{BpeKind, BpeProgress, BpeReport, progress};
use crate::{HfTokenizer, Skipped, TextSource, TokenCache};

/// Learns a tokenizer from text, on all cores and within a memory budget.
///
/// The same corpus and settings give the same file on any number of threads. While the words fit
/// the budget, the merges are those that Hugging Face's `tokenizers` learns.
#[derive(Clone)]
pub struct BpeTrainer {
    pub(super) blueprint: Blueprint,
    pub(super) is_like: bool,
    pub(super) vocab_size: usize,
    pub(super) special_tokens: Vec<String>,
    pub(super) min_frequency: u64,
    pub(super) alphabet_limit: Option<usize>,
    pub(super) longest_token: Option<usize>,
    pub(super) memory_mb: usize,
    pub(super) threads: Option<usize>,
    hold_out: bool,
    pub(super) progress: Arc<dyn Fn(BpeProgress) + Send + Sync>,
}

/// What [`BpeTrainer::train`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct TrainedBpe {
    /// The tokenizer, to use or to [save](HfTokenizer::save).
    pub tokenizer: HfTokenizer,
    /// What it was learnt from.
    pub report: BpeReport,
}

/// Raised when the same corpus and settings come to give another tokenizer.
const RULES_VERSION: u64 = 1;
/// Up to this many bytes, a corpus can spare nothing and is quickly read twice.
const SMALL_CORPUS: u64 = 32 << 20;

impl BpeTrainer {
    /// The memory budget unless [another](Self::memory_mb) is set.
    pub const DEFAULT_MEMORY_MB: usize = 4096;

    /// A trainer of a new tokenizer with `vocab_size` tokens in all.
    pub fn new(kind: BpeKind, vocab_size: usize) -> Self {
        Self {
            blueprint: kind.into(),
            is_like: false,
            vocab_size,
            special_tokens: Vec::new(),
            min_frequency: 1,
            alphabet_limit: None,
            longest_token: None,
            memory_mb: Self::DEFAULT_MEMORY_MB,
            threads: None,
            hold_out: false,
            progress: Arc::new(|_| {}),
        }
    }

    /// A trainer of a new vocabulary for a tokenizer that exists: a `tokenizer.json`, its folder, or
    /// a model on the Hub. It may be untrained.
    ///
    /// Its normalizer, pre-tokenizer, post-processor, decoder, added tokens and chat template are
    /// kept. The added tokens get the first ids, in their old order.
    pub fn like(tokenizer: impl AsRef<Path>, vocab_size: usize) -> Result<Self> {
        let blueprint = Blueprint::like(&crate::tokenizer::locate(tokenizer.as_ref())?)?;
        Ok(Self { blueprint, is_like: true, ..Self::new(BpeKind::default(), vocab_size) })
    }

    /// Gives these special tokens the first ids. The tokenizer's own follow, unless they are among them.
    #[must_use]
    pub fn special_tokens(self, tokens: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { special_tokens: tokens.into_iter().map(Into::into).collect(), ..self }
    }

    /// Stops at the first pair that occurs less often than this. The default is 1.
    #[must_use]
    pub fn min_frequency(self, count: u64) -> Self {
        Self { min_frequency: count.max(1), ..self }
    }

    /// Keeps only so many characters or atoms, the most frequent. Others are encoded as bytes, in
    /// pieces or as the unknown token.
    ///
    /// With byte fallback the default is half of the vocabulary. Otherwise there is no limit.
    #[must_use]
    pub fn alphabet_limit(self, symbols: impl Into<Option<usize>>) -> Self {
        Self { alphabet_limit: symbols.into(), ..self }
    }

    /// Limits a token to so many bytes, characters or atoms: whichever it is made of.
    #[must_use]
    pub fn longest_token(self, symbols: impl Into<Option<usize>>) -> Self {
        Self { longest_token: symbols.into(), ..self }
    }

    /// Sets the memory for reading, counting and merging, in units of 2<sup>20</sup> bytes.
    ///
    /// If the words need more, a random few of the rarest stand for the rest. A budget that is too
    /// small to work is refused before anything is read.
    #[must_use]
    pub fn memory_mb(self, megabytes: usize) -> Self {
        Self { memory_mb: megabytes, ..self }
    }

    /// Sets the number of threads. The default is one for each core.
    ///
    /// At most one is used for each 16 MB of the budget.
    #[must_use]
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { threads: threads.into(), ..self }
    }

    /// Whether to measure [compression](BpeReport::bytes_per_token) on text that is kept out of
    /// training: a twentieth of the corpus, and at most 1 MB.
    ///
    /// A corpus of up to 32 MB is then trained on a second time, whole.
    #[must_use]
    pub fn hold_out(self, hold_out: bool) -> Self {
        Self { hold_out, ..self }
    }

    /// Calls `observer` at the start of each phase, and often within it.
    #[must_use]
    pub fn on_progress(self, observer: impl Fn(BpeProgress) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(observer), ..self }
    }

    /// Shows the progress on stderr: as a bar on a terminal, and elsewhere as lines.
    #[must_use]
    pub fn show_progress(self) -> Self {
        self.on_progress(progress::on_stderr())
    }

    /// Checks the settings, as training does before it reads anything.
    pub fn check(&self) -> Result<()> {
        Training::new(self).map(drop)
    }

    /// Learns from every record of `source`.
    pub fn train(&self, source: &(impl TextSource + ?Sized)) -> Result<TrainedBpe> {
        let training = Training::new(self)?;
        let run = |hold_out| training.run(|sink| source.read(&mut |text| sink(text, 1)), hold_out);
        let mut trained = run(self.hold_out)?;
        let BpeReport { bytes, held_out_bytes, bytes_per_token, .. } = trained.report;
        if held_out_bytes > 0 && bytes <= SMALL_CORPUS {
            drop(trained);
            trained = run(false)?;
            trained.report = BpeReport { held_out_bytes, bytes_per_token, ..trained.report };
            let note = "the held-out text was trained on too, once it had been measured";
            trained.report.notes.push(note.into());
        }
        (self.progress)(BpeProgress::Done);
        Ok(trained)
    }

    /// The tokenizer that [`train`](Self::train) gives, from `cache` if it was trained before on the
    /// same records with the same settings. A program that resumes then does not train it again.
    pub fn train_cached(
        &self,
        source: &(impl TextSource + ?Sized),
        cache: &TokenCache,
    ) -> Result<HfTokenizer> {
        let mut key = Fingerprint::builder();
        key.bytes("bpe").number(RULES_VERSION).part(source.content_id()?);
        key.bytes(self.blueprint.outline()?).bytes(format!("{:?}", self.special_tokens));
        let limits = [self.alphabet_limit, self.longest_token].map(|it| it.unwrap_or(usize::MAX));
        for number in
            limits.into_iter().chain([self.vocab_size, self.memory_mb, self.hold_out.into()])
        {
            key.number(number as u64);
        }
        let train = || Ok(self.train(source)?.tokenizer.json().to_owned());
        self.blueprint.load(cache.remember(key.number(self.min_frequency).finish(), train)?)
    }

    /// Learns from texts that each count so many times, such as a table of word frequencies.
    pub fn train_counted(
        &self,
        texts: impl IntoIterator<Item = (impl AsRef<str>, u64)>,
    ) -> Result<TrainedBpe> {
        if self.hold_out {
            return Err(Error::setting("hold_out", true, "counted texts cannot be held out"));
        }
        let read = |sink: &mut TextSink<'_>| {
            let mut texts = texts.into_iter().filter(|&(_, times)| times > 0);
            texts.try_for_each(|(text, times)| sink(text.as_ref(), times))?;
            Ok(Skipped::default())
        };
        let trained = Training::new(self)?.run(read, false)?;
        (self.progress)(BpeProgress::Done);
        Ok(trained)
    }
}

impl fmt::Debug for BpeTrainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BpeTrainer")
            .field("vocab_size", &self.vocab_size)
            .field("memory_mb", &self.memory_mb)
            .finish_non_exhaustive()
    }
}
