use burn::Tensor;
use emberloom_compute::kernels::{AdamWStep, AdamWUpdate};
use emberloom_core::{Result, Settings};
use serde::{Deserialize, Serialize};

use super::{Optimizer, Parameter, ParameterState, Update, UpdateContext, selection};
use crate::settings::{below_one, not_negative, require};

/// PyTorch's names for the two moments.
const MOMENTS: [&str; 2] = ["exp_avg", "exp_avg_sq"];

/// Adam with decoupled weight decay, as in PyTorch. Matrices decay; biases and norms do not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdamW {
    betas: [f64; 2],
    epsilon: f64,
    weight_decay: f64,
    groups: Vec<ParameterGroup>,
}

/// Settings for the parameters whose names contain some text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParameterGroup {
    containing: String,
    weight_decay: Option<f64>,
    learning_rate_factor: Option<f64>,
}

impl ParameterGroup {
    /// The parameters whose names contain `text`, such as `"wte"` or `"h.0."`.
    pub fn containing(text: &str) -> Self {
        Self { containing: text.to_owned(), weight_decay: None, learning_rate_factor: None }
    }

    /// Sets their weight decay, whatever their shapes.
    #[must_use]
    pub fn weight_decay(self, decay: f64) -> Self {
        Self { weight_decay: Some(decay), ..self }
    }

    /// Multiplies their learning rate.
    #[must_use]
    pub fn learning_rate_factor(self, factor: f64) -> Self {
        Self { learning_rate_factor: Some(factor), ..self }
    }
}

impl Default for AdamW {
    fn default() -> Self {
        Self::new()
    }
}

impl AdamW {
    /// Betas of 0.9 and 0.95, an epsilon of 1e-8, and a weight decay of 0.1.
    pub fn new() -> Self {
        Self { betas: [0.9, 0.95], epsilon: 1e-8, weight_decay: 0.1, groups: Vec::new() }
    }

    /// Sets how much of the first and of the second moment each update keeps.
    #[must_use]
    pub fn betas(self, first: f64, second: f64) -> Self {
        Self { betas: [first, second], ..self }
    }

    /// Sets what is added to the root of the second moment.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Sets the weight decay of parameters with two or more dimensions.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// Adds a group. A parameter belongs to the first that matches it, and a group may not be empty.
    #[must_use]
    pub fn group(mut self, group: ParameterGroup) -> Self {
        self.groups.push(group);
        self
    }

    fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.groups.iter().map(|group| group.containing.as_str())
    }

    fn group_of(&self, parameter: &Parameter) -> Option<&ParameterGroup> {
        selection::position(self.texts(), parameter).map(|index| &self.groups[index])
    }
}

impl Optimizer for AdamW {
    fn name(&self) -> &str {
        "adamw"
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
        let Some(UpdateContext { update, kernels, .. }) = updates.first().map(|it| it.context)
        else {
            return Ok(Vec::new());
        };
        let (mut states, mut parts) = (Vec::new(), Vec::new());
        for Update { value, gradient, state, context } in updates {
            let group = self.group_of(context.parameter);
            let usual_decay =
                if context.parameter.shape.len() > 1 { self.weight_decay } else { 0.0 };
            let [mean, square] =
                MOMENTS.map(|kind| state.take(kind).unwrap_or_else(|| value.zeros_like()));
            parts.push(AdamWUpdate {
                state: [value, mean, square],
                gradient,
                learning_rate: context.learning_rate
                    * group.and_then(|group| group.learning_rate_factor).unwrap_or(1.0),
                weight_decay: group.and_then(|group| group.weight_decay).unwrap_or(usual_decay),
            });
            states.push(state);
        }
        let step = AdamWStep {
            betas: self.betas,
            epsilon: self.epsilon,
            step: update,
            gradient_scale: scale,
        };
        let keep = |([value, mean, square], state): ([_; 3], &mut ParameterState)| {
            state.put(MOMENTS[0], mean);
            state.put(MOMENTS[1], square);
            value
        };
        Ok(kernels.adamw(parts, step)?.into_iter().zip(states).map(keep).collect())
    }

    fn needs_whole_matrices(&self) -> bool {
        false
    }

    fn check(&self, parameters: &[Parameter]) -> Result<()> {
        for beta in self.betas {
            below_one("a beta of AdamW", beta)?;
        }
        require("AdamW's epsilon", self.epsilon, self.epsilon as f32 > 0.0, "above 0")?;
        not_negative("the weight decay", self.weight_decay)?;
        for group in &self.groups {
            not_negative("a group's weight decay", group.weight_decay.unwrap_or(0.0))?;
            not_negative(
                "a group's learning-rate factor",
                group.learning_rate_factor.unwrap_or(1.0),
            )?;
        }
        selection::require_each_used(
            "a group's text",
            self.texts(),
            "trained parameter",
            parameters,
        )
    }

    fn settings(&self) -> Settings {
        Settings::new()
            .with("betas", self.betas)
            .with("epsilon", self.epsilon)
            .with("weight_decay", self.weight_decay)
            .with("groups", &self.groups)
    }
}
