//! emberloom's data path: files become records, records a token store, and a dataset becomes steps.
//!
//! Depend on the `emberloom` crate, which re-exports all of this.

mod adapter;
mod collator;
mod loader;
mod permutation;
mod sampler;
mod scheduler;
pub mod smiles;
mod source;
mod store;
mod tokenizer;

pub use adapter::{InMemory, Measured, Split, Subset};
pub use collator::{IdentityCollator, PackingCollator, PaddingCollator};
#[doc(hidden)]
pub use loader::LoaderDescription;
pub use loader::{Budget, LoadedStep, Loader, MicroBatch, Steps};
pub use sampler::{CyclicSampler, FullValidationSampler, PretrainingSampler};
pub use scheduler::DpBalanced;
pub use source::{Skipped, TextSource};
pub use store::{TokenCache, TokenStore};
pub use tokenizer::Tokenizer;
