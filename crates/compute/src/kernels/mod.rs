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
mod exponentiate;
mod gelu;
#[cfg(feature = "gpu")]
mod gpu;
mod heads;
mod layer_norm;
mod linear;
mod lowered;
mod mlp;
mod muon;
mod peak;
mod rms_norm;
mod rope;
mod scale;
mod select_rows;
mod squared_norm;
mod swiglu;
#[cfg(test)]
mod testing;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::tensor::Device;
use emberloom_core::Result;
use serde::Serialize;

#[doc(hidden)]
pub use self::adamw::{AdamWStep, AdamWUpdate};
pub use self::attention::Visibility;
#[doc(hidden)]
pub use self::cached_attention::KeyValueCache;
use self::cpu::{Cpu, Shelf};
pub(crate) use self::cpu::{Isa, add_on_cpu};
pub use self::cross_entropy::TargetWeight;
pub(crate) use self::cross_entropy::logit_rows;
#[doc(hidden)]
pub use self::exponentiate::exponentiate;
pub use self::heads::Heads;
pub use self::mlp::Activation;
#[doc(hidden)]
pub use self::muon::{MuonStep, MuonUpdate};
pub(crate) use self::peak::cpu_peak;
pub use self::rope::Rotation;
use crate::{KernelTimer, Precision};

/// Fused operations on packed `[rows, width]` activations, which work under Burn's autodiff.
///
/// On the CPU in f32 or bf16, and on GPUs, they run emberloom's own kernels, whose sums keep one order: they give
/// the same bits on any number of threads. Anywhere else they run their references, written in plain
/// Burn. No dimension may be 0.
///
/// A result has the type of the activations that went in. That may be a
/// [lower one](Self::lowered), while parameters and their gradients stay f32.
///
/// It keeps buffers for reuse, so make one and clone it. Clones share the buffers.
#[derive(Clone, Debug)]
pub struct Kernels {
    /// `None` forces the references.
    cpu: Option<Cpu>,
    #[cfg_attr(not(test), expect(dead_code, reason = "it keeps alive what `cpu` refers to"))]
    shelf: Option<Arc<Mutex<Shelf>>>,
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
            cpu: Some(Cpu::new(Isa::chosen_or_fastest())),
            shelf: None,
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

    /// A clone that keeps up to `most_bytes` of weights in the form that the CPU multiplies them in,
    /// for when the same ones meet batch after batch, as in generation.
    ///
    /// Results are the same. Drop it before the weights change, or they are copied and not updated in place.
    #[must_use]
    #[doc(hidden)]
    pub fn keeping_weights(&self, most_bytes: usize) -> Self {
        let shelf = Arc::new(Mutex::new(Shelf::new(most_bytes)));
        Self {
            cpu: self.cpu.as_ref().map(|cpu| cpu.using(&shelf)),
            shelf: Some(shelf),
            ..self.clone()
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
