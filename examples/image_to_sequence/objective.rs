//! The objective: the cross-entropy of each real label, summed.

use emberloom::burn::Tensor;
use emberloom::burn::tensor::activation::log_softmax;
use emberloom::burn::tensor::{Bool, TensorData};
use emberloom::{LossSum, Objective, Result, StepContext};

use crate::batch::ScoreBatch;
use crate::model::{Reader, ids};

pub(crate) struct Transcription;

impl Objective<Reader> for Transcription {
    type Batch = ScoreBatch;

    fn loss(&self, model: &Reader, batch: &ScoreBatch, step: &StepContext) -> Result<LossSum> {
        let ScoreBatch { images, inputs, labels } = batch;
        let (device, [count, length]) = (step.device(), labels.shape());
        let logits = model.forward(images, inputs, device)?;

        let targets = ids(labels, device).reshape([count, length, 1]);
        let real = TensorData::new(labels.mask(), [count, length, 1]);
        let padding = Tensor::<3, Bool>::from_data(real, device).bool_not();
        let right = logits.clone().argmax(2).equal(targets.clone()).float();
        let losses = -log_softmax(logits, 2).gather(2, targets);

        let weight = labels.lengths().iter().sum::<usize>() as f64;
        Ok(LossSum::new(losses.mask_fill(padding.clone(), 0.0), weight)
            .with_metric("accuracy", right.mask_fill(padding, 0.0)))
    }
}
