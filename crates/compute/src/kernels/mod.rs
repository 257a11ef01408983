//! The fused operations that models are built from.
//!
//! Each lives in a folder with its public method and its checks (`mod.rs`), a few lines of plain
//! Burn that define it (`reference.rs`), and the fast code, with its own backward pass (`cpu.rs` and `gpu.rs`).

mod adamw;
mod attention;
mod cached_attention;
mod call;
mod cpu;
mod cross_entropy;
mod embedding;
mod gelu;
#[cfg(feature = "gpu")]
mod gpu;
mod heads;
mod layer_norm;
mod linear;
mod muon;
mod rms_norm;
mod rope;
mod scale;
mod squared_norm;
mod swiglu;
#[cfg(test)]
mod testing;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::Tensor;
use burn::tensor::Device;
use emberloom_core::Result;
use serde::Serialize;

#[doc(hidden)]
pub use self::adamw::{AdamWStep, AdamWUpdate};
pub use self::attention::Visibility;
pub use self::cached_attention::KeyValueCache;
use self::cpu::{Cpu, Isa};
pub use self::cross_entropy::TargetWeight;
pub use self::heads::Heads;
#[doc(hidden)]
pub use self::muon::{MuonStep, MuonUpdate};
pub use self::rope::Rotation;
use crate::{KernelTimer, Precision};

/// Fused operations on packed `[rows, width]` activations, which work under Burn's autodiff.
///
/// On the CPU in f32 and on GPUs they run emberloom's own kernels, whose sums keep one order: they give
/// the same bits on any number of threads. Anywhere else they run their references, written in plain
/// Burn. No dimension may be 0.
///
/// A result has the type of the activations that went in. On a GPU that may be a
/// [lower one](Self::lowered), while parameters and their gradients stay f32.
///
/// It keeps buffers for reuse, so make one and clone it. Clones share the buffers.
#[derive(Clone, Debug)]
pub struct Kernels {
    /// `None` forces the references.
    cpu: Option<Cpu>,
    #[cfg(feature = "gpu")]
    gpu: gpu::Gpu,
    precision: Precision,
    used: Arc<Mutex<BTreeMap<&'static str, Implementation>>>,
    timer: Option<KernelTimer>,
}

/// The code that ran an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Implementation {
    /// Plain Burn operations.
    Reference,
    /// emberloom's CPU kernel.
    Cpu,
    /// emberloom's GPU kernel.
    Gpu,
}

impl Kernels {
    /// The fastest code for each device, with the CPU's vector instructions found now.
    pub fn new() -> Self {
        Self {
            cpu: Some(Cpu::new(Isa::fastest())),
            #[cfg(feature = "gpu")]
            gpu: gpu::Gpu::default(),
            precision: Precision::F32,
            used: Arc::default(),
            timer: None,
        }
    }

    /// Sets the type that [`lowered`](Self::lowered) gives on `device`, which must have it. The default is f32.
    pub fn with_precision(self, precision: Precision, device: &Device) -> Result<Self> {
        Ok(Self { precision: precision.resolve(device)?, ..self })
    }

    /// Never [`Precision::Auto`].
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// `activations` in the type of [`precision`](Self::precision).
    ///
    /// A model calls it once, on its embeddings, and all operations after that follow. One that does
    /// not stays in f32.
    pub fn lowered(&self, activations: Tensor<2>) -> Tensor<2> {
        match self.precision.lower_type() {
            Some(dtype) => activations.cast(dtype),
            None => activations,
        }
    }

    /// The references, on every device and in f32. What they run still shows in [`used`](Self::used).
    #[must_use]
    pub fn reference(&self) -> Self {
        Self { cpu: None, precision: Precision::F32, ..self.clone() }
    }

    /// Sets what times the operations and their backward passes. The default is nothing.
    #[doc(hidden)]
    #[must_use]
    pub fn timed(self, timer: Option<KernelTimer>) -> Self {
        Self { timer, ..self }
    }

    /// Each operation that has run, with the code that ran it last.
    pub fn used(&self) -> BTreeMap<&'static str, Implementation> {
        self.log().clone()
    }

    fn log(&self) -> MutexGuard<'_, BTreeMap<&'static str, Implementation>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Kernels {
    fn default() -> Self {
        Self::new()
    }
}

pub(crate) fn instruction_set() -> impl std::fmt::Display {
    Isa::fastest().to_string()
}
