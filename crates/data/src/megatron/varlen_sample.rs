use emberloom_core::{Error, Result, TokenSample};

use crate::adapter::wrapped;

/// Kernels take sequence offsets as `i32`.
const MAX_LENGTH: usize = i32::MAX as usize;

/// How a document becomes a [`VarlenSample`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VarlenFormat {
    pub(super) seq_length: usize,
    pub(super) eod_id: u32,
    pub(super) pad_id: u32,
    pub(super) multiple: usize,
}

impl VarlenFormat {
    /// Samples of at most `seq_length` targets, the last of which is `eod_id`, with no padding.
    pub fn new(seq_length: usize, eod_id: u32) -> Self {
        Self { seq_length, eod_id, pad_id: eod_id, multiple: 1 }
    }

    /// Pads with `pad_id` in place of the end token.
    #[must_use]
    pub fn pad_id(self, pad_id: u32) -> Self {
        Self { pad_id, ..self }
    }

    /// Pads each sample to a multiple of `multiple`, so that parallel ranks can divide it.
    #[must_use]
    pub fn pad_to_multiple(self, multiple: usize) -> Self {
        Self { multiple, ..self }
    }

    /// Pads each sample to `seq_length`: the unpacked reference form, which Megatron calls SBHD.
    #[must_use]
    pub fn sbhd(self) -> Self {
        self.pad_to_multiple(self.seq_length)
    }

    pub(super) fn check(&self) -> Result<()> {
        for (name, value) in [("seq_length", self.seq_length), ("the multiple", self.multiple)] {
            if !(1..=MAX_LENGTH).contains(&value) {
                return Err(Error::setting(
                    name,
                    value,
                    format!("it must be from 1 to {MAX_LENGTH}"),
                ));
            }
        }
        Ok(())
    }

    /// Whether `document` and its end token are too long together.
    pub(super) fn truncates(&self, document: &TokenSample) -> bool {
        self.body(document).len() > self.seq_length
    }

    /// A document without its end token.
    fn body<'a>(&self, document: &'a TokenSample) -> &'a [u32] {
        document.tokens().strip_suffix(&[self.eod_id]).unwrap_or(document.tokens())
    }

    pub(super) fn apply(&self, document: &TokenSample) -> VarlenSample {
        let body = self.body(document);
        let mut ids = body[..body.len().min(self.seq_length)].to_vec();
        let trains_end = if self.truncates(document) {
            // An end token in a prompt, or in place of a whole answer, would teach nothing true.
            document.is_trained(ids.len() - 1) && document.is_trained(ids.len())
        } else if body.len() < document.len() {
            document.is_trained(body.len())
        } else {
            document.is_empty() || (0..body.len()).any(|at| document.is_trained(at))
        };
        if ids.is_empty() {
            ids.push(self.eod_id);
        }
        let original_len = ids.len();
        let padded_len = original_len.next_multiple_of(self.multiple);
        let mut loss_mask: Vec<_> = (1..original_len).map(|at| document.is_trained(at)).collect();
        loss_mask.push(trains_end);
        loss_mask.resize(padded_len, false);
        ids.push(self.eod_id);
        ids.resize(padded_len + 1, self.pad_id);
        VarlenSample { ids, loss_mask, original_len }
    }
}

/// A sample as Megatron's variable-length training reads it: shifted, padded, with both lengths.
///
/// Every list has [`padded_len`](Self::padded_len) entries.
#[derive(Clone, Debug, PartialEq)]
pub struct VarlenSample {
    /// The tokens, and the last label.
    ids: Vec<u32>,
    loss_mask: Vec<bool>,
    original_len: usize,
}

impl VarlenSample {
    /// The input ids.
    pub fn tokens(&self) -> &[u32] {
        &self.ids[..self.padded_len()]
    }

    /// The id that follows each input. It is a target only where the loss mask is set.
    pub fn labels(&self) -> &[u32] {
        &self.ids[1..]
    }

    /// Which labels are trained. Padding never is.
    pub fn loss_mask(&self) -> &[bool] {
        &self.loss_mask
    }

    /// The positions, which count from 0 through the padding.
    pub fn position_ids(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        0..self.padded_len()
    }

    /// Which inputs are padding.
    pub fn padding_mask(&self) -> impl ExactSizeIterator<Item = bool> + use<> {
        let original_len = self.original_len;
        self.position_ids().map(move |position| position >= original_len)
    }

    /// The inputs and the last label, without the padding.
    pub(super) fn unshifted(&self) -> Result<TokenSample> {
        let trained = [true].iter().chain(&self.loss_mask[..self.original_len]).copied();
        wrapped::sample(self.ids[..=self.original_len].to_vec(), trained.collect())
    }

    /// The number of inputs without the padding.
    pub fn original_len(&self) -> usize {
        self.original_len
    }

    /// The number of inputs with the padding.
    pub fn padded_len(&self) -> usize {
        self.loss_mask.len()
    }
}
