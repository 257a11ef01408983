use burn::Tensor;
use emberloom_compute::{Footprint, LossSum, Objective, StepContext};
use emberloom_core::{Error, Result, Settings, TokenBatch};

use crate::{LanguageModel, Pass, Prediction};

/// Next-token prediction: the cross-entropy of each target, in nats.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CausalLm;

impl CausalLm {
    /// The objective. It has no settings.
    pub fn new() -> Self {
        Self
    }
}

impl<M: LanguageModel> Objective<M> for CausalLm {
    type Batch = TokenBatch;

    fn loss(&self, model: &M, batch: &TokenBatch, step: &StepContext) -> Result<LossSum> {
        if model.prediction() != Prediction::NextToken {
            let problem = "it would see the tokens that it is asked for; use `MaskedDiffusion`";
            return Err(Error::setting("what the model predicts", model.prediction(), problem));
        }
        if batch.targets().iter().all(Option::is_none) {
            return Ok(LossSum::new(Tensor::<1>::zeros([1], step.device()), 0.0));
        }
        let batch = &batch.rounded_up(step.row_multiple());
        let mut pass = Pass::of_step(model, step, batch)?.reading(model, batch.targets());
        let (hidden, targets) = (model.hidden(&mut pass)?, pass.own(batch.targets())?);
        let loss = pass.kernels().cross_entropy(hidden, model.output_weight(), &targets)?;
        Ok(LossSum::new(loss, targets.iter().flatten().count() as f64))
    }

    fn max_length(&self, model: &M) -> Option<usize> {
        Some(model.max_length())
    }

    fn can_share_samples(&self) -> bool {
        true
    }

    fn footprint(&self, model: &M) -> Option<Footprint> {
        model.footprint()
    }

    fn settings(&self, model: &M) -> Settings {
        model.settings().with("objective", "causal_lm")
    }
}
