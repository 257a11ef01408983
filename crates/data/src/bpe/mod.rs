//! Trains byte-pair-encoding tokenizers on a corpus of any size, within a memory budget.
//!
//! ```no_run
//! use emberloom_data::DataFiles;
//! use emberloom_data::bpe::{BpeKind, BpeTrainer};
//!
//! let trainer = BpeTrainer::new(BpeKind::ByteLevel, 32_000).memory_mb(512);
//! let trained = trainer.train(&DataFiles::open(["corpus"])?)?;
//! trained.tokenizer.save("tokenizer")?;
//! println!("{}", trained.report);
//! # Ok::<(), emberloom_core::Error>(())
//! ```

// Texts are `split` into words, which are `count`ed, spelled in an `alphabet` and `merge`d into a
// `vocabulary`. A `blueprint` is the rest of the tokenizer.
mod alphabet;
mod blueprint;
mod budget;
mod count;
mod held_out;
mod merge;
mod pages;
mod progress;
mod report;
mod split;
mod trainer;
mod training;
mod vocabulary;

pub use self::blueprint::BpeKind;
pub use self::progress::BpeProgress;
pub use self::report::BpeReport;
pub use self::trainer::{BpeTrainer, TrainedBpe};
