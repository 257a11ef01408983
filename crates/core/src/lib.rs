//! The vocabulary of emberloom: the data traits, samples and batches, errors and seeds.
//!
//! Depend on the `emberloom` crate, which re-exports what is meant for users.

mod batch;
mod choice;
mod collator;
mod dataset;
mod error;
mod fingerprint;
mod memory;
mod plan;
mod sample;
mod sampler;
mod seed;
mod settings;
mod settings_file;
mod sharding;

#[doc(hidden)]
pub mod check;
#[doc(hidden)]
pub mod durable;
#[doc(hidden)]
pub mod unwind;

pub use batch::{BatchLayout, Spans, TokenBatch};
#[doc(hidden)]
pub use choice::choose;
pub use collator::{CollateContext, Collator};
pub use dataset::Dataset;
pub use error::{Error, ErrorKind, Result};
pub use fingerprint::{Fingerprint, FingerprintBuilder};
pub use memory::peak_memory;
#[doc(hidden)]
pub use memory::{held_memory, machine_memory, mapped_memory, memory_owner};
pub use plan::{Layout, Pack, PackingScheduler, Plan};
pub use sample::TokenSample;
pub use sampler::Sampler;
pub use seed::{Random, Seed};
pub use settings::Settings;
pub use settings_file::read_settings;
pub use sharding::{Shard, Sharding};
