//! The store's mask: a bit for each token, which is set if the token is trained.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::ops::Range;

pub(super) fn read(bits: &[u8], tokens: Range<usize>) -> Vec<bool> {
    tokens.map(|token| is_set(bits, token)).collect()
}

pub(super) fn is_set(bits: &[u8], token: usize) -> bool {
    bits[token / 8] & (1 << (token % 8)) != 0
}

/// Gathers the bits in a scratch file. It writes none as long as all are set.
pub(super) struct MaskWriter {
    scratch: BufWriter<File>,
    tokens: u64,
    /// The bits that fill no byte yet, once a token was not trained.
    partial: Option<u8>,
}

impl MaskWriter {
    pub(super) fn new(scratch: File) -> Self {
        Self { scratch: BufWriter::new(scratch), tokens: 0, partial: None }
    }

    pub(super) fn push(&mut self, trained: bool) -> io::Result<()> {
        let bit = self.tokens % 8;
        if self.partial.is_none() && !trained {
            io::copy(&mut io::repeat(u8::MAX).take(self.tokens / 8), &mut self.scratch)?;
            self.partial = Some((1 << bit) - 1);
        }
        self.tokens += 1;
        if let Some(byte) = &mut self.partial {
            *byte |= u8::from(trained) << bit;
            if bit == 7 {
                self.scratch.write_all(&[std::mem::take(byte)])?;
            }
        }
        Ok(())
    }

    /// Copies the mask to `file` if any token is not trained, and returns whether one is not.
    pub(super) fn finish(mut self, file: &mut impl Write) -> io::Result<bool> {
        let Some(byte) = self.partial else { return Ok(false) };
        if !self.tokens.is_multiple_of(8) {
            self.scratch.write_all(&[byte])?;
        }
        let mut bits = self.scratch.into_inner()?;
        bits.rewind()?;
        io::copy(&mut bits, file)?;
        Ok(true)
    }
}
