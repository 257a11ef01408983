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
//!
//! Only what these pages show is kept stable. Hidden items, and the crates `emberloom-*`, may change
//! in any release.

#[cfg(doctest)]
mod manual;
mod open_dllm;
mod pretrained;

pub use burn;
pub use emberloom_compute::{
    Communicator, DeviceChoice, Footprint, Hardware, LossSum, Objective, Precision, RankGroup,
    Recompute, StepContext,
};
pub use emberloom_core::{
    BatchLayout, CollateContext, Collator, Dataset, Error, ErrorKind, Fingerprint,
    FingerprintBuilder, Random, Result, Sampler, Seed, Settings, Spans, TokenBatch, TokenSample,
    read_settings,
};
#[cfg(feature = "hub")]
pub use emberloom_data::hub;
pub use emberloom_data::{
    Budget, CyclicSampler, DataFiles, Encoded, FullValidationSampler, HfTokenizer,
    IdentityCollator, InMemory, LoadedStep, Loader, MicroBatch, PackingCollator, PaddingCollator,
    PretrainingSampler, Record, RecordSource, Skipped, Split, Steps, TextSource, TokenCache,
    TokenStore, Tokenizer, arrow60, bpe, chat, humaneval, megatron, mock, smiles,
};
pub use emberloom_distributed::{
    AdamW, Bottleneck, Callback, Control, Decay, Event, HtmlReport, Learner, MemoryPlan, Muon,
    Optimizer, Outcome, Progress, RunLength, RunPlan, RunSettings, Schedule, SkipReason,
    StepReport, StopOnSignal, TensorBoard, ValidationReport, World, load_weights,
};
pub use emberloom_models::{
    Blanks, CausalLm, ExportFormat, Generation, Gpt2, Gpt2Config, HfModel, LanguageModel, Llama,
    LlamaConfig, MaskedDiffusion, Pass, Prediction, RopeScaling, Unmasking, UnmaskingOrder,
    UnmaskingStep, WeightType, Weighting,
};

pub use self::open_dllm::OpenDllm;
pub use self::pretrained::Pretrained;

/// Datasets made of others: mapped, selected, cut and blended.
pub mod adapter {
    pub use emberloom_data::{
        Blend, BlendSummary, Concat, EndPadded, LimitSummary, Limited, Map, Measured, SourceUse,
        Subset, Windows,
    };
}

/// The fused operations, for models of your own.
pub mod kernels {
    pub use emberloom_compute::kernels::{
        Activation, Heads, Implementation, Kernels, Rotation, TargetWeight, Visibility,
    };
}

/// Settings by parameter, and what an [`Optimizer`] of your own works with.
pub mod optimizer {
    pub use emberloom_distributed::{Parameter, ParameterGroup, ParameterState, UpdateContext};
}

/// How the samples of a step are placed on ranks and in micro-batches.
pub mod packing {
    pub use emberloom_core::{Layout, Pack, PackingScheduler, Plan, Shard, Sharding};
    pub use emberloom_data::{CostModel, DpBalanced, DynamicCp, PlanQuality, SchedulerChoice};
}

/// Padded sequences and images, for collators of your own.
pub mod padding {
    pub use emberloom_data::{Image, PadTo, PaddedImages, PaddedSequences};
}

/// Where time and memory go.
pub mod profile {
    pub use emberloom_compute::{GpuProfile, GpuProfiler, KernelProfile, describe_device};
    pub use emberloom_core::peak_memory;
    pub use emberloom_distributed::{KernelTime, Phase, PhaseTime, TimeBreakdown};
}

/// What [`DataFiles`] finds in files, and source code to try things on.
pub mod source {
    pub use emberloom_data::{FileDescription, FileFormat, FoundCode, find_source_code};
}

/// What most training programs need.
pub mod prelude {
    // Burn's derives expand to paths that start with `burn`.
    pub use crate::burn;
    pub use crate::{
        AdamW, Blanks, Budget, CausalLm, CollateContext, Collator, DataFiles, Dataset,
        DeviceChoice, Error, Generation, Gpt2Config, HfTokenizer, HtmlReport, InMemory,
        LanguageModel, Learner, LlamaConfig, Loader, LossSum, MaskedDiffusion, Muon, Objective,
        PackingCollator, Pretrained, Progress, Result, RunLength, RunSettings, Schedule, Split,
        StepContext, StopOnSignal, TensorBoard, TokenCache, TokenSample, Tokenizer, Unmasking,
        World,
    };
}
