use std::collections::BTreeMap;
use std::ops::Range;

use burn::Tensor;
use burn::tensor::Device;
use emberloom_compute::state::NamedTensor;
use emberloom_core::{Error, ErrorKind, Result};

use crate::checkpoint::StoredTensors;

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

    pub(super) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|kind, _| keep(kind));
    }
}

/// The state of every parameter. In a file, a tensor is named `parameter/kind`.
#[derive(Debug, Default)]
pub(crate) struct OptimizerState(BTreeMap<String, ParameterState>);

impl OptimizerState {
    /// The state of each of the `parameters`, which must differ.
    pub(crate) fn of_each<'a>(
        &mut self,
        parameters: impl Iterator<Item = &'a str> + Clone,
    ) -> Vec<&mut ParameterState> {
        parameters.clone().for_each(|name| _ = self.of(name));
        let mut all = BTreeMap::from_iter(self.0.iter_mut().map(|(name, state)| (&**name, state)));
        parameters.filter_map(|name| all.remove(name)).collect()
    }

    fn of(&mut self, parameter: &str) -> &mut ParameterState {
        self.0.entry(parameter.to_owned()).or_default()
    }

    /// Each tensor, after the name of its parameter.
    pub(crate) fn tensors(&self) -> impl Iterator<Item = (&str, NamedTensor)> {
        self.0.iter().flat_map(|(parameter, state)| {
            state.0.iter().map(move |(kind, tensor)| {
                (
                    parameter.as_str(),
                    NamedTensor::new(format!("{parameter}/{kind}"), tensor.clone()),
                )
            })
        })
    }

    /// Reads the rows that `keep` chooses of each tensor, given its parameter and its number of rows.
    pub(crate) fn load(
        stored: &StoredTensors,
        device: &Device,
        keep: impl Fn(&str, usize) -> Result<Option<Range<usize>>>,
    ) -> Result<Self> {
        let mut state = Self::default();
        for name in stored.names() {
            let file = stored.file_of(name)?;
            let (Some((parameter, kind)), &[rows, _]) = (name.split_once('/'), file.shape(name)?)
            else {
                return Err(Error::new(
                    ErrorKind::Incompatible,
                    format!("{name} is not an optimizer's state"),
                ));
            };
            if let Some(kept) = keep(parameter, rows).map_err(|error| error.context(name))? {
                let data = file.get_rows(name, kept)?;
                let dtype = data.dtype();
                state.of(parameter).put(kind, Tensor::from_data(data, (device, dtype)));
            }
        }
        Ok(state)
    }
}
