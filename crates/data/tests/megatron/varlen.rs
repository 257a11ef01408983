use emberloom_core::{Dataset, Error, Result, TokenBatch, TokenSample};
use emberloom_data::megatron::{
    PackedRow, Unpacked, Varlen, VarlenBatch, VarlenCollator, VarlenFormat, VarlenSample,
};
use emberloom_data::{Budget, InMemory, Loader, Map, PackingCollator};
use serde_json::{Value, from_value, json};

use crate::{assert_fails, cases, field, items};

const EOD: u32 = 2;

fn format(document: TokenSample, format: VarlenFormat) -> VarlenSample {
    let varlen = Varlen::new(InMemory::new([document]), format).unwrap();
    let sample = varlen.get(0).unwrap();
    assert_eq!(varlen.length(0), Some(sample.padded_len()));
    sample
}

/// A document with the ids 10, 11, ..., trained where `mask` has an `x`.
fn masked(mask: &str) -> TokenSample {
    let trained = mask.chars().map(|mark| mark == 'x').collect();
    TokenSample::with_mask((10..).take(mask.len()).collect(), trained).unwrap()
}

fn unpack(row: Value) -> Result<Unpacked<impl Dataset<Item = PackedRow>>> {
    let parse = |row| from_value::<PackedRow>(row).map_err(Error::data);
    Unpacked::new(Map::new(InMemory::new([row]), parse))
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn samples_match_megatron() {
    for case in cases("varlen.json", "cases") {
        let seq_length = field(&case, "seq_length");
        let layout = VarlenFormat::new(seq_length, field(&case, "eod"))
            .pad_id(field(&case, "pad"))
            .pad_to_multiple(field(&case, "pad_multiple"));
        let layout = if case["sbhd"] == true { layout.sbhd() } else { layout };
        let sample = format(TokenSample::new(field(&case, "ids")), layout);
        if case["upstream_defect"] == true {
            assert!((1..=seq_length).contains(&sample.padded_len()), "{case}");
            assert_eq!(sample.labels().last(), Some(&field(&case, "eod")), "{case}");
            continue;
        }
        let ours = json!({
            "tokens": sample.tokens(),
            "labels": sample.labels(),
            "loss_mask": Vec::from_iter(sample.loss_mask().iter().copied().map(u8::from)),
            "padding_mask": Vec::from_iter(sample.padding_mask().map(u8::from)),
            "position_ids": Vec::from_iter(sample.position_ids()),
            "original_seq_len": sample.original_len(),
            "padded_seq_len": sample.padded_len(),
        });
        for (name, expected) in case["sample"].as_object().unwrap() {
            assert_eq!(&ours[name], expected, "{name} of {case}");
        }
    }
}

#[test]
fn padding_does_not_hide_the_end_token() {
    let sample = format(vec![5, EOD].into(), VarlenFormat::new(4, EOD).sbhd());
    assert_eq!(sample.labels(), [EOD; 4]);
    assert_eq!(sample.loss_mask(), [true, false, false, false]);
}

#[test]
fn truncation_keeps_the_mask_and_trains_no_end_token_in_a_prompt() {
    let mask = |marks| format(masked(marks), VarlenFormat::new(4, EOD)).loss_mask().to_vec();
    assert_eq!(mask("..xxxx"), [false, true, true, true]);
    assert_eq!(mask(".x...x"), [true, false, false, false]);
    assert_eq!(mask(".x..xx"), [true, false, false, false]);
}

#[test]
fn rows_with_nothing_to_learn_are_counted_and_not_all_may_be() {
    let varlen = |rows: &[&str], seq_length| {
        let rows = InMemory::from_iter(rows.iter().copied().map(masked));
        Varlen::new(rows, VarlenFormat::new(seq_length, EOD))
    };
    let some = varlen(&["....xx", ".x"], 4).unwrap();
    assert_eq!((items(&some).len(), some.truncated(), some.skipped().total()), (1, 1, 1));
    assert_fails(varlen(&["....xx"], 4), "no row has anything to learn");
    assert_fails(varlen(&["..."], 4), "no row has anything to learn");
    assert_fails(varlen(&[".x"], 0), "seq_length is 0");
}

fn two_documents(format: VarlenFormat) -> Varlen<InMemory<TokenSample>> {
    Varlen::new(InMemory::new([masked("..x"), masked("xxxxx")]), format.pad_id(9)).unwrap()
}

fn marks(mask: &[bool]) -> String {
    mask.iter().map(|&set| if set { 'x' } else { '.' }).collect()
}

#[test]
fn a_packed_batch_has_both_offsets_and_zeroed_padding() -> Result<()> {
    let varlen = two_documents(VarlenFormat::new(8, EOD).pad_to_multiple(4));
    let loader = Loader::new(varlen.clone(), VarlenCollator::packed(), Budget::Tokens(12));
    let step = loader.for_validation(varlen).steps(0..2)?.next().unwrap()?;
    let batch = &step.micro_batches[0].batch;
    assert_eq!((batch.shape(), batch.max_seqlen()), ([1, 12], 8));
    assert_eq!(batch.cu_seqlens(), [0, 3, 8]);
    assert_eq!(batch.cu_seqlens_padded(), [0, 4, 12]);
    assert_eq!(batch.tokens(), [10, 11, 12, 0, 10, 11, 12, 13, 14, 0, 0, 0]);
    assert_eq!(batch.labels(), [11, 12, EOD, 0, 11, 12, 13, 14, EOD, 0, 0, 0]);
    assert_eq!(batch.position_ids(), [0, 1, 2, 0, 0, 1, 2, 3, 4, 0, 0, 0]);
    assert_eq!(marks(batch.loss_mask()), ".xx.xxxxx...");
    assert_eq!(marks(batch.padding_mask()), "...x.....xxx");
    Ok(())
}

#[test]
fn only_samples_of_one_length_are_stacked() -> Result<()> {
    let format = VarlenFormat::new(5, EOD);
    let batch = VarlenBatch::stacked(&items(&two_documents(format.sbhd())))?;
    assert_eq!(batch.shape(), [2, 5]);
    assert_eq!(batch.tokens(), [10, 11, 12, EOD, 9, 10, 11, 12, 13, 14]);
    assert_eq!(batch.position_ids(), [0, 1, 2, 3, 4, 0, 1, 2, 3, 4]);
    assert_eq!(marks(batch.padding_mask()), "...xx.....");
    let loader = Loader::new(two_documents(format), VarlenCollator::stacked(), Budget::Samples(2));
    assert_fails(loader.steps(0..2)?.next().unwrap(), "of 3 and of 5 tokens cannot be stacked");
    Ok(())
}

#[test]
fn unshifted_rows_give_the_learner_the_same_targets() -> Result<()> {
    let varlen = two_documents(VarlenFormat::new(4, EOD).pad_to_multiple(4));
    let theirs = VarlenBatch::packed(&items(&varlen))?;
    let trained = (0..8).filter(|&at| theirs.loss_mask()[at]);
    let expected = trained.map(|at| (theirs.tokens()[at], theirs.labels()[at]));

    let loader = Loader::new(varlen.clone().unshifted(), PackingCollator::new(), Budget::Tokens(9));
    let step = loader.for_validation(varlen.unshifted()).steps(0..2)?.next().unwrap()?;
    let ours = &step.micro_batches[0].batch;
    let pairs = ours.tokens().iter().zip(ours.targets());
    assert!(pairs.filter_map(|(&input, &target)| Some((input, target?))).eq(expected));
    assert_eq!(ours.spans().cu_seqlens(), [0, 4, 9]);
    Ok(())
}

#[test]
fn packed_rows_are_cut_at_cu_seqlens() {
    let rows = [
        json!({
            "input_ids": [1, 2, 3, 4, 5, 0],
            "labels": [1, 2, 3, -100, 5, -100],
            "cu_seqlens": [0, 3, 3, 5],
        }),
        json!({"tokens": [1, 2, 3, 4, 5], "cu_seqlens": [0, 0, 3, 5], "source": "web"}),
        json!({
            "tokens": [1, 2, 4, 0],
            "labels": [2, 3, 5, 0],
            "loss_mask": [1.0, 1, true, 0],
            "cu_seqlens": [0, 2, 3, 3],
        }),
        json!({
            "input_ids": [1, 2, 3, 0, 4, 5, 0, 0],
            "cu_seqlens": [0, 3, 3, 5],
            "cu_seqlens_padded": [0, 4, 4, 8],
        }),
    ];
    for row in rows {
        let unpacked = unpack(row).unwrap();
        let batch = TokenBatch::packed(&items(&unpacked)).unwrap();
        assert_eq!(batch.tokens(), [1, 2, 3, 4, 5]);
        assert_eq!(batch.targets(), [Some(2), Some(3), None, Some(5), None]);
        assert_eq!([0, 1].map(|at| unpacked.length(at)), [Some(3), Some(2)]);
        assert_eq!(unpacked.skipped().to_string(), "empty pieces: 1");
    }
}

#[test]
fn a_packed_row_that_contradicts_itself_is_an_error() {
    let fails = |key: &str, value: Value, phrase| {
        let mut row = json!({"input_ids": [1, 2, 3], "cu_seqlens": [0, 3]});
        row[key] = value;
        assert_fails(unpack(row), phrase);
    };
    for cu_seqlens in [json!([]), json!([1, 3]), json!([0, 2, 1, 3]), json!([0, 4])] {
        fails("cu_seqlens", cu_seqlens, "item 0 of the whole dataset: cu_seqlens must rise");
    }
    fails("cu_seqlens", json!([0, 2]), "position 2 is trained");
    fails("labels", json!([2, 3, 4]), "label 0 differs");
    fails("labels", json!([1, 2]), "2 entries in labels");
    fails("labels", json!([1, 2, -1]), "the label -1");
    fails("loss_mask", json!([0, 0, 0]), "no row has anything to learn");
    fails("loss_mask", json!([1, 0.5, 1]), "loss_mask holds 0.5");
    for starts in [json!([0]), json!([1, 4]), json!([0, 2]), json!([0, 4])] {
        fails("cu_seqlens_padded", starts, "cu_seqlens_padded must rise");
    }
    let trained_padding = json!({
        "input_ids": [1, 2, 3], "labels": [1, 2, 3], "cu_seqlens": [0, 2], "cu_seqlens_padded": [0, 3],
    });
    assert_fails(unpack(trained_padding), "position 2 is padding, but it is trained");
    fails("tokens", json!([1]), "either input_ids or tokens");
    assert_fails(
        PackedRow::shifted(&[1, 2], &[Some(1), None], &[0, 2]),
        "label 0 is not the token",
    );
}
