use burn::Tensor;
use emberloom_compute::kernels::{MuonStep, MuonUpdate};
use emberloom_core::{Result, Settings};
use serde::{Deserialize, Serialize};

use super::{AdamW, Optimizer, Parameter, ParameterState, Update, UpdateContext, selection};
use crate::settings::{below_one, not_negative};

/// PyTorch's name for the running mean of the gradients.
const MOMENTUM: &str = "momentum_buffer";

/// Texts that mark an embedding table or an output head, anywhere in a name.
const OUTER_TEXTS: [&str; 6] = ["embed", "_emb", "wte", "wpe", "lm_head", "classifier"];
/// Fields that do so only in the model itself: Burn's attention has an `output` too.
const OUTER_FIELDS: [&str; 6] = ["emb", "tokens", "positions", "head", "output", "logits"];

/// Muon for the hidden matrices, and [`AdamW`] for the other parameters.
///
/// Muon orthogonalizes each matrix's Nesterov momentum by five Newton-Schulz steps. It is PyTorch's,
/// with `adjust_lr_fn="match_rms_adamw"`: updates are as large as AdamW's, so one learning rate serves
/// both. A convolution's filters count as a matrix with a row for each.
///
/// These go to AdamW:
///
/// - Vectors, and matrices of one row or one column.
/// - Embedding tables and output heads, which are told by name. It contains `embed`, `_emb`, `wte`,
///   `wpe`, `lm_head` or `classifier`, or its first field is `emb`, `tokens`, `positions`, `head`,
///   `output` or `logits`. [`exclude`](Self::exclude) and [`include`](Self::include) override that.
///
/// ```
/// # use emberloom_distributed::{AdamW, Muon};
/// let optimizer = Muon::new().exclude("codebook").adamw(AdamW::new().weight_decay(0.0));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Muon {
    momentum: f64,
    weight_decay: f64,
    learning_rate_factor: f64,
    overrides: Vec<Override>,
    adamw: AdamW,
}

/// Whether Muon takes the matrices whose names contain some text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Override {
    containing: String,
    included: bool,
}

impl Default for Muon {
    fn default() -> Self {
        Self::new()
    }
}

impl Muon {
    /// A momentum of 0.95, a weight decay of 0.1, and [`AdamW::new`] for the other parameters.
    pub fn new() -> Self {
        Self {
            momentum: 0.95,
            weight_decay: 0.1,
            learning_rate_factor: 1.0,
            overrides: Vec::new(),
            adamw: AdamW::new(),
        }
    }

    /// Sets how much of the gradients' running mean each update keeps.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Sets the weight decay of Muon's matrices. [AdamW](Self::adamw) has its own.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// Multiplies the learning rate of Muon's matrices, and so their decay too.
    #[must_use]
    pub fn learning_rate_factor(self, factor: f64) -> Self {
        Self { learning_rate_factor: factor, ..self }
    }

    /// Sets the optimizer of the other parameters. Its groups select among those alone.
    #[must_use]
    pub fn adamw(self, adamw: AdamW) -> Self {
        Self { adamw, ..self }
    }

    /// Leaves the matrices whose names contain `text` to AdamW.
    ///
    /// As with groups, a matrix follows the first text that matches it, whether excluded or
    /// [included](Self::include), and each text must get a matrix.
    #[must_use]
    pub fn exclude(mut self, text: &str) -> Self {
        self.overrides.push(Override { containing: text.to_owned(), included: false });
        self
    }

    /// Takes the matrices whose names contain `text`, even if they are named like tables or heads.
    #[must_use]
    pub fn include(mut self, text: &str) -> Self {
        self.overrides.push(Override { containing: text.to_owned(), included: true });
        self
    }

    fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.overrides.iter().map(|it| it.containing.as_str())
    }

    fn takes(&self, parameter: &Parameter) -> bool {
        is_matrix(parameter)
            && match selection::position(self.texts(), parameter) {
                Some(index) => self.overrides[index].included,
                None => !is_table_or_head(parameter.name()),
            }
    }

    fn update_matrices(&self, updates: Vec<Update<'_>>, scale: f64) -> Result<Vec<Tensor<2>>> {
        let Some(kernels) = updates.first().map(|it| it.context.kernels) else {
            return Ok(Vec::new());
        };
        let (mut states, mut parts) = (Vec::new(), Vec::new());
        for Update { value, gradient, state, context } in updates {
            let mean = state.take(MOMENTUM).unwrap_or_else(|| value.zeros_like());
            let learning_rate = context.learning_rate * self.learning_rate_factor;
            parts.push(MuonUpdate { state: [value, mean], gradient, learning_rate });
            states.push(state);
        }
        let step = MuonStep {
            momentum: self.momentum,
            weight_decay: self.weight_decay,
            gradient_scale: scale,
        };
        let keep = |([value, mean], state): ([_; 2], &mut ParameterState)| {
            state.put(MOMENTUM, mean);
            value
        };
        Ok(kernels.muon(parts, step)?.into_iter().zip(states).map(keep).collect())
    }
}

fn is_matrix(parameter: &Parameter) -> bool {
    !parameter.matrix_shape().contains(&1)
}

fn is_table_or_head(name: &str) -> bool {
    OUTER_TEXTS.iter().any(|text| name.contains(text))
        || name.split('.').next().is_some_and(|field| OUTER_FIELDS.contains(&field))
}

impl Optimizer for Muon {
    fn name(&self) -> &str {
        "muon"
    }

    fn update(
        &self,
        value: Tensor<2>,
        gradient: Tensor<2>,
        state: &mut ParameterState,
        context: &UpdateContext<'_>,
    ) -> Result<Tensor<2>> {
        Update { value, gradient, state, context: *context }.alone(self)
    }

    fn update_all(&self, updates: Vec<Update<'_>>, scale: f64) -> Result<Vec<Tensor<2>>> {
        let (mut matrices, mut others, mut taken) = (Vec::new(), Vec::new(), Vec::new());
        for update in updates {
            let is_taken = self.takes(update.context.parameter);
            // A run may resume with other overrides, and must not carry the old state for ever.
            update.state.retain(|kind| (kind == MOMENTUM) == is_taken);
            if is_taken { &mut matrices } else { &mut others }.push(update);
            taken.push(is_taken);
        }
        let mut matrices = self.update_matrices(matrices, scale)?.into_iter();
        let mut others = self.adamw.update_all(others, scale)?.into_iter();
        let next = |is_taken| if is_taken { matrices.next() } else { others.next() };
        Ok(taken.into_iter().filter_map(next).collect())
    }

    fn state_size(&self, parameter: &Parameter) -> usize {
        if self.takes(parameter) { parameter.size() } else { self.adamw.state_size(parameter) }
    }

    fn check(&self, parameters: &[Parameter]) -> Result<()> {
        below_one("Muon's momentum", self.momentum)?;
        not_negative("Muon's weight decay", self.weight_decay)?;
        not_negative("Muon's learning-rate factor", self.learning_rate_factor)?;
        let matrices = Vec::from_iter(parameters.iter().filter(|it| is_matrix(it)).cloned());
        let setting = "a text that Muon includes or excludes";
        selection::require_each_used(setting, self.texts(), "trained matrix", &matrices)?;
        let others = Vec::from_iter(parameters.iter().filter(|it| !self.takes(it)).cloned());
        self.adamw.check(&others).map_err(|error| error.context("for what Muon leaves to AdamW"))
    }

    fn settings(&self) -> Settings {
        Settings::new()
            .with("momentum", self.momentum)
            .with("weight_decay", self.weight_decay)
            .with("learning_rate_factor", self.learning_rate_factor)
            .with("overrides", &self.overrides)
            .with("adamw", self.adamw.settings())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn takes(muon: &Muon, name: &str, shape: &[usize]) -> bool {
        muon.takes(&Parameter { name: name.to_owned(), shape: shape.to_vec() })
    }

    #[test]
    fn it_takes_hidden_matrices_and_filters() {
        let muon = Muon::new();
        for name in ["layers.0.mha.output.weight", "attention.output.weight", "ensemble.weight"] {
            assert!(takes(&muon, name, &[4, 4]) && takes(&muon, name, &[4, 1, 3, 3]), "{name}");
        }
        for name in ["text.embedding.weight", "pos_emb", "output.weight", "model.lm_head.weight"] {
            assert!(!takes(&muon, name, &[4, 4]), "{name}");
        }
        for shape in [&[4][..], &[4, 1], &[1, 4, 4]] {
            assert!(!takes(&muon.clone().include(""), "hidden", shape), "{shape:?}");
        }
    }

    #[test]
    fn the_first_override_that_matches_decides() {
        let muon = Muon::new().include("head.dense").exclude("dense");
        let names = ["head.dense.weight", "head.last.weight", "dense.weight", "other.weight"];
        assert_eq!(names.map(|name| takes(&muon, name, &[4, 4])), [true, false, false, true]);
    }
}
