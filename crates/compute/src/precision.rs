use std::fmt;
use std::str::FromStr;

use burn::Tensor;
use burn::tensor::{DType, Device};
use emberloom_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::device::{has_tensor_cores, is_cpu, is_gpu};
use crate::kernels::Isa;

/// The type of activations, and of the factors of products. Sums, weights, their gradients and the
/// optimizer's state are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Precision {
    /// bf16 where it is faster, and otherwise f32. That is on a GPU with tensor cores for it, and on
    /// AMD's CPUs with AVX-512 BF16, from Zen 4 on.
    #[default]
    Auto,
    /// 32-bit floats. On CUDA, Burn rounds the factors to TF32 for the tensor cores.
    F32,
    /// bfloat16. A CPU without AVX-512 BF16 has about half its speed in f32.
    Bf16,
    /// IEEE half precision, on a GPU. The loss is not scaled, and a step in which a value passes
    /// 65,504 is skipped. It is for devices that lack bf16.
    F16,
}

impl Precision {
    /// What this choice comes to on `device`.
    pub fn resolve(self, device: &Device) -> Result<Self> {
        let refuse = |problem| Err(Error::setting("the precision", self, problem));
        let is_bf16_faster = match is_cpu(device) {
            true => Isa::chosen()?.favours_bf16(),
            false => has_tensor_cores(device, DType::BF16),
        };
        match self.lower_type() {
            None if self == Self::Auto && is_bf16_faster => Ok(Self::Bf16),
            None => Ok(Self::F32),
            Some(DType::BF16) if is_cpu(device) => Ok(self),
            Some(_) if !is_gpu(device) => refuse("the CPU's kernels have only f32 and bf16"),
            Some(dtype) if !device.supports_dtype(dtype) => refuse("this GPU lacks it; use auto"),
            Some(_) => Ok(self),
        }
    }

    /// If `error` is Burn's panic about tensors of two types, one that says where they come from.
    #[doc(hidden)]
    pub fn explain(self, error: Error) -> Error {
        let message = error.to_string().to_lowercase();
        let is_about_types =
            ["dtype mismatch", "dtypemismatch"].iter().any(|it| message.contains(it));
        if self.lower_type().is_none() || !is_about_types {
            return error;
        }
        error.context(format_args!(
            "activations are in {self}; cast them before they meet an f32 tensor, or set precision to f32"
        ))
    }

    pub(crate) fn lower_type(self) -> Option<DType> {
        match self {
            Self::Auto | Self::F32 => None,
            Self::Bf16 => Some(DType::BF16),
            Self::F16 => Some(DType::F16),
        }
    }
}

/// `tensor` in f32 if it is in a lower precision, and otherwise as it is.
pub fn widened<const D: usize>(tensor: Tensor<D>) -> Tensor<D> {
    if matches!(tensor.dtype(), DType::BF16 | DType::F16) {
        tensor.cast(DType::F32)
    } else {
        tensor
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::F16 => "f16",
        })
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        emberloom_core::choose(
            "the precision",
            name,
            [Self::Auto, Self::F32, Self::Bf16, Self::F16],
        )
    }
}
