//! emberloom's data path: files become records, records a token store, and a dataset becomes steps.
//!
//! Depend on the `emberloom` crate, which re-exports all of this.

mod adapter;
pub mod bpe;
pub mod chat;
mod collator;
mod found_code;
#[cfg(feature = "hub")]
pub mod hub;
pub mod humaneval;
mod loader;
pub mod megatron;
pub mod mock;
mod model_folder;
mod permutation;
mod record;
mod sampler;
mod scheduler;
pub mod smiles;
mod source;
mod store;
mod tokenizer;

pub use adapter::*;
pub use collator::*;
pub use found_code::{FoundCode, find_source_code};
pub use loader::{Budget, LoadedStep, Loader, MicroBatch, Steps};
#[doc(hidden)]
pub use loader::{LengthSummary, LoaderDescription, StepSurvey};
#[doc(hidden)]
pub use model_folder::locate_model;
pub use record::{Record, RecordSource};
pub use sampler::*;
pub use scheduler::*;
pub use source::*;
pub use store::*;
pub use tokenizer::*;
