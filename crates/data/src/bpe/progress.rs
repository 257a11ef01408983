use std::fmt;
use std::io::{self, Write};
use std::mem::{self, Discriminant};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

const TIME_BETWEEN_LINES: Duration = Duration::from_secs(10);

/// How far a [`BpeTrainer`](super::BpeTrainer) has come. The phases come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BpeProgress {
    /// The corpus is being read and its words counted.
    #[non_exhaustive]
    Counting {
        /// The bytes of text so far.
        bytes: u64,
    },
    /// Merges are being learnt.
    #[non_exhaustive]
    Merging {
        /// The size of the vocabulary so far.
        tokens: usize,
        /// The size that was asked for.
        vocab_size: usize,
    },
    /// The held-out text is being encoded. A small corpus is then trained on again, whole.
    Measuring,
    /// The tokenizer is ready.
    Done,
}

impl fmt::Display for BpeProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Counting { bytes: 0 } => f.write_str("counting words"),
            Self::Counting { bytes } => write!(f, "counting words: {}", HumanBytes(bytes)),
            Self::Merging { tokens, vocab_size } => {
                let [tokens, size] = [tokens, vocab_size].map(|count| HumanCount(count as u64));
                write!(f, "learning merges: {tokens} of {size} tokens")
            }
            Self::Measuring => f.write_str("encoding held-out text"),
            Self::Done => f.write_str("the tokenizer is ready"),
        }
    }
}

/// Shows progress on stderr: in place on a terminal, and elsewhere as a line for each phase and
/// every ten seconds.
pub(super) fn on_stderr() -> impl Fn(BpeProgress) + Send + Sync {
    let style = |text| ProgressStyle::with_template(text).expect("the template is valid");
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    let last_line = Mutex::new(None::<(Discriminant<BpeProgress>, Instant)>);
    move |progress| {
        if progress == BpeProgress::Done {
            return bar.finish_and_clear();
        }
        let (phase, mut last_line) = (mem::discriminant(&progress), last_line.lock().unwrap());
        let is_new = last_line.is_none_or(|(last, _)| last != phase);
        if is_new || last_line.is_some_and(|(_, time)| time.elapsed() >= TIME_BETWEEN_LINES) {
            *last_line = Some((phase, Instant::now()));
            if bar.is_hidden() {
                // A closed stderr is no reason to stop.
                drop(writeln!(io::stderr(), "{progress}"));
            }
        }
        if let BpeProgress::Merging { tokens, vocab_size } = progress {
            bar.set_style(style("{bar:20} {wide_msg}"));
            bar.set_length(vocab_size as u64);
            bar.set_position(tokens as u64);
        } else if is_new {
            bar.set_style(style("{elapsed_precise} {wide_msg}"));
        }
        bar.set_message(progress.to_string());
    }
}
