//! Training tokenizers.

mod budget;
mod kinds;
mod like;
mod merges;
mod support;
mod transformers;
