use emberloom_core::Result;

use super::padded_size::{PadTo, filled};

/// One field of a batch, such as its encoder input, decoder input or labels, padded at the end.
///
/// ```
/// # use emberloom_data::{PadTo, PaddedSequences};
/// let labels = PaddedSequences::new([vec![5, 2], vec![5, 6, 2]], 2, PadTo::Longest)?;
/// assert_eq!(labels.values(), [5, 2, 2, 5, 6, 2]);
/// assert_eq!(labels.mask(), [true, true, false, true, true, true]);
/// # Ok::<(), emberloom_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PaddedSequences<T = u32> {
    values: Vec<T>,
    lengths: Vec<usize>,
    padded_length: usize,
}

impl<T: Clone> PaddedSequences<T> {
    /// Pads each of `sequences` with `pad`.
    pub fn new(
        sequences: impl IntoIterator<Item = impl AsRef<[T]>>,
        pad: T,
        pad_to: PadTo,
    ) -> Result<Self> {
        let sequences: Vec<_> = sequences.into_iter().collect();
        let lengths: Vec<usize> = sequences.iter().map(|row| row.as_ref().len()).collect();
        let padded_length = pad_to.size("length", lengths.iter().copied())?;
        let mut values = filled(&[sequences.len(), padded_length], pad)?;
        for (row, sequence) in sequences.iter().enumerate() {
            values[row * padded_length..][..lengths[row]].clone_from_slice(sequence.as_ref());
        }
        Ok(Self { values, lengths, padded_length })
    }
}

impl<T> PaddedSequences<T> {
    /// The values, row by row: `[sequences, padded length]`.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// `[sequences, padded length]`.
    pub fn shape(&self) -> [usize; 2] {
        [self.lengths.len(), self.padded_length]
    }

    /// The true length of each sequence.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// True for a real value and false for padding: `[sequences, padded length]`.
    ///
    /// It follows from the lengths, so a real value that equals the pad is not hidden.
    pub fn mask(&self) -> Vec<bool> {
        let row = |&length| (0..self.padded_length).map(move |position| position < length);
        self.lengths.iter().flat_map(row).collect()
    }
}
