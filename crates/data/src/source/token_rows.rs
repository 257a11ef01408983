//! Reads rows of token ids, which may be padded or packed, as one record for each sample.

use emberloom_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Skipped;
use super::selection::Sink;
use super::table::{Columns, Fields, Table};
use crate::Record;
use crate::megatron::PackedRow;

const INPUT_IDS: &str = "input_ids";
const TOKENS: &str = "tokens";
const LABELS: &str = "labels";
const CU_SEQLENS: &str = "cu_seqlens";
const CU_SEQLENS_PADDED: &str = "cu_seqlens_padded";
const SEQ_LENGTHS: &str = "seq_lengths";
const POSITION_IDS: &str = "position_ids";
const ATTENTION_MASK: &str = "attention_mask";
/// A position is trained only if none of these is 0 there.
const LOSS_MASKS: [&str; 3] = ["loss_mask", "completion_mask", "assistant_masks"];

/// The columns to read, if their names tell of token ids. `tokens` alone is often a list of words.
pub(super) fn detect(all: &Columns) -> Option<Vec<String>> {
    let ids = if !all.has(INPUT_IDS) && all.has(CU_SEQLENS) { TOKENS } else { INPUT_IDS };
    columns(all, all.names().find(|name| name.eq_ignore_ascii_case(ids))?)
}

/// `ids` and then the columns that go with it, if it is a name for token ids.
pub(super) fn columns(all: &Columns, ids: &str) -> Option<Vec<String>> {
    let among = |names: &[&str], name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name));
    let others = [LABELS, CU_SEQLENS, CU_SEQLENS_PADDED, SEQ_LENGTHS, POSITION_IDS, ATTENTION_MASK];
    let beside = all.names().filter(|name| among(&others, name) || among(&LOSS_MASKS, name));
    among(&[INPUT_IDS, TOKENS], ids)
        .then(|| [ids].into_iter().chain(beside).map(str::to_owned).collect())
}

/// Gives `sink` the samples whose ids are in the column `name`. False if the row has none.
pub(super) fn emit(
    name: &str,
    row: &mut Fields,
    skipped: &mut Skipped,
    sink: &mut Sink<'_>,
) -> Result<bool> {
    let Some(ids) = take::<u32>(row, name)?.filter(|ids| !ids.is_empty()) else { return Ok(false) };
    let attention = numbers(row, ATTENTION_MASK, ids.len())?;
    let cuts = cuts(row, attention.as_deref(), ids.len())?;
    let trained = trained(row, attention.as_deref(), ids.len())?;
    let padded = take::<usize>(row, CU_SEQLENS_PADDED)?;
    let mut packed = json!({CU_SEQLENS: cuts, CU_SEQLENS_PADDED: padded, "loss_mask": trained});
    packed[LABELS] = take::<i64>(row, LABELS)?.into();
    packed[name.to_ascii_lowercase()] = ids.into();
    let packed: PackedRow = serde_json::from_value(packed).map_err(Error::data)?;
    for (sample, cut) in packed.samples().iter().zip(padded.as_ref().unwrap_or(&cuts).windows(2)) {
        let is_padding = |mask: &Vec<f64>| mask[cut[0]..cut[1]].iter().all(|&flag| flag == 0.0);
        if sample.is_empty() {
            skipped.count("empty pieces");
        } else if (1..sample.len()).any(|at| sample.is_trained(at)) {
            sink(Record::Tokens(sample.clone()))?;
        } else if cuts.len() == 2 || !attention.as_ref().is_some_and(is_padding) {
            skipped.count("pieces with nothing to learn");
        }
    }
    Ok(true)
}

/// Where the samples start and end. Padding is a piece of its own.
fn cuts(row: &mut Fields, attention: Option<&[f64]>, len: usize) -> Result<Vec<usize>> {
    if let Some(cuts) = take(row, CU_SEQLENS)? {
        return Ok(cuts);
    }
    if let Some(lengths) = take::<usize>(row, SEQ_LENGTHS)? {
        let ends = lengths.into_iter().scan(0usize, |end, length| {
            *end = end.saturating_add(length);
            Some(*end)
        });
        return Ok([0].into_iter().chain(ends).collect());
    }
    let positions = numbers(row, POSITION_IDS, len)?;
    let starts = (1..len).filter(|&at| {
        positions
            .as_ref()
            .is_some_and(|positions| positions[at] < positions[at - 1] || positions[at] == 0.0)
            || attention.is_some_and(|mask| mask[at] != mask[at - 1])
    });
    Ok([0].into_iter().chain(starts).chain([len]).collect())
}

/// `None` if the row has no mask.
fn trained(row: &mut Fields, attention: Option<&[f64]>, len: usize) -> Result<Option<Vec<bool>>> {
    let masks = LOSS_MASKS.iter().filter_map(|name| loss_mask(row, name, len).transpose());
    let masks: Vec<_> = masks.collect::<Result<_>>()?;
    let masks = || masks.iter().map(Vec::as_slice).chain(attention);
    Ok(masks().next().map(|_| (0..len).map(|at| masks().all(|mask| mask[at] != 0.0)).collect()))
}

fn loss_mask(row: &mut Fields, name: &str, len: usize) -> Result<Option<Vec<f64>>> {
    let mask = numbers(row, name, len)?;
    match mask.iter().flatten().find(|&&flag| flag != 0.0 && flag != 1.0) {
        Some(weight) => Err(Error::data(format!(
            "`{name}` holds {weight}, but tokens have no weights; use 0 or 1"
        ))),
        None => Ok(mask),
    }
}

/// A column with a number or a truth value for each of `len` tokens.
fn numbers(row: &mut Fields, name: &str, len: usize) -> Result<Option<Vec<f64>>> {
    let Some(values) = take::<Value>(row, name)? else { return Ok(None) };
    let number = |value: &Value| value.as_f64().or_else(|| value.as_bool().map(f64::from));
    let numbers: Option<Vec<_>> = values.iter().map(number).collect();
    numbers.filter(|numbers| numbers.len() == len).map(Some).ok_or_else(|| {
        Error::data(format!("`{name}` must have a number for each of the row's {len} tokens"))
    })
}

fn take<T: DeserializeOwned>(row: &mut Fields, name: &str) -> Result<Option<Vec<T>>> {
    serde_json::from_value(Table::take(row, name))
        .map_err(|error| Error::data(format!("`{name}` must be a list of numbers ({error})")))
}
