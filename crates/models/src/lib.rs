//! emberloom's language models, their losses, generation, and Hugging Face's format.
//!
//! Depend on the `emberloom` crate, which re-exports all of this.

mod causal_lm;
mod checks;
mod decoder;
mod generation;
mod gpt2;
mod hf;
mod init;
mod language_model;
mod layers;
mod llama;
mod masked_diffusion;
mod pass;
mod prediction;
mod share;
mod unmasking;

pub use causal_lm::CausalLm;
pub use generation::Generation;
pub use gpt2::{Gpt2, Gpt2Config};
pub use hf::{ExportFormat, HfModel, WeightType};
pub use language_model::LanguageModel;
pub use llama::{Llama, LlamaConfig, RopeScaling};
pub use masked_diffusion::{MaskedDiffusion, Weighting};
pub use pass::Pass;
pub use prediction::Prediction;
pub use unmasking::{Blanks, Unmasking, UnmaskingOrder, UnmaskingStep};
