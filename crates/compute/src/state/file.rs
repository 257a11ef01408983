//! Reads and writes safetensors files, one tensor at a time.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use burn::tensor::{DType, TensorData};
use emberloom_core::{Error, ErrorKind, Result};
use memmap2::Mmap;
use safetensors::tensor::{Dtype, Metadata, SafeTensors, TensorInfo};

use super::NamedTensor;

const TYPES: [(DType, Dtype); 12] = [
    (DType::F64, Dtype::F64),
    (DType::F32, Dtype::F32),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::I64, Dtype::I64),
    (DType::I32, Dtype::I32),
    (DType::I16, Dtype::I16),
    (DType::I8, Dtype::I8),
    (DType::U64, Dtype::U64),
    (DType::U32, Dtype::U32),
    (DType::U16, Dtype::U16),
    (DType::U8, Dtype::U8),
];

/// Writes a safetensors file to `out`. Only a piece of one tensor is on the host at a time.
pub fn write_tensors(tensors: &[NamedTensor], out: &mut dyn Write) -> Result<()> {
    // Widest first, so that each tensor is aligned for readers that map the file.
    let mut tensors: Vec<_> = tensors.iter().collect();
    tensors.sort_by_key(|tensor| std::cmp::Reverse(tensor.dtype.size()));

    let (mut entries, mut end) = (Vec::new(), 0);
    for NamedTensor { name, shape, dtype, .. } in &tensors {
        let unknown =
            || Error::data(format!("{name} has the type {dtype:?}, which cannot be stored"));
        let &(_, stored) = TYPES.iter().find(|(ours, _)| ours == dtype).ok_or_else(unknown)?;
        let start = end;
        end += shape.iter().product::<usize>() * dtype.size();
        entries.push((
            name.clone(),
            TensorInfo { dtype: stored, shape: shape.clone(), data_offsets: (start, end) },
        ));
    }
    let for_transformers = [("format".to_owned(), "pt".to_owned())].into();
    let metadata = Metadata::new(Some(for_transformers), entries).map_err(Error::other)?;
    let mut header = serde_json::to_vec(&metadata).map_err(Error::other)?;
    header.resize(header.len().next_multiple_of(8), b' ');

    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    tensors.iter().try_for_each(|tensor| tensor.write(out))
}

/// A memory-mapped safetensors file.
#[derive(Debug)]
pub struct TensorFile {
    path: PathBuf,
    map: Mmap,
    data_start: usize,
    metadata: Metadata,
}

impl TensorFile {
    /// Opens a file, which must not be written to while it is open.
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| Error::io("read", path, error);
        let file = File::open(path).map_err(failed)?;
        // SAFETY: tensor files are written under another name, and never changed once in place.
        #[allow(unsafe_code)]
        let map = unsafe { Mmap::map(&file) }.map_err(failed)?;
        let (header, metadata) = SafeTensors::read_metadata(&map).map_err(|why| {
            Error::data(format!("{} is not a whole safetensors file: {why}", path.display()))
        })?;
        Ok(Self { path: path.to_owned(), map, data_start: size_of::<u64>() + header, metadata })
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// The tensors' names, in the file's order.
    pub fn names(&self) -> Vec<String> {
        self.metadata.offset_keys()
    }

    /// The shape of one tensor.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.info(name)?.shape)
    }

    /// Whether one tensor is of a floating-point type that can be read.
    pub fn is_float(&self, name: &str) -> Result<bool> {
        let stored = self.info(name)?.dtype;
        Ok(TYPES.iter().any(|(ours, it)| *it == stored && ours.is_float()))
    }

    /// A copy of one tensor.
    pub fn get(&self, name: &str) -> Result<TensorData> {
        let info = self.info(name)?;
        self.copy(name, info.data_offsets, info.shape.clone())
    }

    /// A copy of some rows of one tensor. The others are not read.
    pub fn get_rows(&self, name: &str, rows: Range<usize>) -> Result<TensorData> {
        let TensorInfo { shape, data_offsets: (start, end), .. } = self.info(name)?;
        let Some((&all, row_shape)) = shape.split_first().filter(|(all, _)| rows.end <= **all)
        else {
            return Err(
                self.refuse(format!("holds {name} as {shape:?}, without the rows {rows:?}"))
            );
        };
        let offset = |row| start + (end - start) / all.max(1) * row;
        self.copy(name, (offset(rows.start), offset(rows.end)), [&[rows.len()], row_shape].concat())
    }

    fn copy(
        &self,
        name: &str,
        (start, end): (usize, usize),
        shape: Vec<usize>,
    ) -> Result<TensorData> {
        let stored = self.info(name)?.dtype;
        let unknown = || self.refuse(format!("holds {name} as {stored}, which cannot be read"));
        let &(dtype, _) = TYPES.iter().find(|(_, it)| *it == stored).ok_or_else(unknown)?;
        let bytes = self.map[self.data_start..][start..end].to_vec();
        // Pages that were copied would otherwise count as the process's memory a second time.
        #[cfg(unix)]
        #[allow(unsafe_code)]
        // SAFETY: the map is read-only and of an unchanging file, so dropped pages read the same again.
        let _ = unsafe {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            self.map.unchecked_advise_range(advice, self.data_start + start, end - start)
        };
        Ok(TensorData::from_bytes_vec(bytes, shape, dtype))
    }

    fn info(&self, name: &str) -> Result<&TensorInfo> {
        self.metadata.info(name).ok_or_else(|| self.refuse(format!("has no tensor {name}")))
    }

    fn refuse(&self, why: String) -> Error {
        Error::new(ErrorKind::Incompatible, format!("{} {why}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use burn::Tensor;
    use burn::tensor::Device;

    use super::*;

    #[test]
    fn tensors_that_are_written_in_pieces_read_back_whole_and_again() {
        let values: Vec<_> = (0..7 * 11).map(|value| value as f32).collect();
        let matrix = Tensor::<2>::from_data(TensorData::new(values, [7, 11]), &Device::flex());
        let tensors = [
            NamedTensor::new("plain", matrix.clone()),
            NamedTensor::new("transposed", matrix.clone().transpose()),
            NamedTensor::new("flat", matrix.reshape([77])),
        ];
        let mut stored = tempfile::NamedTempFile::new().unwrap();
        write_tensors(&tensors, &mut stored).unwrap();
        let file = TensorFile::open(stored.path()).unwrap();
        for tensor in tensors.iter().chain(&tensors) {
            assert_eq!(
                file.get(&tensor.name).unwrap().as_bytes(),
                tensor.read().unwrap().as_bytes()
            );
        }
    }
}
