use emberloom_core::{Error, Result};

use super::VarlenSample;

/// [`VarlenSample`]s in one of Megatron's layouts. Each buffer has the batch's [`shape`](Self::shape).
#[derive(Clone, Debug, PartialEq)]
pub struct VarlenBatch {
    tokens: Vec<u32>,
    labels: Vec<u32>,
    loss_mask: Vec<bool>,
    position_ids: Vec<u32>,
    padding_mask: Vec<bool>,
    cu_seqlens: Vec<i32>,
    cu_seqlens_padded: Vec<i32>,
    max_seqlen: usize,
    shape: [usize; 2],
}

impl VarlenBatch {
    /// The padded samples end to end in one row, which Megatron calls THD.
    ///
    /// Tokens, labels and positions are 0 in the padding.
    pub fn packed(samples: &[VarlenSample]) -> Result<Self> {
        let mut batch = Self::joined(samples)?;
        for values in [&mut batch.tokens, &mut batch.labels, &mut batch.position_ids] {
            let slots = values.iter_mut().zip(&batch.padding_mask);
            slots.filter(|(_, is_padding)| **is_padding).for_each(|(value, _)| *value = 0);
        }
        Ok(batch)
    }

    /// A row for each sample, unchanged: the reference layout, which Megatron calls SBHD.
    ///
    /// It is an error if their padded lengths differ.
    pub fn stacked(samples: &[VarlenSample]) -> Result<Self> {
        let batch = Self::joined(samples)?;
        let longest = batch.max_seqlen;
        if let Some(other) = samples.iter().map(VarlenSample::padded_len).find(|&n| n != longest) {
            return Err(Error::data(format!(
                "samples of {other} and of {longest} tokens cannot be stacked; pad them to one \
                 length with `VarlenFormat::sbhd`"
            )));
        }
        Ok(Self { shape: [samples.len(), longest], ..batch })
    }

    fn joined(samples: &[VarlenSample]) -> Result<Self> {
        // First, so that no buffer is filled for a batch that is too large.
        let cu_seqlens_padded = offsets(samples, VarlenSample::padded_len)?;
        let tokens: Vec<_> = samples.iter().flat_map(VarlenSample::tokens).copied().collect();
        let positions = samples.iter().flat_map(VarlenSample::position_ids);
        Ok(Self {
            shape: [1, tokens.len()],
            tokens,
            labels: samples.iter().flat_map(VarlenSample::labels).copied().collect(),
            loss_mask: samples.iter().flat_map(VarlenSample::loss_mask).copied().collect(),
            position_ids: positions.map(|position| position as u32).collect(),
            padding_mask: samples.iter().flat_map(VarlenSample::padding_mask).collect(),
            cu_seqlens: offsets(samples, VarlenSample::original_len)?,
            cu_seqlens_padded,
            max_seqlen: samples.iter().map(VarlenSample::padded_len).max().unwrap_or(0),
        })
    }

    /// `[1, all padded tokens]` if packed, and `[samples, padded length]` if stacked.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The input ids.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The id that follows each input. It is a target only where the loss mask is set.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// Which labels are trained. Padding never is.
    pub fn loss_mask(&self) -> &[bool] {
        &self.loss_mask
    }

    /// The position of each input in its sample.
    pub fn position_ids(&self) -> &[u32] {
        &self.position_ids
    }

    /// Which inputs are padding.
    pub fn padding_mask(&self) -> &[bool] {
        &self.padding_mask
    }

    /// The running sum of the samples' original lengths, from 0.
    pub fn cu_seqlens(&self) -> &[i32] {
        &self.cu_seqlens
    }

    /// The running sum of their padded lengths, from 0: where each starts in the buffers.
    pub fn cu_seqlens_padded(&self) -> &[i32] {
        &self.cu_seqlens_padded
    }

    /// The largest padded length.
    pub fn max_seqlen(&self) -> usize {
        self.max_seqlen
    }
}

/// Kernels take sequence offsets as `i32`.
fn offsets(samples: &[VarlenSample], length: fn(&VarlenSample) -> usize) -> Result<Vec<i32>> {
    let (mut offsets, mut end) = (vec![0], 0);
    for sample in samples {
        end += length(sample);
        offsets.push(i32::try_from(end).map_err(|_| {
            Error::data(format!("a batch has {end} tokens or more; the limit is {}", i32::MAX))
        })?);
    }
    Ok(offsets)
}
