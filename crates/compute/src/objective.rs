use emberloom_core::{Result, Settings};

use crate::{Footprint, LossSum, StepContext};

/// What a model is trained to do.
pub trait Objective<Model> {
    /// What the collator makes.
    type Batch;

    /// The loss of one micro-batch, summed over its targets.
    ///
    /// The learner divides once, by the weight of the whole step. That is why the result does not
    /// depend on how the step was divided.
    fn loss(&self, model: &Model, batch: &Self::Batch, step: &StepContext) -> Result<LossSum>;

    /// The most tokens that a sample may have, if there is such a limit.
    ///
    /// A dataset that gives a longer length is refused before the first step.
    fn max_length(&self, model: &Model) -> Option<usize> {
        let _ = model;
        None
    }

    /// Whether [`loss`](Self::loss) covers only this rank's part of a batch that a
    /// [`group`](StepContext::group) shares. If not, context parallelism is refused.
    fn can_share_samples(&self) -> bool {
        false
    }

    /// What a token costs, for the run's plan and its share of the device's peak.
    fn footprint(&self, model: &Model) -> Option<Footprint> {
        let _ = model;
        None
    }

    /// Whatever shapes the loss and cannot be told from the weights, such as the number of heads.
    ///
    /// A run refuses to resume if it differs.
    fn settings(&self, model: &Model) -> Settings {
        let _ = model;
        Settings::new()
    }
}

impl<Model, O: Objective<Model> + ?Sized> Objective<Model> for Box<O> {
    type Batch = O::Batch;

    fn loss(&self, model: &Model, batch: &Self::Batch, step: &StepContext) -> Result<LossSum> {
        (**self).loss(model, batch, step)
    }

    fn max_length(&self, model: &Model) -> Option<usize> {
        (**self).max_length(model)
    }

    fn can_share_samples(&self) -> bool {
        (**self).can_share_samples()
    }

    fn footprint(&self, model: &Model) -> Option<Footprint> {
        (**self).footprint(model)
    }

    fn settings(&self, model: &Model) -> Settings {
        (**self).settings(model)
    }
}
