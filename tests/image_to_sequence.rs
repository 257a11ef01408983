//! The parts of the `image_to_sequence` example. `tests/library` runs the whole of it.

#[path = "../examples/image_to_sequence/batch.rs"]
mod batch;
#[path = "../examples/image_to_sequence/model.rs"]
mod model;
#[path = "../examples/image_to_sequence/objective.rs"]
mod objective;
#[path = "../examples/image_to_sequence/scores.rs"]
mod scores;

use emberloom::burn::tensor::Device;
use emberloom::kernels::Kernels;
use emberloom::{CollateContext, Collator, Dataset, Objective, Result, Seed, StepContext};

use crate::batch::ScoreCollator;
use crate::model::Reader;
use crate::objective::Transcription;
use crate::scores::{MOST_STAVES, STAVE_HEIGHT, Scores};

/// The summed loss of one batch of the scores at `indices`, and its weight.
fn loss(model: &Reader, indices: &[usize]) -> Result<(f32, f64)> {
    let scores = Scores::new(8, Seed::new(1));
    let items = indices.iter().map(|&index| scores.get(index)).collect::<Result<_>>()?;
    let context = CollateContext::new(Seed::new(0), indices.iter().map(|&i| i as u64).collect());
    let batch = ScoreCollator.collate(items, &context)?;
    let step = StepContext::new(&Device::flex(), &Kernels::new(), context);
    let loss = Transcription.loss(model, &batch, &step)?;
    Ok((loss.sum().into_scalar(), loss.weight()))
}

#[test]
fn a_samples_loss_does_not_depend_on_its_batch_mates() -> Result<()> {
    let model = Reader::new(&Device::flex());
    // The mates are staves, then pages, then both.
    for mates in [[2, 4, 6], [3, 5, 7], [2, 3, 4]] {
        for sample in [0, 1] {
            let (alone, weight) = loss(&model, &[sample])?;
            let (others, their_weight) = loss(&model, &mates)?;
            let (together, all_weight) = loss(&model, &[mates[0], sample, mates[1], mates[2]])?;
            let among = together - others;
            assert!((among - alone).abs() < 1e-3, "{alone} alone, but {among} among {mates:?}");
            assert_eq!(all_weight - their_weight, weight);
        }
    }
    Ok(())
}

#[test]
fn a_batch_of_four_mixes_staves_and_pages() -> Result<()> {
    let scores = Scores::new(4, Seed::new(0));
    let items = (0..4).map(|index| scores.get(index)).collect::<Result<_>>()?;
    let batch =
        ScoreCollator.collate(items, &CollateContext::new(Seed::new(0), vec![0, 1, 2, 3]))?;
    let staves: Vec<_> = batch.images.sizes().iter().map(|size| size[0] / STAVE_HEIGHT).collect();
    assert_eq!(staves, [1, MOST_STAVES, 1, MOST_STAVES]);
    assert_eq!(batch.inputs.lengths(), batch.labels.lengths());
    Ok(())
}
