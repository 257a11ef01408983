//! What the shape of any model must satisfy.

use burn::tensor::Device;
use emberloom_compute::device_memory;
use emberloom_core::check::at_least_one;
use emberloom_core::{Error, Result};

/// Weights, gradients and two moments of this many would take 256 GiB, so it can only be a slip.
const MAX_PARAMETERS: f64 = (1u64 << 34) as f64;

pub(crate) fn sizes(sizes: &[(&str, usize)]) -> Result<()> {
    sizes.iter().try_for_each(|&(name, size)| at_least_one(name, size))
}

pub(crate) fn multiple(
    (name, size): (&str, usize),
    (unit_name, unit): (&str, usize),
) -> Result<()> {
    if size.is_multiple_of(unit) {
        return Ok(());
    }
    Err(Error::setting(
        name,
        size,
        format!("it must be a multiple of {unit_name}, which is {unit}"),
    ))
}

pub(crate) fn positive(name: &str, value: f64) -> Result<()> {
    if value > 0.0 && value.is_finite() {
        return Ok(());
    }
    Err(Error::setting(name, value, "it must be a finite number above 0"))
}

pub(crate) fn parameters(count: f64) -> Result<()> {
    if count <= MAX_PARAMETERS {
        return Ok(());
    }
    let problem = "that is too many to hold; lower the width, the layers or the maximum length";
    Err(Error::setting("the number of parameters", format!("{count:.1e}"), problem))
}

/// The system would kill the process before a run could be planned and refused.
pub(crate) fn room_for(parameters: f64, device: &Device) -> Result<()> {
    let gibibytes = |bytes: f64| bytes / f64::from(1 << 30);
    let weights = gibibytes(size_of::<f32>() as f64 * parameters);
    match device_memory(device).map(|bytes| gibibytes(bytes as f64)) {
        Some(memory) if weights > memory => Err(Error::setting(
            "the number of parameters",
            format!("{parameters:.1e}"),
            format!(
                "they take {weights:.1} GiB, and the device has {memory:.1}; lower the width or the layers"
            ),
        )),
        _ => Ok(()),
    }
}

pub(crate) fn special_ids(ids: [Option<u32>; 3], vocab_size: usize) -> Result<()> {
    match ids.into_iter().flatten().find(|&id| id as usize >= vocab_size) {
        Some(id) => {
            Err(Error::setting("a special id", id, format!("the vocabulary size is {vocab_size}")))
        }
        None => Ok(()),
    }
}
