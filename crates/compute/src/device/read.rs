//! Copies tensors to the host, which is where a device's failure shows.

use std::fmt;

use burn::Tensor;
use burn::tensor::kind::Basic;
use burn::tensor::{TensorData, Transaction};
use emberloom_core::{Error, ErrorKind, Result};

use crate::out_of_memory::{EXHAUSTED, is_out_of_memory};
use crate::profile::count_read_back;

/// Waits for a tensor, and copies it to the host.
pub fn read_floats<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>> {
    count_read_back(&tensor.device());
    tensor.try_into_vec_as().map_err(failed)
}

/// As [`read_floats`] for each of `tensors`, but it waits only once, and launches no kernel.
pub fn read_all_floats(tensors: Vec<Tensor<1>>) -> Result<Vec<Vec<f32>>> {
    let Some(first) = tensors.first() else { return Ok(Vec::new()) };
    count_read_back(&first.device());
    let all = tensors.into_iter().fold(Transaction::default(), Transaction::register);
    Ok(all.try_execute().map_err(failed)?.iter().map(|data| data.iter().collect()).collect())
}

/// As [`read_floats`], for any kind of tensor, and in its own type.
pub(crate) fn read_data<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Result<TensorData> {
    count_read_back(&tensor.device());
    tensor.try_into_data().map_err(failed)
}

pub(crate) fn failed(cause: impl fmt::Display) -> Error {
    let message = format!("the device failed: {cause}");
    Error::new(ErrorKind::Device, if is_out_of_memory(&message) { EXHAUSTED } else { &message })
}
