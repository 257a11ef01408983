use std::ops::Range;

use emberloom_core::{Error, Result, TokenSample};
use serde::Deserialize;

use crate::adapter::wrapped::sample;

/// The label of a position that is not trained, in Transformers and in Megatron.
const IGNORED: i64 = -100;

/// A row that holds several samples end to end, for [`Unpacked`](super::Unpacked).
///
/// It deserializes from a record with `cu_seqlens`, and either Transformers' `input_ids` with
/// unshifted `labels` or Megatron's `tokens` with shifted `labels`. Labels and a `loss_mask` beside
/// them are optional; a label of -100 or a mask of 0 is not trained. With
/// `cu_seqlens_padded`, samples start there, and `cu_seqlens` gives only their lengths.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Columns")]
pub struct PackedRow {
    samples: Vec<TokenSample>,
}

impl PackedRow {
    /// Cuts `row` at `cu_seqlens`, which rise from 0. What follows the last must not be trained.
    pub fn new(row: &TokenSample, cu_seqlens: &[usize]) -> Result<Self> {
        let sample = |range: Range<usize>| {
            let trained = range.clone().map(|at| row.is_trained(at)).collect();
            sample(row.tokens()[range].to_vec(), trained)
        };
        let ranges = ranges(cu_seqlens, row.len(), |at| row.is_trained(at))?;
        Ok(Self { samples: ranges.map(sample).collect::<Result<_>>()? })
    }

    /// Cuts a row whose targets are already shifted: `targets[i]` is what follows `tokens[i]`.
    ///
    /// A sample whose last input has a target gains that target as its last token.
    pub fn shifted(tokens: &[u32], targets: &[Option<u32>], cu_seqlens: &[usize]) -> Result<Self> {
        same_length("labels", targets.len(), tokens.len())?;
        let sample = |range: Range<usize>| {
            let mut ids = tokens[range.clone()].to_vec();
            let targets = &targets[range.clone()];
            ids.extend(targets.last().copied().flatten());
            let differs = |&at: &usize| targets[at].is_some_and(|target| target != ids[at + 1]);
            if let Some(at) = (0..targets.len()).find(differs) {
                let at = range.start + at;
                return Err(Error::data(format!("label {at} is not the token that follows it")));
            }
            let trained = (0..ids.len()).map(|at| at == 0 || targets[at - 1].is_some()).collect();
            sample(ids, trained)
        };
        let ranges = ranges(cu_seqlens, tokens.len(), |at| targets[at].is_some())?;
        Ok(Self { samples: ranges.map(sample).collect::<Result<_>>()? })
    }

    /// The samples, empty ones included.
    pub fn samples(&self) -> &[TokenSample] {
        &self.samples
    }
}

fn ranges(
    cu_seqlens: &[usize],
    len: usize,
    is_trained: impl Fn(usize) -> bool,
) -> Result<impl Iterator<Item = Range<usize>>> {
    let end = cu_seqlens.last().copied().unwrap_or_default();
    if cu_seqlens.first() != Some(&0) || !cu_seqlens.is_sorted() || end > len {
        return Err(Error::data(format!("cu_seqlens must rise from 0 to the row's {len} tokens")));
    }
    if let Some(at) = (end..len).find(|&at| is_trained(at)) {
        return Err(Error::data(format!(
            "cu_seqlens end at {end}, but position {at} is trained; mask it if it is padding"
        )));
    }
    Ok(cu_seqlens.windows(2).map(|pair| pair[0]..pair[1]))
}

fn same_length(name: &str, entries: usize, tokens: usize) -> Result<()> {
    if entries == tokens {
        return Ok(());
    }
    Err(Error::data(format!("the row has {tokens} tokens, but {entries} entries in {name}")))
}

#[derive(Deserialize)]
struct Columns {
    input_ids: Option<Vec<u32>>,
    tokens: Option<Vec<u32>>,
    labels: Option<Vec<i64>>,
    loss_mask: Option<Vec<Flag>>,
    cu_seqlens: Vec<usize>,
    cu_seqlens_padded: Option<Vec<usize>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a boolean or a number in loss_mask")]
enum Flag {
    Bool(bool),
    Number(f64),
}

impl Flag {
    fn is_set(&self) -> Result<bool> {
        match *self {
            Self::Bool(set) => Ok(set),
            Self::Number(0.0) => Ok(false),
            Self::Number(1.0) => Ok(true),
            Self::Number(weight) => Err(Error::data(format!(
                "loss_mask holds {weight}, but tokens have no weights; use 0 or 1"
            ))),
        }
    }
}

/// Which of a row's `len` slots hold a token, if samples begin at `starts` and are padded.
fn real_slots(cu_seqlens: &[usize], starts: &[usize], len: usize) -> Result<Vec<bool>> {
    let misfit = || {
        Error::data(format!(
            "cu_seqlens_padded must rise from 0 to the row's {len} tokens, with room for each \
             sample of cu_seqlens"
        ))
    };
    if starts.len() != cu_seqlens.len() || starts.first() != Some(&0) {
        return Err(misfit());
    }
    let mut real = vec![false; len];
    for (sample, place) in cu_seqlens.windows(2).zip(starts.windows(2)) {
        let slots = real.get_mut(place[0]..place[1]).ok_or_else(misfit)?;
        let length = sample[1].checked_sub(sample[0]).ok_or_else(misfit)?;
        slots.get_mut(..length).ok_or_else(misfit)?.fill(true);
    }
    Ok(real)
}

impl TryFrom<Columns> for PackedRow {
    type Error = Error;

    fn try_from(columns: Columns) -> Result<Self> {
        let (mut ids, shifted) = match (columns.input_ids, columns.tokens) {
            (Some(ids), None) => (ids, false),
            (None, Some(ids)) => (ids, columns.labels.is_some()),
            _ => return Err(Error::data("a packed row needs either input_ids or tokens")),
        };
        let marks_targets = columns.labels.is_some() || columns.loss_mask.is_some();
        let mut targets: Vec<_> = match columns.labels {
            Some(labels) => labels.into_iter().map(target).collect::<Result<_>>()?,
            None => ids.iter().copied().map(Some).collect(),
        };
        same_length("labels", targets.len(), ids.len())?;
        if let Some(mask) = columns.loss_mask {
            same_length("loss_mask", mask.len(), ids.len())?;
            for (target, flag) in targets.iter_mut().zip(mask) {
                *target = if flag.is_set()? { *target } else { None };
            }
        }
        if let Some(starts) = &columns.cu_seqlens_padded {
            let real = real_slots(&columns.cu_seqlens, starts, ids.len())?;
            let is_lost = |&at: &usize| marks_targets && !real[at] && targets[at].is_some();
            if let Some(at) = (0..ids.len()).find(is_lost) {
                return Err(Error::data(format!("position {at} is padding, but it is trained")));
            }
            (ids, targets) =
                (0..ids.len()).filter(|&at| real[at]).map(|at| (ids[at], targets[at])).unzip();
        }
        if shifted {
            return Self::shifted(&ids, &targets, &columns.cu_seqlens);
        }
        if let Some(at) = (0..ids.len()).find(|&at| targets[at].is_some_and(|id| id != ids[at])) {
            return Err(Error::data(format!(
                "label {at} differs from its input id; shifted labels go with `tokens`"
            )));
        }
        Self::new(&sample(ids, targets.iter().map(Option::is_some).collect())?, &columns.cu_seqlens)
    }
}

fn target(label: i64) -> Result<Option<u32>> {
    let invalid = |_| Error::data(format!("the label {label} is neither an id nor {IGNORED}"));
    (label != IGNORED).then(|| u32::try_from(label).map_err(invalid)).transpose()
}
