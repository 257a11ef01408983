//! Training tokenizers.

mod budget;
mod kinds;
mod like;
mod merges;
#[path = "../python/mod.rs"]
mod python;
mod support;
mod transformers;
