use std::collections::BTreeMap;

use burn::Tensor;
use burn::tensor::Device;
use emberloom_compute::state::{NamedTensor, TensorFile};
use emberloom_core::{Error, ErrorKind, Result};

/// What an [`Optimizer`](crate::Optimizer) keeps for one parameter, by kind. It starts empty.
#[derive(Debug, Default)]
pub struct ParameterState(BTreeMap<String, Tensor<2>>);

impl ParameterState {
    /// Takes a tensor out, so that it can be changed in place.
    pub fn take(&mut self, kind: &str) -> Option<Tensor<2>> {
        self.0.remove(kind)
    }

    /// Keeps a tensor for the next update.
    pub fn put(&mut self, kind: &str, tensor: Tensor<2>) {
        self.0.insert(kind.to_owned(), tensor);
    }
}

/// The state of every parameter. In a file, a tensor is named `parameter/kind`.
#[derive(Debug, Default)]
pub(crate) struct OptimizerState(BTreeMap<String, ParameterState>);

impl OptimizerState {
    pub(crate) fn of(&mut self, parameter: &str) -> &mut ParameterState {
        self.0.entry(parameter.to_owned()).or_default()
    }

    /// Each tensor, after the name of its parameter and its kind.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str, &Tensor<2>)> {
        let all = self.0.iter();
        all.flat_map(|(name, state)| state.0.iter().map(move |(kind, it)| (&**name, &**kind, it)))
    }

    pub(crate) fn tensors(&self) -> Vec<NamedTensor> {
        let named = |(name, kind, it): (_, _, &Tensor<2>)| {
            NamedTensor::new(format!("{name}/{kind}"), it.clone())
        };
        self.iter().map(named).collect()
    }

    /// The state in `file`, or of each tensor what `keep` makes of it, given its parameter's name.
    pub(crate) fn load(
        file: &TensorFile,
        device: &Device,
        keep: impl Fn(&str, Tensor<2>) -> Option<Tensor<2>>,
    ) -> Result<Self> {
        let mut state = Self::default();
        for name in file.names() {
            let data = file.get(&name)?;
            let Some((parameter, kind)) = name.split_once('/').filter(|_| data.shape().len() == 2)
            else {
                return Err(Error::new(
                    ErrorKind::Incompatible,
                    format!("{name} is not an optimizer's state"),
                ));
            };
            let dtype = data.dtype();
            if let Some(kept) = keep(parameter, Tensor::from_data(data, (device, dtype))) {
                state.of(parameter).put(kind, kept);
            }
        }
        Ok(state)
    }
}
