//! Loads weights from one safetensors file, or from shards.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use burn::Tensor;
use burn::module::Param;
use burn::tensor::{DType, Device, TensorData};
use emberloom_compute::read_floats;
use emberloom_compute::state::{TensorFile, Visitor, load_module, visit_module};
use emberloom_core::{Error, ErrorKind, Fingerprint, Result};

use super::{Fields, HEAD, INDEX, Placement, Stored, WEIGHTS};

/// Masks and frequencies that older versions of Transformers saved, and that follow from the config.
const BUFFERS: [&str; 3] = [".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq"];

/// The model of `config` with the weights in `folder`, and their fingerprint.
///
/// The config's numbers size nothing until the files are known to hold tensors of those shapes.
pub(super) fn import<M: Stored>(
    config: M::Config,
    folder: &Path,
    device: &Device,
) -> Result<(M, Fingerprint)> {
    let weights = Weights::open(folder, M::PREFIX)?;
    let (layers, tensors) = (M::layers(&config), weights.places.len());
    if layers > tensors {
        return Err(mismatch(format!(
            "the config calls for {layers} layers, but the weights have only {tensors} tensors"
        )));
    }
    let blank = M::blank(config, device);
    let mut shapes = Shapes::default();
    visit_module(&blank, &mut shapes);
    let Shapes(shapes) = shapes;
    let placements = BTreeMap::from_iter(shapes.iter().map(|(name, shape)| {
        let placement = blank.placement(name);
        (&**name, (shape, placement.is_transposed, stored_parts(placement, shape)))
    }));

    let parts = || shapes.iter().flat_map(|(name, _)| &placements[&**name].2);
    let used = BTreeSet::from_iter(parts().map(|(name, _)| name));
    for name in weights.places.keys().filter(|name| !used.contains(name)) {
        if name == HEAD {
            weights.check_tied(M::EMBEDDING, placements[M::EMBEDDING].0)?;
        } else if !BUFFERS.iter().any(|buffer| name.ends_with(buffer)) {
            return Err(mismatch(format!(
                "the weights have {name}, but the config has no place for it"
            )));
        }
    }
    parts().try_for_each(|(name, shape)| weights.find(name, shape).map(drop))?;

    let model = load_module(blank, |name| {
        let (shape, is_transposed, parts) = &placements[name];
        let parts = parts.iter().map(|(part, stored)| {
            let matrix = weights.matrix(part, stored)?;
            Ok(if *is_transposed { matrix.transpose() } else { matrix })
        });
        let joined = Tensor::cat(parts.collect::<Result<_>>()?, 1);
        Ok(TensorData::new(read_floats(joined)?, shape.to_vec()))
    })?;
    let mut origin = Fingerprint::builder();
    for file in &weights.files {
        origin.bytes(file.bytes());
    }
    Ok((model, origin.finish()))
}

/// Each parameter's name and shape, in the order of the model's fields.
#[derive(Default)]
struct Shapes(Vec<(String, Vec<usize>)>);

impl Visitor for Shapes {
    fn float<const D: usize>(&mut self, name: &str, param: &Param<Tensor<D>>) {
        self.0.push((name.to_owned(), param.lazy_shape().to_vec()));
    }
}

/// The names and shapes under which a parameter of `shape` is stored.
fn stored_parts(placement: Placement, shape: &[usize]) -> Vec<(String, Vec<usize>)> {
    let (&columns, rows) = shape.split_last().expect("a parameter has a dimension");
    let part = |(name, width): (String, Option<usize>)| {
        let mut stored = [rows, &[width.unwrap_or(columns)]].concat();
        if placement.is_transposed {
            stored.reverse();
        }
        (name, stored)
    };
    placement.parts.into_iter().map(part).collect()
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
            shard_names(&Fields::read(&folder.join(INDEX))?).map_err(|it| it.context(INDEX))?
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

    /// The file that holds a tensor, which must be of `shape`, and its name there.
    fn find(&self, name: &str, shape: &[usize]) -> Result<(&TensorFile, &str)> {
        let lacking = || mismatch(format!("the config calls for {name}, but the weights lack it"));
        let (file, name) = self.places.get(name).ok_or_else(lacking)?;
        match self.files[*file].shape(name)? {
            found if found == shape => Ok((&self.files[*file], name)),
            found => {
                Err(mismatch(format!("{name} is {found:?}, but the config calls for {shape:?}")))
            }
        }
    }

    /// A tensor on the host in f32, with a vector as one row.
    fn matrix(&self, name: &str, shape: &[usize]) -> Result<Tensor<2>> {
        let (file, name) = self.find(name, shape)?;
        let data = file.get(name)?;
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

fn shard_names(index: &Fields) -> Result<BTreeSet<String>> {
    let shards = index.get::<BTreeMap<String, String>>("weight_map")?.unwrap_or_default();
    let is_inside =
        |name| Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
    match shards.values().find(|name| !is_inside(name.trim_start_matches("./"))) {
        Some(name) => Err(Error::data(format!("the shard {name:?} is not in the model's folder"))),
        None if shards.is_empty() => Err(Error::data("its weight_map names no shard")),
        None => Ok(shards.into_values().collect()),
    }
}

fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::Incompatible, message)
}
