use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use emberloom::UnmaskingOrder::{self, Entropy, MaskgitPlus, Origin, P2, TopkMargin};
use emberloom::burn::Tensor;
use emberloom::burn::module::Module;
use emberloom::burn::tensor::{Device, TensorData};
use emberloom::prelude::*;
use emberloom::{Gpt2, Pass, Prediction};

use crate::support::*;

const ORDERS: [UnmaskingOrder; 5] = [Origin, MaskgitPlus, TopkMargin, Entropy, P2];
const MASK: u32 = 4;

/// The probabilities of tokens 0 to 3, and then the mask's weight.
type Row = [f32; 5];

/// Gives a table's probabilities by position, from the next table at each pass. Both repeat.
#[derive(Module, Debug)]
struct Scripted {
    /// It passes the hidden states through, as the logits of the last five tokens.
    output: Tensor<2>,
    #[module(skip)]
    script: Script,
}

#[derive(Clone, Debug)]
struct Script {
    prediction: Prediction,
    tables: Vec<Vec<Row>>,
    passes: Arc<Mutex<Vec<Vec<u32>>>>,
}

impl Scripted {
    fn new(tables: &[&[Row]]) -> Self {
        let tables = tables.iter().map(|table| table.to_vec()).collect();
        let script = Script { prediction: Prediction::Masked, tables, passes: Arc::default() };
        Self { output: output(5), script }
    }

    /// The tokens of each pass so far.
    fn passes(&self) -> Vec<Vec<u32>> {
        self.script.passes.lock().unwrap().clone()
    }
}

fn matrix(values: Vec<f32>) -> Tensor<2> {
    let shape = [values.len() / 5, 5];
    Tensor::from_data(TensorData::new(values, shape), &Device::flex())
}

fn output(vocabulary: usize) -> Tensor<2> {
    let mut values = vec![0.0; 5 * (vocabulary - 5)];
    values.extend((0..25).map(|at| f32::from(at % 6 == 0)));
    matrix(values)
}

impl LanguageModel for Scripted {
    fn hidden(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>> {
        let mut passes = self.script.passes.lock().unwrap();
        let table = &self.script.tables[passes.len() % self.script.tables.len()];
        passes.push(pass.tokens().to_vec());
        let rows = pass.positions().iter().flat_map(|&at| table[at as usize % table.len()]);
        Ok(matrix(rows.map(|probability| probability.ln().clamp(-1e4, 1e4)).collect()))
    }

    fn output_weight(&self) -> Tensor<2> {
        self.output.clone()
    }

    fn max_length(&self) -> usize {
        1000
    }

    fn prediction(&self) -> Prediction {
        self.script.prediction
    }
}

/// A model whose tokens really attend to each other.
#[derive(Module, Debug)]
struct Bidirectional {
    gpt: Gpt2,
}

impl LanguageModel for Bidirectional {
    fn hidden(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>> {
        self.gpt.hidden(pass)
    }

    fn output_weight(&self) -> Tensor<2> {
        self.gpt.output_weight()
    }

    fn max_length(&self) -> usize {
        LONGEST
    }

    fn prediction(&self) -> Prediction {
        Prediction::MaskedShifted
    }
}

/// | Row | Likeliest | Margin | Entropy |
/// |-----|-----------|--------|---------|
/// | 0   | .60       | .30    | .94     |
/// | 1   | .52       | .04    | .69     |
/// | 2   | .55       | .40    | 1.18    |
/// | 3   | .40       | .10    | 1.28    |
const TABLE: [Row; 4] = [
    [0.6, 0.3, 0.08, 0.02, 0.0],
    [0.48, 0.52, 0.0, 0.0, 0.0],
    [0.15, 0.15, 0.55, 0.15, 0.0],
    [0.1, 0.2, 0.3, 0.4, 0.0],
];

/// The blanks after each step, with a dot for a mask.
fn frames(unmasking: Unmasking, model: &Scripted, count: usize) -> Vec<String> {
    let mut frames = Vec::new();
    let show = |token: &Option<u32>| token.map_or(".".into(), |id| id.to_string());
    let watched = unmasking.fill_watching(model, &[Blanks::completion(&[], count)], |step| {
        frames.push(step.tokens().iter().map(show).collect::<String>());
        Ok(())
    });
    watched.unwrap();
    frames
}

fn masks_left(unmasking: Unmasking, model: &Scripted, count: usize) -> Vec<usize> {
    frames(unmasking, model, count).iter().map(|frame| frame.matches('.').count()).collect()
}

#[test]
fn each_order_reveals_by_its_own_confidence() {
    let model = Scripted::new(&[&TABLE]);
    let run = |order| frames(Unmasking::new(MASK).order(order).epsilon(0.0), &model, 4);
    assert_eq!(run(MaskgitPlus), ["0...", "0.2.", "012.", "0123"]);
    assert_eq!(run(TopkMargin), ["..2.", "0.2.", "0.23", "0123"]);
    assert_eq!(run(Entropy), [".1..", "01..", "012.", "0123"]);
    assert_eq!(run(P2), run(MaskgitPlus));
}

#[test]
fn confidence_is_judged_after_the_filters() {
    // The likeliest of two has .67, .52, .79 and .57.
    let unmasking = Unmasking::new(MASK).order(MaskgitPlus).epsilon(0.0).top_k(2);
    assert_eq!(frames(unmasking, &Scripted::new(&[&TABLE]), 4), ["..2.", "0.2.", "0.23", "0123"]);
}

#[test]
fn steps_follow_the_schedule_and_idle_ones_run_no_pass() {
    // q is .24975, .333, .499 and 1, so the first step reveals floor(.999) masks.
    let model = Scripted::new(&[&TABLE]);
    assert_eq!(masks_left(Unmasking::new(MASK), &model, 4), [4, 3, 2, 0]);
    assert_eq!(model.passes(), [[4, 4, 4, 4], [4, 1, 4, 4], [0, 1, 4, 4]]);
    // Times are 1, .875, .75, .625 and .5.
    let unmasking = Unmasking::new(MASK).steps(4);
    assert_eq!(masks_left(unmasking.clone().epsilon(0.5), &model, 100), [88, 76, 64, 0]);
    assert_eq!(masks_left(unmasking.order(P2), &model, 10), [7, 5, 2, 0]);

    for order in ORDERS {
        let model = Scripted::new(&[&TABLE]);
        assert_eq!(frames(Unmasking::new(MASK).order(order).steps(50), &model, 1).len(), 50);
        assert_eq!(model.passes().len(), 1);
    }
}

#[test]
fn origin_reveals_by_chance() {
    let unmasking = Unmasking::new(MASK).order(Origin);
    let model = Scripted::new(&[&TABLE]);
    let left = masks_left(unmasking.clone().steps(4), &model, 1000);
    let is_near = |(left, mean): (&usize, usize)| left.abs_diff(mean) < 50;
    assert!(left.iter().zip([750, 500, 250, 0]).all(is_near), "{left:?}");
    assert_eq!(frames(unmasking, &model, 513).len(), 512);
}

#[test]
fn p2_masks_a_revealed_token_again_but_never_swaps_one() {
    let row = |id: usize, probability: f32| {
        let mut row = [(1.0 - probability) / 3.0; 5];
        row[id] = probability;
        row
    };
    let model = Scripted::new(&[
        &[row(0, 0.9), row(0, 0.5), row(0, 0.6)],
        &[row(1, 0.4), row(1, 0.8), row(1, 0.7)],
        &[row(2, 0.9); 3],
    ]);
    assert_eq!(frames(Unmasking::new(MASK).order(P2), &model, 3), ["0..", ".11", "211"]);
    let model = Scripted::new(&[&[row(0, 0.9), row(0, 0.5), row(0, 0.6)], &[row(1, 0.9); 3]]);
    assert_eq!(frames(Unmasking::new(MASK).order(P2), &model, 3), ["0..", "01.", "010"]);
}

#[test]
fn the_order_temperature_draws_the_order_from_a_softmax() {
    // The confidences are .60 and .52, so the first goes first with odds of e to 1.
    let unmasking = Unmasking::new(MASK).order(MaskgitPlus).epsilon(0.0).order_temperature(0.08);
    let (blanks, mut firsts) = (vec![Blanks::completion(&[], 2); 2000], 0);
    let watched = unmasking.fill_watching(&Scripted::new(&[&TABLE]), &blanks, |step| {
        firsts += u32::from(step.tokens() == [Some(0), None]);
        Ok(())
    });
    watched.unwrap();
    assert_near(&[f64::from(firsts) / 2000.0], &[0.731], 0.05);
}

#[test]
fn filters_apply_as_temperature_then_top_p_then_top_k() {
    let model = Scripted::new(&[&TABLE[3..]]);
    let drawn = |unmasking: Unmasking| {
        let filled = unmasking.steps(1).fill(&model, &[Blanks::completion(&[], 300)]).unwrap();
        Vec::from_iter(BTreeSet::from_iter(filled.concat()))
    };
    let warm = || Unmasking::new(MASK).temperature(1.0);
    assert_eq!(drawn(Unmasking::new(MASK)), [3]);
    assert_eq!(drawn(warm()), [0, 1, 2, 3]);
    assert_eq!(drawn(warm().top_p(0.8)), [1, 2, 3]);
    assert_eq!(drawn(warm().top_p(0.5).top_k(2)), [2, 3]);
    assert_eq!(drawn(warm().top_p(0.5).temperature(0.5)), [3]);
    assert_eq!(drawn(warm().vocab_size(2)), [0, 1]);
    assert_eq!(drawn(warm().vocab_size(99)), [0, 1, 2, 3]);
}

#[test]
fn top_p_reaches_far_into_a_flat_distribution() {
    let model = Scripted { output: output(1001), ..Scripted::new(&[&[[1.0; 5]]]) };
    let unmasking = Unmasking::new(1000).temperature(1.0).top_p(0.7).steps(1);
    let filled = unmasking.fill(&model, &[Blanks::completion(&[], 500)]).unwrap();
    assert!((680..700).contains(filled[0].iter().max().unwrap()));
}

#[test]
fn the_shift_reads_the_row_before_within_each_packed_sequence() {
    let blanks = [Blanks::infilling(&[3, 3], 2, &[1]), Blanks::completion(&[], 3)];
    let (mut model, unmasking) = (Scripted::new(&[&TABLE]), Unmasking::new(MASK).steps(1));
    assert_eq!(unmasking.fill(&model, &blanks).unwrap(), [vec![2, 3], vec![0, 1, 2]]);
    assert_eq!(model.passes(), [[3, 3, 4, 4, 1, 4, 4, 4]]);
    model.script.prediction = Prediction::MaskedShifted;
    assert_eq!(unmasking.fill(&model, &blanks).unwrap(), [vec![1, 2], vec![0, 0, 1]]);
}

#[test]
fn a_model_that_ranks_the_mask_first_leaves_no_mask_and_the_prompt_unchanged() {
    let (prefix, suffix) = ([2, MASK, 1], [MASK, 3]);
    for order in ORDERS {
        for temperature in [0.0, 1.0] {
            let model = Scripted::new(&[&TABLE.map(|[a, b, c, d, _]| [a, b, c, d, 1e30])]);
            let unmasking = Unmasking::new(MASK).order(order).temperature(temperature).steps(3);
            let filled = unmasking.fill(&model, &[Blanks::infilling(&prefix, 7, &suffix)]).unwrap();
            assert!(filled[0].len() == 7 && !filled[0].contains(&MASK), "{order}: {filled:?}");
            for pass in model.passes() {
                assert_eq!((&pass[..3], &pass[10..]), (&prefix[..], &suffix[..]));
            }
        }
    }
}

#[test]
fn a_large_vocabulary_is_projected_in_chunks() {
    let table = TABLE.map(|row| row.map(|probability| probability * 10.0));
    let model = Scripted { output: output(151_936), ..Scripted::new(&[&table]) };
    let filled = Unmasking::new(0).steps(1).fill(&model, &[Blanks::completion(&[], 116)]).unwrap();
    assert_eq!(filled[0], [151_931, 151_932, 151_933, 151_934].repeat(29));
}

#[test]
fn samples_depend_on_the_seed_and_not_on_the_batch() {
    let model = Bidirectional { gpt: tiny_gpt() }.train();
    let blanks: Vec<_> =
        (0..9).map(|at| Blanks::infilling(&[1, 2, 3][..at % 4], at, &[5][..at % 2])).collect();
    for order in ORDERS {
        let unmasking =
            || Unmasking::new(MASK).order(order).temperature(0.8).order_temperature(0.5);
        let fill = |unmasking: Unmasking| unmasking.top_p(0.9).fill(&model, &blanks).unwrap();
        let filled = fill(unmasking());
        assert!(filled.iter().map(Vec::len).eq(0..9));
        assert_eq!(filled, fill(unmasking().batch_size(1)));
        assert_eq!(filled, fill(unmasking().batch_size(4)));
        assert_ne!(filled, fill(unmasking().seed(1)));
    }
}

#[test]
fn the_callback_sees_every_step_and_can_stop_the_decoding() {
    let (model, unmasking) = (Scripted::new(&[&TABLE]), Unmasking::new(MASK).batch_size(2));
    let (blanks, mut seen) = ([2, 1, 0, 1].map(|count| Blanks::completion(&[1], count)), vec![]);
    let watched = unmasking.fill_watching(&model, &blanks, |step| {
        seen.push([step.index(), step.step(), step.steps()]);
        Ok(())
    });
    assert_eq!(watched.unwrap(), [vec![1, 2], vec![1], vec![], vec![1]]);
    assert_eq!(seen, [[0, 1, 2], [1, 1, 1], [0, 2, 2], [3, 1, 1]]);
    assert_error(unmasking.fill_watching(&model, &blanks, |_| Err(Error::data("stop"))), &["stop"]);
    assert!(unmasking.fill(&model, &[]).unwrap().is_empty());
}

#[test]
fn settings_are_read_by_name() {
    let names = ["origin", "maskgit_plus", "topk_margin", "entropy", "p2"];
    for (order, name) in ORDERS.into_iter().zip(names) {
        assert_eq!((name.parse().ok(), order.to_string()), (Some(order), name.to_owned()));
        let json = format!(r#"{{"mask_id": 4, "order": "{name}"}}"#);
        let read: Unmasking = serde_json::from_str(&json).unwrap();
        assert_eq!(read, Unmasking::new(MASK).order(order));
    }
    assert_error("p3".parse::<UnmaskingOrder>(), &["p3", "topk_margin"]);
    assert!(serde_json::from_str::<Unmasking>(r#"{"mask_id": 4, "alg": "p2"}"#).is_err());
}

#[test]
fn bad_input_is_named() {
    let (model, blanks) = (Scripted::new(&[&TABLE]), [Blanks::completion(&[1], 2)]);
    let new = || Unmasking::new(MASK);
    for (unmasking, phrase) in [
        (new().steps(0), "steps is 0"),
        (new().temperature(-1.0), "temperature is -1"),
        (new().top_p(0.0), "top-p is 0"),
        (new().top_k(0), "top-k is 0"),
        (new().order_temperature(f64::NAN), "order temperature is NaN"),
        (new().epsilon(1.0), "epsilon is 1"),
        (new().batch_size(0), "batch size is 0"),
        (new().vocab_size(0), "vocabulary size is 0"),
        (Unmasking::new(0).vocab_size(1), "only the mask"),
        (Unmasking::new(5), "mask id is 5"),
    ] {
        assert_error(unmasking.fill(&model, &blanks), &[phrase]);
    }
    let endless = [Blanks::completion(&[1], usize::MAX)];
    assert_error(new().fill(&model, &endless), &["sequence 0", "at most 1000"]);
    assert_error(new().fill(&Scripted::new(&[&[[f32::NAN; 5]]]), &blanks), &["not finite"]);
    assert_error(new().fill(&tiny_gpt(), &blanks), &["next token", "`Generation`"]);
    assert_error(Generation::new().generate(&model, &[[1]]), &["masked tokens", "`Unmasking`"]);
}
