//! The library as a user sees it. It is one binary, since each one takes a while to link.

mod best;
mod checkpoints;
mod code_dllm;
mod communicator;
mod config_flag;
mod context_parallel;
mod diagnosis;
mod diffusion;
mod example;
mod generate_flag;
mod generation;
#[cfg(any(feature = "cuda", feature = "vulkan"))]
mod gpu;
#[cfg(feature = "vulkan")]
mod gpu_counts;
mod hf_format;
mod inspect;
mod layouts;
mod learner;
mod llama;
mod loader;
#[cfg(feature = "mpi")]
mod mpi;
mod muon;
#[cfg(feature = "nccl")]
mod nccl;
mod parity;
mod plan;
mod precision;
mod ranks;
mod real_data;
mod reports;
mod resume;
mod settings_files;
mod smiles_files;
mod stored_formats;
mod support;
mod threads;
mod time_breakdown;
mod token_store;
mod train_tokenizer;
mod transformers;
mod unmasking;
