//! Checks an operation's arguments, and chooses and runs its code.

use std::fmt::Display;

use burn::Tensor;
use burn::tensor::{DType, Device, Int, TensorData};
use emberloom_core::{Error, Result};

use super::cpu::Cpu;
#[cfg(feature = "gpu")]
use super::gpu::Gpu;
use super::{Implementation, Kernels};
use crate::device::{is_cpu, is_gpu};

/// In a shape, any size but 0.
pub(super) const ANY: usize = 0;

/// Its kernels count with 32 bits, and their grids reach a little past the end.
const MOST_ON_GPU: usize = 4_000_000_000;

pub(super) struct Call<'a> {
    kernels: &'a Kernels,
    operation: &'static str,
    suits_cpu: bool,
    suits_gpu: bool,
    /// The type of the activations so far.
    dtype: Option<DType>,
}

/// What is to run a call.
pub(super) enum Code<'a> {
    Reference,
    Cpu(&'a Cpu),
    #[cfg(feature = "gpu")]
    Gpu(&'a Gpu),
}

impl<'a> Call<'a> {
    pub(super) fn new(kernels: &'a Kernels, operation: &'static str) -> Self {
        Self { kernels, operation, suits_cpu: true, suits_gpu: true, dtype: None }
    }

    /// Checks an activation's shape, and returns it. Every tensor of the call must pass through here,
    /// or through [`parameter`](Self::parameter).
    pub(super) fn operand<const D: usize>(
        &mut self,
        name: &str,
        tensor: &Tensor<D>,
        wanted: [usize; D],
    ) -> Result<[usize; D]> {
        let (dtype, first) = (tensor.dtype(), *self.dtype.get_or_insert(tensor.dtype()));
        if dtype != first {
            let problem = format!("the other activations are in {}", first.name());
            return Err(self.refuse(&format!("the type of the {name}"), dtype.name(), problem));
        }
        self.suits_cpu &= matches!(dtype, DType::F32 | DType::BF16);
        self.suits_gpu &= matches!(dtype, DType::F32 | DType::BF16 | DType::F16);
        self.tensor(name, tensor, wanted)
    }

    /// As [`operand`](Self::operand), for what stays in f32 under a lower precision.
    pub(super) fn parameter<const D: usize>(
        &mut self,
        name: &str,
        tensor: &Tensor<D>,
        wanted: [usize; D],
    ) -> Result<[usize; D]> {
        self.suits_cpu &= tensor.dtype() == DType::F32;
        self.suits_gpu &= tensor.dtype() == DType::F32;
        self.tensor(name, tensor, wanted)
    }

    fn tensor<const D: usize>(
        &mut self,
        name: &str,
        tensor: &Tensor<D>,
        wanted: [usize; D],
    ) -> Result<[usize; D]> {
        let (shape, device) = (tensor.dims(), tensor.device());
        let refuse = |problem| {
            self.refuse(&format!("the shape of the {name}"), format!("{shape:?}"), problem)
        };
        if shape
            .iter()
            .zip(wanted)
            .any(|(&size, wanted)| size == 0 || (wanted != ANY && size != wanted))
        {
            let wanted = wanted
                .map(|size| if size == ANY { "1 or more".to_owned() } else { size.to_string() });
            return Err(refuse(format!("it must be [{}]", wanted.join(", "))));
        }
        if is_gpu(&device) && shape.iter().product::<usize>() > MOST_ON_GPU {
            return Err(refuse(format!(
                "a GPU's limit is {MOST_ON_GPU} values; lower the micro-batch size"
            )));
        }
        self.suits_cpu &= is_cpu(&device);
        self.suits_gpu &= is_gpu(&device);
        Ok(shape)
    }

    pub(super) fn optional<const D: usize>(
        &mut self,
        name: &str,
        tensor: Option<&Tensor<D>>,
        wanted: [usize; D],
    ) -> Result<()> {
        tensor.map_or(Ok(()), |tensor| self.operand(name, tensor, wanted).map(drop))
    }

    /// Checks that each of `ids` is one of a table's `rows`. A GPU would read past it unnoticed.
    pub(super) fn ids(&self, ids: impl Iterator<Item = u32>, rows: usize) -> Result<()> {
        match ids.max() {
            Some(id) if id as usize >= rows => Err(Error::data(format!(
                "{}: an id is {id}, but the table has {rows} rows",
                self.operation
            ))),
            _ => Ok(()),
        }
    }

    /// Checks a choice of rows.
    pub(super) fn rows(&self, rows: &[usize], is_real: impl Fn(usize) -> bool) -> Result<()> {
        if rows.is_empty()
            || !rows.is_sorted_by(|a, b| a < b)
            || !rows.iter().all(|&row| is_real(row))
        {
            let problem = "there must be some, and they must ascend and lie in the samples";
            return Err(self.refuse("the number of rows", rows.len(), problem));
        }
        Ok(())
    }

    pub(super) fn refuse(&self, name: &str, value: impl Display, problem: impl Display) -> Error {
        self.blame(Error::setting(name, value, problem))
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        error.context(self.operation)
    }

    /// For an operation that has no GPU kernel for this call.
    pub(super) fn without_gpu(self) -> Self {
        Self { suits_gpu: false, ..self }
    }

    /// Gives `work` the code that suits the arguments. It runs under the kernels' timer, if they have
    /// one, and so does any backward pass that it attaches.
    pub(super) fn run<T>(self, work: impl FnOnce(Code<'a>) -> T) -> T {
        let code = self.choose();
        match &self.kernels.timer {
            Some(timer) => timer.call(self.operation, || work(code)),
            None => work(code),
        }
    }

    fn choose(&self) -> Code<'a> {
        let (code, implementation) = match &self.kernels.cpu {
            Some(cpu) if self.suits_cpu => (Code::Cpu(cpu), Implementation::Cpu),
            #[cfg(feature = "gpu")]
            Some(_) if self.suits_gpu => (Code::Gpu(&self.kernels.gpu), Implementation::Gpu),
            _ => (Code::Reference, Implementation::Reference),
        };
        self.kernels.log().insert(self.operation, implementation);
        code
    }
}

/// The length to pad samples to. On a GPU it is one of a few, as each new one costs a compilation.
pub(super) fn padded_length(longest: usize, device: &Device) -> usize {
    if is_cpu(device) { longest } else { bucket(longest) }
}

/// The next of a few sizes, which lie an eighth to a quarter apart.
fn bucket(size: usize) -> usize {
    size.next_multiple_of((size.next_power_of_two() / 8).max(128))
}

/// Row numbers or ids as a tensor.
pub(super) fn indices(values: impl IntoIterator<Item = usize>, device: &Device) -> Tensor<1, Int> {
    let values: Vec<i32> = values.into_iter().map(|value| value as i32).collect();
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), device)
}
