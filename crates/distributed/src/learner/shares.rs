//! Which rows of each parameter a rank updates, when the optimizer's state is sharded (ZeRO-1).

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use burn::Tensor;
use burn::module::Module;
use burn::tensor::Device;
use emberloom_compute::state::NamedTensor;
use emberloom_core::{Error, Result};

use super::parameters::Parameters;
use crate::optimizer::OptimizerState;
use crate::{Parameter, World};

pub(super) struct Shares {
    /// This rank's rows of each parameter, by its name. Those of a later rank come later.
    rows: BTreeMap<String, Share>,
    world: World,
}

struct Share {
    own: Range<usize>,
    all: usize,
}

impl Shares {
    /// A parameter that may not be cut, or that has fewer rows than there are ranks, goes whole to
    /// the rank that has the least so far.
    pub(super) fn new(parameters: &[Parameter], may_cut: bool, world: &World) -> Self {
        let (rank, ranks) = (world.rank(), world.size());
        let mut loads = vec![0; ranks];
        let share = |parameter: &Parameter| {
            let [all, columns] = parameter.matrix_shape();
            let own = if may_cut && all >= ranks {
                all * rank / ranks..all * (rank + 1) / ranks
            } else {
                let owner = (0..ranks).min_by_key(|&other| loads[other]).unwrap_or(0);
                loads[owner] += all * columns;
                0..if owner == rank { all } else { 0 }
            };
            (parameter.name.clone(), Share { own, all })
        };
        Self { rows: parameters.iter().map(share).collect(), world: world.clone() }
    }

    /// This rank's part of a parameter, or of its gradient or state, in memory of its own.
    pub(super) fn cut(&self, parameter: &str, whole: Tensor<2>) -> Option<Tensor<2>> {
        let Share { own, all } = self.rows.get(parameter).filter(|share| !share.own.is_empty())?;
        if own.len() == *all {
            return Some(whole);
        }
        let rows = Tensor::arange(own.start as i64..own.end as i64, &whole.device());
        Some(whole.select(0, rows))
    }

    /// `model` after each rank has made the `step` of its own rows. `next_sum` gives the gradients in order.
    pub(super) fn update<M: Module>(
        &self,
        parameters: &Parameters,
        model: M,
        mut next_sum: impl FnMut() -> Tensor<2>,
        mut step: impl FnMut(&Parameter, Tensor<2>, Tensor<2>) -> Result<Tensor<2>>,
    ) -> Result<M> {
        // A rank may fail only while the others can still be told, so all parts come first.
        let mut parts = VecDeque::new();
        let unchanged = parameters.replace(model, |parameter, value| {
            let cut = |whole| self.cut(&parameter.name, whole);
            let own = cut(value.clone()).zip(cut(next_sum()));
            parts.push_back(own.map(|(value, sum)| step(parameter, value, sum)).transpose()?);
            Ok(value)
        });
        parameters.replace(self.world.agree_soon(unchanged)?, |parameter, value| {
            self.join(&parameter.name, parts.pop_front().flatten(), value.zeros_like())
        })
    }

    /// `zeros` with each rank's `part` in its place. All ranks call it, and all get it.
    fn join(
        &self,
        parameter: &str,
        part: Option<Tensor<2>>,
        zeros: Tensor<2>,
    ) -> Result<Tensor<2>> {
        let start = self.rows[parameter].own.start;
        let term = match part {
            Some(part) => zeros.slice_assign(start..start + part.dims()[0], part),
            None => zeros,
        };
        Ok(self.world.communicator().sum_tensors(vec![term])?.remove(0))
    }

    /// The whole of the state, as a checkpoint holds it. All ranks call it, and rank 0 gets it.
    pub(super) fn gather(
        &self,
        state: &OptimizerState,
        device: &Device,
    ) -> Result<Vec<NamedTensor>> {
        let own = BTreeMap::from_iter(state.iter().map(|(name, kind, part)| ((name, kind), part)));
        let shapes =
            own.iter().map(|(&(name, kind), part)| (name.to_owned(), kind.to_owned(), part.dims()));
        let mut wholes = BTreeMap::<_, [usize; 2]>::new();
        for (name, kind, [rows, columns]) in self.world.exchange(Vec::from_iter(shapes))?.concat() {
            wholes.entry((name, kind)).or_insert([0, columns])[0] += rows;
        }
        let mut tensors = Vec::new();
        for ((name, kind), shape) in &wholes {
            let Share { own: rows, all } = &self.rows[name];
            // A whole parameter's state may have any shape, but that of a part must have its rows.
            if !rows.is_empty() && rows.len() < *all && shape[0] != *all {
                let message = format!(
                    "{name}/{kind} does not go by rows, so the optimizer must need whole matrices"
                );
                return Err(Error::data(message));
            }
            let part = own.get(&(name, kind)).map(|&part| part.clone());
            let whole = self.join(name, part, Tensor::zeros(*shape, device))?;
            if self.world.is_first() {
                tensors.push(NamedTensor::new(format!("{name}/{kind}"), whole));
            }
        }
        Ok(tensors)
    }
}
