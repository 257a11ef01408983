//! Writes a model for Transformers.

use std::fs;
use std::path::Path;

use burn::Tensor;
use burn::module::Param;
use burn::tensor::DType;
use emberloom_compute::state::{NamedTensor, Visitor, visit_module, write_tensors};
use emberloom_core::{Error, Result, durable};
use serde_json::{Map, json};

use super::fields::write_prediction;
use super::{CONFIG, HEAD, INDEX, Stored, WEIGHTS};

/// How exported weights are stored.
#[derive(Clone, Debug)]
pub struct ExportFormat {
    weight_type: WeightType,
    shard_bytes: u64,
}

/// The type of exported weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WeightType {
    /// As they are trained.
    #[default]
    F32,
    /// Half the size, with 8 bits of precision.
    Bf16,
    /// Half the size, with 11 bits of precision and no value over 65,504.
    F16,
}

impl ExportFormat {
    /// f32, in files of up to 5 GB.
    pub fn new() -> Self {
        Self { weight_type: WeightType::F32, shard_bytes: 5_000_000_000 }
    }

    /// Sets the type to round the weights to.
    #[must_use]
    pub fn weight_type(self, weight_type: WeightType) -> Self {
        Self { weight_type, ..self }
    }

    /// Sets the most bytes of weights in a file. A larger tensor gets a file of its own.
    #[must_use]
    pub fn shard_bytes(self, shard_bytes: u64) -> Self {
        Self { shard_bytes, ..self }
    }
}

impl Default for ExportFormat {
    fn default() -> Self {
        Self::new()
    }
}

pub(crate) fn export(model: &impl Stored, folder: &Path, format: &ExportFormat) -> Result<()> {
    let (dtype, type_name) = match format.weight_type {
        WeightType::F32 => (DType::F32, "float32"),
        WeightType::Bf16 => (DType::BF16, "bfloat16"),
        WeightType::F16 => (DType::F16, "float16"),
    };
    let mut parts = Parts { model, tensors: Vec::new() };
    visit_module(model, &mut parts);
    let (mut shards, mut room, mut total) = (Vec::<Vec<_>>::new(), 0, 0);
    for tensor in parts.tensors {
        let bytes = (tensor.shape.iter().product::<usize>() * dtype.size()) as u64;
        match shards.last_mut().filter(|_| bytes <= room) {
            Some(shard) => shard.push(tensor.rounded_to(dtype)),
            None => {
                shards.push(vec![tensor.rounded_to(dtype)]);
                room = format.shard_bytes;
            }
        }
        (room, total) = (room.saturating_sub(bytes), total + bytes);
    }

    let (mut written, mut places, count) = (Vec::new(), Map::new(), shards.len());
    for (number, shard) in (1..).zip(&shards) {
        let sharded = format!("model-{number:05}-of-{count:05}.safetensors");
        let name = if count == 1 { WEIGHTS.to_owned() } else { sharded };
        let path = folder.join(&name);
        durable::replace_with(&path, |file| {
            write_tensors(shard, file)
                .map_err(|error| error.context(format_args!("cannot write {}", path.display())))
        })?;
        places.extend(shard.iter().map(|tensor| (tensor.name.clone(), name.as_str().into())));
        written.push(name);
    }
    if count > 1 {
        let index = json!({"metadata": {"total_size": total}, "weight_map": places});
        durable::replace(&folder.join(INDEX), format!("{index:#}\n"))?;
        written.push(INDEX.into());
    }
    let mut fields = model.fields();
    fields["dtype"] = type_name.into();
    write_prediction(model.prediction(), &mut fields);
    durable::replace(&folder.join(CONFIG), format!("{fields:#}\n"))?;
    remove_other_weights(folder, &written)
}

/// Those of an earlier export that was divided differently would be loaded in place of these.
fn remove_other_weights(folder: &Path, written: &[String]) -> Result<()> {
    let is_shard = |name: &str| {
        let numbers = name.strip_prefix("model-").and_then(|it| it.strip_suffix(".safetensors"));
        let numbers = numbers.and_then(|numbers| numbers.split_once("-of-"));
        numbers.is_some_and(|(a, b)| a.parse::<u32>().is_ok() && b.parse::<u32>().is_ok())
    };
    let remove = || {
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if (name == WEIGHTS || name == INDEX || is_shard(&name)) && !written.contains(&name) {
                fs::remove_file(folder.join(name))?;
            }
        }
        Ok(())
    };
    remove().map_err(|error| Error::io("remove older weights from", folder, error))
}

/// Collects the tensors as Transformers names and shapes them.
struct Parts<'a, M> {
    model: &'a M,
    tensors: Vec<NamedTensor>,
}

impl<M: Stored> Visitor for Parts<'_, M> {
    fn float<const D: usize>(&mut self, name: &str, param: &Param<Tensor<D>>) {
        let (whole, placement) = (param.val().without_autodiff(), self.model.placement(name));
        let mut start = 0;
        for (name, width) in placement.parts {
            let width = width.unwrap_or(whole.dims()[D - 1]);
            let part = whole.clone().narrow(D - 1, start, width);
            let part = if placement.is_transposed { part.swap_dims(0, D - 1) } else { part };
            let prefix = if name == HEAD { "" } else { M::PREFIX };
            self.tensors.push(NamedTensor::new(format!("{prefix}{name}"), part));
            start += width;
        }
    }
}
