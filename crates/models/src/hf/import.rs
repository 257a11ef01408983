//! Loads weights from one safetensors file, or from shards.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use burn::Tensor;
use burn::tensor::{DType, Device, TensorData};
use emberloom_compute::read_floats;
use emberloom_compute::state::{TensorFile, load_module, module_tensors};
use emberloom_core::{Error, ErrorKind, Fingerprint, Result};

use super::{Fields, HEAD, INDEX, Stored, WEIGHTS};

/// Masks and frequencies that older versions of Transformers saved, and that follow from the config.
const BUFFERS: [&str; 3] = [".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq"];

/// `blank` with the weights in `folder`, and their fingerprint.
pub(super) fn import<M: Stored>(blank: M, folder: &Path) -> Result<(M, Fingerprint)> {
    let weights = Weights::open(folder, M::PREFIX)?;
    let shapes =
        BTreeMap::from_iter(module_tensors(&blank).into_iter().map(|it| (it.name, it.shape)));
    let placements = BTreeMap::from_iter(shapes.keys().map(|name| (name, blank.placement(name))));
    let used = BTreeSet::from_iter(placements.values().flat_map(|it| &it.parts).map(|it| &it.0));
    for name in weights.places.keys().filter(|name| !used.contains(name)) {
        if name == HEAD {
            weights.check_tied(M::EMBEDDING, &shapes[M::EMBEDDING])?;
        } else if !BUFFERS.iter().any(|buffer| name.ends_with(buffer)) {
            return Err(mismatch(format!(
                "the weights have {name}, but the config has no place for it"
            )));
        }
    }

    let model = load_module(blank, |name| {
        let (shape, placement) = (&shapes[name], &placements[&name.to_owned()]);
        let (&columns, rows) = shape.split_last().expect("a parameter has a dimension");
        let parts = placement.parts.iter().map(|(part, width)| {
            let mut stored = [rows, &[width.unwrap_or(columns)]].concat();
            if placement.is_transposed {
                stored.reverse();
            }
            let matrix = weights.matrix(part, &stored)?;
            Ok(if placement.is_transposed { matrix.transpose() } else { matrix })
        });
        let joined = Tensor::cat(parts.collect::<Result<_>>()?, 1);
        Ok(TensorData::new(read_floats(joined)?, shape.clone()))
    })?;
    let mut origin = Fingerprint::builder();
    for file in &weights.files {
        origin.bytes(file.bytes());
    }
    Ok((model, origin.finish()))
}

struct Weights {
    files: Vec<TensorFile>,
    /// By its name without the prefix, which a model without a head lacks: each tensor's file and name.
    places: BTreeMap<String, (usize, String)>,
}

impl Weights {
    fn open(folder: &Path, prefix: &str) -> Result<Self> {
        let names: BTreeSet<String> = if folder.join(WEIGHTS).exists() {
            [WEIGHTS.into()].into()
        } else if folder.join(INDEX).exists() {
            let shards =
                Fields::read(&folder.join(INDEX))?.get::<BTreeMap<String, _>>("weight_map")?;
            shards.unwrap_or_default().into_values().collect()
        } else {
            let advice = "Transformers' save_pretrained turns other formats into safetensors";
            let message = format!("there is neither {WEIGHTS} nor {INDEX}; {advice}");
            return Err(Error::new(ErrorKind::Io, message));
        };
        let files = names.iter().map(|name| TensorFile::open(&folder.join(name)));
        let (files, mut places) = (files.collect::<Result<Vec<_>>>()?, BTreeMap::new());
        for (number, file) in files.iter().enumerate() {
            for name in file.names() {
                let bare = name.strip_prefix(prefix).unwrap_or(&name).to_owned();
                if let Some((_, name)) = places.insert(bare, (number, name)) {
                    return Err(mismatch(format!("the weights have {name} twice")));
                }
            }
        }
        Ok(Self { files, places })
    }

    /// A tensor on the host in f32, with a vector as one row.
    fn matrix(&self, name: &str, shape: &[usize]) -> Result<Tensor<2>> {
        let lacking = || mismatch(format!("the config calls for {name}, but the weights lack it"));
        let (file, name) = self.places.get(name).ok_or_else(lacking)?;
        let data = self.files[*file].get(name)?;
        if data.shape()[..] != *shape {
            let found = &data.shape()[..];
            return Err(mismatch(format!(
                "{name} is {found:?}, but the config calls for {shape:?}"
            )));
        }
        let dtype = data.dtype();
        if !dtype.is_float() {
            return Err(mismatch(format!(
                "{name} is {dtype:?}, but only f32, bf16 and f16 are supported"
            )));
        }
        let columns = shape[shape.len() - 1];
        let bytes = data.convert_dtype(DType::F32).into_bytes();
        let shape = [shape.iter().product::<usize>() / columns, columns];
        Ok(Tensor::from_data(TensorData::from_bytes(bytes, shape, DType::F32), &Device::flex()))
    }

    fn check_tied(&self, embedding: &str, shape: &[usize]) -> Result<()> {
        let [head, embedding] =
            [HEAD, embedding].map(|name| read_floats(self.matrix(name, shape)?));
        if head? == embedding? {
            return Ok(());
        }
        Err(Error::setting(
            "tie_word_embeddings",
            true,
            format!("{HEAD} differs from the embedding"),
        ))
    }
}

fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::Incompatible, message)
}
