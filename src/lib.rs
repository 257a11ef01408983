//! Fast, exact language-model training on [Burn](burn), as a library.
//!
//! Data flows one way, and each arrow is a trait that you can implement:
//!
//! ```text
//! Dataset -> Sampler -> PackingScheduler -> Collator -> Objective -> Communicator -> Optimizer
//! \-------------------- Loader -------------------/    \--------------- Learner -------------/
//! ```
//!
//! 1. Implement [`Dataset`], or read files with [`DataFiles`] or [`smiles::SmilesFiles`].
//! 2. Turn text into a [`TokenStore`] with a [`Tokenizer`] and a [`TokenCache`]. The module [`bpe`]
//!    trains tokenizers.
//! 3. Cut it into steps with a [`Loader`].
//! 4. Hand that to a [`Learner`], with a model such as [`Gpt2`], [`Llama`] or a [`Pretrained`] one,
//!    and an [`Objective`] such as [`CausalLm`] or [`MaskedDiffusion`]. Any Burn module will do.
//! 5. Sample with [`Generation`] or [`Unmasking`], or [export](Pretrained::export) the model for
//!    Transformers.
//!
//! A whole program:
//!
//! ```no_run
#![doc = include_str!("../examples/custom_dataset.rs")]
//! ```
//!
//! The feature `hub`, on by default, adds the Hugging Face Hub. With `mpi`, a program runs on
//! [many ranks](World).
//! The features `cuda` and `vulkan` add those devices to [`DeviceChoice`]. With `autotune`, Burn
//! tries many kernels for each product on a GPU, which takes minutes at every start.
//! `nccl` implies `mpi` and `cuda`, and has the ranks' tensors go from GPU to GPU and not through
//! host memory. It has never run on a GPU.

mod open_dllm;
mod pretrained;

pub use burn;
pub use emberloom_compute::{
    Communicator, DeviceChoice, Footprint, GpuProfile, GpuProfiler, Hardware, KernelProfile,
    LossSum, Objective, Precision, RankGroup, Recompute, SingleProcess, StepContext,
    describe_device,
};
pub use emberloom_core::{
    BatchLayout, CollateContext, Collator, Dataset, Error, ErrorKind, Fingerprint,
    FingerprintBuilder, Layout, Pack, PackingScheduler, Plan, Random, Result, Sampler, Seed,
    Settings, Shard, Sharding, Spans, TokenBatch, TokenSample, peak_memory, read_settings,
};
pub use emberloom_data::*;
pub use emberloom_distributed::*;
pub use emberloom_models::*;

pub use self::open_dllm::OpenDllm;
pub use self::pretrained::Pretrained;

/// The fused operations, for models of your own.
pub mod kernels {
    pub use emberloom_compute::kernels::{
        Activation, Heads, Implementation, Kernels, KeyValueCache, Rotation, TargetWeight,
        Visibility,
    };
}

/// What most training programs need.
pub mod prelude {
    pub use crate::{
        AdamW, Blanks, Budget, CausalLm, DataFiles, Dataset, DeviceChoice, Error, Generation,
        Gpt2Config, HfTokenizer, HtmlReport, InMemory, LanguageModel, Learner, LlamaConfig, Loader,
        MaskedDiffusion, Muon, PackingCollator, Pretrained, Progress, Result, RunLength,
        RunSettings, Schedule, Split, StopOnSignal, TensorBoard, TokenCache, Tokenizer, Unmasking,
        World,
    };
}
