//! The `.idx` file, which is little-endian and unaligned.
//!
//! | Bytes | Content |
//! |---|---|
//! | 9 | `MMIDIDX` and two zeros |
//! | 8 | The version |
//! | 1 | The [`IdType`] |
//! | 8 | S, the number of sequences |
//! | 8 | B, the number of documents plus one |
//! | 4 S | Each sequence's length in tokens |
//! | 8 S | Each sequence's offset in the `.bin` file, in bytes |
//! | 8 B | Each document's first sequence, then S |
//! | S or 0 | Each sequence's mode, in a multimodal corpus |

use std::io::{self, Write};
use std::ops::Range;

use emberloom_core::{Error, ErrorKind, Result};
use memmap2::Mmap;

use super::IdType;

const MAGIC: &[u8] = b"MMIDIDX\0\0";
const VERSION: u64 = 1;
const HEADER_BYTES: usize = 34;

/// An `.idx` file whose sections have the sizes that its header gives.
#[derive(Debug)]
pub(super) struct Index {
    pub(super) file: Mmap,
    pub(super) id_type: IdType,
    pub(super) sequences: usize,
    pub(super) documents: usize,
}

impl Index {
    pub(super) fn parse(file: Mmap) -> Result<Self> {
        if !file.starts_with(MAGIC) {
            return Err(Error::data(
                "this is not a Megatron index: it does not start with MMIDIDX",
            ));
        }
        let Some(header) = file.first_chunk::<HEADER_BYTES>() else {
            return Err(Error::data("the index is cut short inside its header"));
        };
        let number = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| header[at + byte]));
        let (version, code, sequences, boundaries) =
            (number(9), header[17], number(18), number(26));
        if version != VERSION {
            let message = format!("the index has version {version}, and only {VERSION} is known");
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        let id_type = IdType::from_code(code)
            .ok_or_else(|| Error::data(format!("the index gives the unknown id type {code}")))?;
        let needed = HEADER_BYTES as u128 + 12 * u128::from(sequences) + 8 * u128::from(boundaries);
        let size = file.len() as u128;
        if boundaries == 0 || (size != needed && size != needed + u128::from(sequences)) {
            return Err(Error::data(format!(
                "the index is damaged or cut short: it has {size} bytes, and its header gives \
                 {sequences} sequences and {boundaries} document boundaries"
            )));
        }
        let (sequences, documents) = (sequences as usize, boundaries as usize - 1);
        let index = Self { file, id_type, sequences, documents };
        let boundaries = index.boundaries().iter().map(|&first| u64::from_le_bytes(first));
        let ends = (boundaries.clone().next(), boundaries.clone().next_back());
        if ends != (Some(0), Some(sequences as u64)) || !boundaries.is_sorted() {
            return Err(Error::data(format!(
                "the index is damaged: its document boundaries do not rise from 0 to {sequences}"
            )));
        }
        Ok(index)
    }

    /// Checks that the sequences fill a `.bin` file of `size` bytes back to back, as Megatron writes
    /// them, and counts their tokens.
    pub(super) fn check_against(&self, size: usize) -> Result<u64> {
        let mut end = 0;
        for sequence in 0..self.sequences {
            let bytes = self.bytes(sequence).filter(|bytes| bytes.start == end).ok_or_else(|| {
                Error::data(format!(
                    "the index is damaged: sequence {sequence} has a negative length, or does not \
                     start at byte {end}, where those before it end"
                ))
            })?;
            end = bytes.end;
        }
        if end != size {
            return Err(Error::data(format!(
                "the index describes {end} bytes, but the .bin file has {size}; one of them is \
                 damaged, or they belong to different corpora"
            )));
        }
        Ok((size / self.id_type.bytes()) as u64)
    }

    pub(super) fn length(&self, sequence: usize) -> Option<usize> {
        i32::from_le_bytes(*self.section(0, self.sequences).get(sequence)?).try_into().ok()
    }

    /// Where a sequence lies in the `.bin` file.
    pub(super) fn bytes(&self, sequence: usize) -> Option<Range<usize>> {
        let offset = *self.section(4 * self.sequences, self.sequences).get(sequence)?;
        let start = usize::try_from(i64::from_le_bytes(offset)).ok()?;
        Some(start..start.checked_add(self.length(sequence)?.checked_mul(self.id_type.bytes())?)?)
    }

    pub(super) fn document(&self, document: usize) -> Option<Range<usize>> {
        let first = |at| self.boundaries().get(at).map(|&first| u64::from_le_bytes(first) as usize);
        Some(first(document)?..first(document + 1)?)
    }

    pub(super) fn mode(&self, sequence: usize) -> Option<i8> {
        let modes = &self.file[HEADER_BYTES + 12 * self.sequences + 8 * (self.documents + 1)..];
        modes.get(sequence).map(|mode| mode.cast_signed())
    }

    fn boundaries(&self) -> &[[u8; 8]] {
        self.section(12 * self.sequences, self.documents + 1)
    }

    fn section<const N: usize>(&self, offset: usize, count: usize) -> &[[u8; N]] {
        &self.file[HEADER_BYTES + offset..].as_chunks().0[..count]
    }
}

/// Writes the index of sequences that lie back to back.
pub(super) fn write(
    file: &mut dyn Write,
    id_type: IdType,
    lengths: &[i32],
    boundaries: &[u64],
) -> io::Result<()> {
    file.write_all(MAGIC)?;
    file.write_all(&VERSION.to_le_bytes())?;
    file.write_all(&[id_type.code()])?;
    file.write_all(&(lengths.len() as u64).to_le_bytes())?;
    file.write_all(&(boundaries.len() as u64).to_le_bytes())?;
    lengths.iter().try_for_each(|length| file.write_all(&length.to_le_bytes()))?;
    let mut offset = 0i64;
    for &length in lengths {
        file.write_all(&offset.to_le_bytes())?;
        offset += i64::from(length) * id_type.bytes() as i64;
    }
    boundaries.iter().try_for_each(|first| file.write_all(&first.to_le_bytes()))
}
