//! Takes a module's tensors out by name, and puts them back.

use std::fmt::Debug;
use std::io::Write;
use std::ops::Range;

use burn::Tensor;
use burn::module::{Module, Param};
use burn::tensor::kind::Basic;
use burn::tensor::{Bool, DType, Int, TensorData};
use emberloom_core::{Error, ErrorKind, Result};

use super::{Mapper, Visitor, map_module, visit_module};
use crate::device::{is_cpu, read_data};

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
    is_on_host: bool,
    read: Box<dyn Fn(Range<usize>) -> Result<TensorData> + Send>,
}

impl NamedTensor {
    /// Names a tensor.
    pub fn new<const D: usize, K: Basic + Send + 'static>(
        name: impl Into<String>,
        tensor: Tensor<D, K>,
    ) -> Self {
        let (shape, dtype) = (tensor.dims().to_vec(), tensor.dtype());
        let rows = shape.first().copied().unwrap_or(1);
        let is_on_host = is_cpu(&tensor.device());
        let read = Box::new(move |piece: Range<usize>| {
            let whole = tensor.clone();
            let piece =
                if piece.len() == rows { whole } else { whole.narrow(0, piece.start, piece.len()) };
            read_data(piece)
        });
        Self { name: name.into(), shape, dtype, rows, is_on_host, read }
    }

    /// A tensor like this one, but with `rows` rows that hold `bytes`.
    pub fn with_rows(&self, rows: usize, bytes: Vec<u8>) -> Result<Self> {
        let (name, dtype) = (self.name.clone(), self.dtype);
        let row_shape = Vec::from_iter(self.shape.iter().copied().skip(1));
        let row_bytes = row_shape.iter().product::<usize>() * dtype.size();
        let shape_of = move |rows| [&[rows], &row_shape[..]].concat();
        let shape = shape_of(rows);
        if bytes.len() != rows * row_bytes {
            let message = format!("{name} has {} bytes for {shape:?} of {dtype:?}", bytes.len());
            return Err(Error::data(message));
        }
        let read = Box::new(move |piece: Range<usize>| {
            let bytes = bytes[piece.start * row_bytes..piece.end * row_bytes].to_vec();
            Ok(TensorData::from_bytes_vec(bytes, shape_of(piece.len()), dtype))
        });
        Ok(Self { name, shape, dtype, rows, is_on_host: true, read })
    }

    /// The same tensor, holding no memory of a GPU. One on the CPU is not copied until it is changed.
    pub fn on_host(self) -> Result<Self> {
        if self.is_on_host {
            return Ok(self);
        }
        let mut bytes = Vec::with_capacity(self.bytes());
        self.write(&mut bytes)?;
        self.with_rows(self.shape.first().copied().unwrap_or(1), bytes)
    }

    /// The size of its values in a file.
    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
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
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let step = self.rows.div_ceil(self.bytes().div_ceil(PIECE_BYTES).max(1)).max(1);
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
            match (self.fetch)(name).and_then(|data| fitted(name, data, &old)) {
                Ok(new) => return new,
                Err(error) => self.outcome = Err(error),
            }
        }
        old
    }
}

/// `data` as a tensor that can stand in for `old`.
fn fitted<const D: usize, K: Basic>(
    name: &str,
    data: TensorData,
    old: &Tensor<D, K>,
) -> Result<Tensor<D, K>> {
    let refuse = |stored: &dyn Debug, wanted: &dyn Debug| {
        let message = format!("{name} is stored as {stored:?}, but the model has {wanted:?}");
        Err(Error::new(ErrorKind::Incompatible, message))
    };
    if data.shape()[..] != old.dims() {
        return refuse(&data.shape().to_vec(), &old.dims());
    }
    if data.dtype().is_float() != old.dtype().is_float() {
        return refuse(&data.dtype(), &old.dtype());
    }
    Ok(Tensor::from_data(data, (&old.device(), old.dtype())))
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

#[cfg(test)]
mod tests {
    use burn::tensor::Device;

    use super::*;

    #[test]
    fn a_copy_on_the_host_writes_the_same_bytes() {
        let tensor = Tensor::<1, Int>::arange(0..77, &Device::flex()).reshape([7, 11]).transpose();
        let named = NamedTensor { is_on_host: false, ..NamedTensor::new("ids", tensor) };
        let (expected, mut written) = (named.read().unwrap(), Vec::new());
        let copy = named.on_host().unwrap();
        copy.write(&mut written).unwrap();
        assert_eq!((&copy.shape[..], &written[..]), (&[11, 7][..], expected.as_bytes()));
        assert!(copy.with_rows(12, written).is_err());
    }
}
