//! Takes a module's tensors out by name, and puts them back.

use std::io::Write;
use std::ops::Range;

use burn::Tensor;
use burn::module::{Module, Param};
use burn::tensor::kind::Basic;
use burn::tensor::{Bool, DType, Int, TensorData};
use emberloom_core::{Error, ErrorKind, Result};

use super::{Mapper, Visitor, map_module, visit_module};
use crate::device::failed;

/// About how many bytes of a tensor are copied to the host at once, to be written.
const PIECE_BYTES: usize = if cfg!(test) { 64 } else { 16 << 20 };

/// A tensor of any rank and kind, which stays on its device until it is read.
pub struct NamedTensor {
    /// The name to store it under.
    pub name: String,
    /// The shape to store it with.
    pub shape: Vec<usize>,
    pub(super) dtype: DType,
    /// The size of the tensor's own first dimension.
    rows: usize,
    read: Box<dyn Fn(Range<usize>) -> Result<TensorData>>,
}

impl NamedTensor {
    /// Names a tensor.
    pub fn new<const D: usize, K: Basic + 'static>(
        name: impl Into<String>,
        tensor: Tensor<D, K>,
    ) -> Self {
        let (shape, dtype) = (tensor.dims().to_vec(), tensor.dtype());
        let rows = shape.first().copied().unwrap_or(1);
        let read = Box::new(move |piece: Range<usize>| {
            let whole = tensor.clone();
            let piece =
                if piece.len() == rows { whole } else { whole.narrow(0, piece.start, piece.len()) };
            piece.try_into_data().map_err(failed)
        });
        Self { name: name.into(), shape, dtype, rows, read }
    }

    /// The same tensor, converted when it is read. A value that `dtype` cannot hold is then an error.
    #[must_use]
    pub fn rounded_to(self, dtype: DType) -> Self {
        if dtype == self.dtype {
            return self;
        }
        let (name, read) = (self.name.clone(), self.read);
        let read = Box::new(move |rows| {
            let rounded = read(rows)?.convert_dtype(dtype);
            if rounded.iter::<f32>().any(f32::is_infinite) {
                return Err(Error::data(format!(
                    "{name} has a value that is too large for {dtype:?}"
                )));
            }
            Ok(rounded)
        });
        Self { dtype, read, ..self }
    }

    /// Copies the tensor to the host.
    pub fn read(&self) -> Result<TensorData> {
        (self.read)(0..self.rows)
    }

    /// Writes the values in row-major order, without a copy of all of them.
    pub(super) fn write(&self, out: &mut dyn Write) -> Result<()> {
        let bytes = self.shape.iter().product::<usize>() * self.dtype.size();
        let step = self.rows.div_ceil(bytes.div_ceil(PIECE_BYTES).max(1)).max(1);
        (0..self.rows).step_by(step).try_for_each(|start| {
            Ok(out.write_all((self.read)(start..self.rows.min(start + step))?.as_bytes())?)
        })
    }
}

/// Every tensor of a module, trained or not. Booleans become integers, which all devices store alike.
pub fn module_tensors(module: &impl Module) -> Vec<NamedTensor> {
    let mut tensors = Vec::new();
    visit_module(module, &mut tensors);
    tensors
}

impl Visitor for Vec<NamedTensor> {
    fn float<const D: usize>(&mut self, name: &str, param: &Param<Tensor<D>>) {
        self.push(NamedTensor::new(name, param.val().without_autodiff()));
    }

    fn int<const D: usize>(&mut self, name: &str, param: &Param<Tensor<D, Int>>) {
        self.push(NamedTensor::new(name, param.val()));
    }

    fn bool<const D: usize>(&mut self, name: &str, param: &Param<Tensor<D, Bool>>) {
        self.push(NamedTensor::new(name, param.val().int()));
    }
}

/// Replaces every tensor of a module with what `fetch` gives for its name.
pub fn load_module<M: Module>(module: M, fetch: impl Fn(&str) -> Result<TensorData>) -> Result<M> {
    let mut loader = Loader { fetch, outcome: Ok(()) };
    let module = map_module(module, &mut loader);
    loader.outcome.map(|()| module)
}

struct Loader<F> {
    fetch: F,
    outcome: Result<()>,
}

impl<F: Fn(&str) -> Result<TensorData>> Loader<F> {
    fn replace<const D: usize, K: Basic>(&mut self, name: &str, old: Tensor<D, K>) -> Tensor<D, K> {
        if self.outcome.is_ok() {
            match (self.fetch)(name) {
                Ok(data) if data.shape()[..] == old.dims() => {
                    return Tensor::from_data(data, (&old.device(), old.dtype()));
                }
                Ok(data) => {
                    let (stored, wanted) = (&data.shape()[..], old.dims());
                    let message =
                        format!("{name} is stored as {stored:?}, but the model has {wanted:?}");
                    self.outcome = Err(Error::new(ErrorKind::Incompatible, message));
                }
                Err(error) => self.outcome = Err(error),
            }
        }
        old
    }
}

impl<F: Fn(&str) -> Result<TensorData>> Mapper for Loader<F> {
    fn float<const D: usize>(&mut self, name: &str, tensor: Tensor<D>) -> Tensor<D> {
        let is_trained = tensor.is_require_grad();
        self.replace(name, tensor).set_require_grad(is_trained)
    }

    fn int<const D: usize>(&mut self, name: &str, tensor: Tensor<D, Int>) -> Tensor<D, Int> {
        self.replace(name, tensor)
    }

    fn bool<const D: usize>(&mut self, name: &str, tensor: Tensor<D, Bool>) -> Tensor<D, Bool> {
        self.replace(name, tensor.int()).bool()
    }
}
