//! emberloom's language models, their losses, generation, and export for Transformers.
//!
//! Depend on the `emberloom` crate, which re-exports all of this.

mod causal_lm;
mod generation;
mod gpt2;
mod init;
mod language_model;
mod pass;
mod prediction;
mod unmasking;

pub use causal_lm::CausalLm;
pub use generation::Generation;
pub use gpt2::{Gpt2, Gpt2Config};
pub use language_model::LanguageModel;
pub use pass::Pass;
pub use prediction::Prediction;
pub use unmasking::{Blanks, Unmasking, UnmaskingOrder, UnmaskingStep};
