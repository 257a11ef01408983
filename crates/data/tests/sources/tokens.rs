//! Rows of token ids.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, ListArray, RecordBatch};
use emberloom_core::{Dataset, Fingerprint, Result, TokenSample};
use emberloom_data::megatron::PackedRow;
use emberloom_data::{DataFiles, Record, TokenCache, Tokenizer};
use serde_json::json;

use crate::columnar::saved;
use crate::{assert_error, folder, open, records, texts};

struct Digits;

impl Tokenizer for Digits {
    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(text.chars().filter_map(|digit| digit.to_digit(10)).collect())
    }

    fn vocab_size(&self) -> usize {
        10
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("digits")
    }
}

fn samples() -> [TokenSample; 2] {
    [vec![1, 2].into(), TokenSample::with_mask(vec![3, 4, 5], vec![true, false, true]).unwrap()]
}

#[test]
fn packed_rows_reach_a_store_with_their_masks() {
    let columns = [
        ("input_ids", vec![1, 2, 3, 4, 5]),
        ("labels", vec![1, 2, 3, -100, 5]),
        ("cu_seqlens", vec![0, 2, 2, 5]),
    ];
    let row = serde_json::Value::from_iter(columns.clone());
    let batch = RecordBatch::try_from_iter(columns.map(|(name, values)| {
        let list = [Some(values.into_iter().map(Some))];
        (name, Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(list)) as ArrayRef)
    }));
    let mut files = saved(&batch.unwrap()).to_vec();
    files.push(("d.jsonl", row.to_string().into_bytes()));
    let folder = folder(&files);
    let cache = TokenCache::at(folder.path().join("cache"));
    for (name, _) in files {
        let store = cache.store_records(&open(folder.path().join(name)), &Digits).unwrap();
        assert_eq!([store.get(0).unwrap(), store.get(1).unwrap()], samples());
        assert_eq!((store.len(), store.skipped().to_string()), (2, "empty pieces: 1".into()));
    }
}

#[test]
fn every_way_to_mark_samples_gives_the_same_ones() {
    let (ids, mask) = ([1, 2, 3, 4, 5], [1, 1, 1, 0, 1]);
    let expected = samples().map(Record::Tokens);
    for rows in [
        vec![json!({"input_ids": ids, "completion_mask": mask, "seq_lengths": [2, 3]})],
        vec![json!({"input_ids": ids, "assistant_masks": mask, "position_ids": [0, 1, 0, 1, 2]})],
        vec![json!({"input_ids": ids, "loss_mask": mask, "attention_mask": [1, 1, 2, 2, 2]})],
        vec![json!({"tokens": [1, 3, 4], "labels": [2, -100, 5], "cu_seqlens": [0, 1, 3]})],
        vec![
            json!({"input_ids": [0, 1, 2, 0], "attention_mask": [0, 1, 1, 0]}),
            json!(expected[1]),
        ],
    ] {
        assert_eq!(records(&DataFiles::spool(rows).unwrap()).unwrap(), expected);
    }
}

#[test]
fn ids_that_cannot_be_used_are_an_error() {
    let rows = |row| DataFiles::spool([row]).unwrap();
    assert_error(texts(&rows(json!({"input_ids": [1, 2]}))), &["store_records"]);
    assert_error(records(&rows(json!({"input_ids": [1, 2], "loss_mask": [1]}))), &["loss_mask"]);
    assert_error(records(&rows(json!({"input_ids": [1], "cu_seqlens": [0, 9]}))), &["cu_seqlens"]);
    let cache = tempfile::TempDir::new().unwrap();
    let store =
        TokenCache::at(cache.path()).store_records(&rows(json!({"input_ids": [1, 10]})), &Digits);
    assert_error(store.map(drop), &["line 1", "id 10"]);
}

#[test]
fn padded_rows_and_weights_are_taken_as_a_packed_row_takes_them() {
    let row = |mask| {
        json!({"input_ids": [1, 2, 0, 0, 3, 4, 5, 0], "cu_seqlens": [0, 2, 5],
            "cu_seqlens_padded": [0, 4, 8], "loss_mask": mask})
    };
    let read = |row| records(&DataFiles::spool([row]).unwrap());
    for mask in [json!(null), json!([1, 1, 0, 0, 1, 0, 1, 0])] {
        let packed: PackedRow = serde_json::from_value(row(mask.clone())).unwrap();
        let expected: Vec<_> = packed.samples().iter().cloned().map(Record::Tokens).collect();
        assert_eq!(expected[0], Record::Tokens(vec![1, 2].into()));
        assert_eq!(read(row(mask)).unwrap(), expected);
    }
    assert_error(read(row(json!([1, 1, 1, 0, 1, 0, 1, 0]))), &["position 2 is padding"]);
    for name in ["loss_mask", "completion_mask"] {
        assert_error(read(json!({"input_ids": [1, 2], name: [1, 0.5]})), &[name, "0.5", "0 or 1"]);
    }
}
