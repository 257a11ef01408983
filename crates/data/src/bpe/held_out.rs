//! Keeps a sample of the corpus out of training, to measure the tokenizer on.

use std::collections::BinaryHeap;

use emberloom_core::Result;
use rayon::prelude::*;

use super::count::{TextSink, hash};
use super::split::{Piece, Splitter};
use crate::HfTokenizer;

const MOST_BYTES: usize = 1 << 20;
/// Of a smaller corpus, one byte in so many is held out.
const ONE_IN: u64 = 20;
/// Of a longer record, only the start can be held out.
const LONGEST_WHOLE: usize = MOST_BYTES / 4;

/// The texts with the lowest hashes so far. So they come from all over the corpus, and the copies
/// of a text are all held out or all trained on.
#[derive(Default)]
pub(super) struct HeldOut {
    texts: BinaryHeap<(u64, Box<str>)>,
    bytes: usize,
    /// The lowest hash that was trained on.
    bar: Option<u64>,
}

impl HeldOut {
    /// Keeps `text`, or hands it to `train`, as it does texts that it has no more room for.
    pub(super) fn offer(&mut self, text: &str, train: &mut TextSink<'_>) -> Result<()> {
        let (text, rest) = text.split_at(text.floor_char_boundary(LONGEST_WHOLE));
        train(rest, 1)?;
        let hash = hash(text.as_bytes(), 0);
        if text.is_empty() || self.bar.is_some_and(|bar| hash >= bar) {
            return train(text, 1);
        }
        self.texts.push((hash, text.into()));
        self.bytes += size(text);
        while self.bytes > MOST_BYTES {
            self.release(train)?;
        }
        Ok(())
    }

    /// Hands over what is too much for a corpus of `total` bytes. One text stays, unless it is all.
    pub(super) fn finish(&mut self, total: u64, train: &mut TextSink<'_>) -> Result<()> {
        let lowest = self.texts.iter().map(|(hash, _)| *hash).min();
        let mut held = self.text_bytes();
        while let Some(&(highest, _)) = self.texts.peek()
            && (self.bar.is_none() || (held > total / ONE_IN && Some(highest) != lowest))
        {
            held -= self.release(train)?;
        }
        Ok(())
    }

    pub(super) fn text_bytes(&self) -> u64 {
        self.texts.iter().map(|(_, text)| text.len() as u64).sum()
    }

    /// The number of tokens in the texts, without start and end tokens.
    pub(super) fn tokens(&self, tokenizer: &HfTokenizer, splitter: &Splitter) -> Result<u64> {
        let pieces = Vec::from_iter(self.texts.iter().flat_map(|(_, text)| splitter.pieces(text)));
        let tokens = |text| tokenizer.encode_prompt(text).map(|ids| ids.len() as u64);
        let count = |Piece { text, lead }| Ok(tokens(text)?.saturating_sub(tokens(&text[..lead])?));
        pieces.into_par_iter().map(count).sum()
    }

    /// Hands over every copy of the text with the highest hash, and returns their bytes.
    fn release(&mut self, train: &mut TextSink<'_>) -> Result<u64> {
        self.bar = self.texts.peek().map(|(hash, _)| *hash);
        let mut released = 0;
        while self.texts.peek().map(|(hash, _)| *hash) == self.bar
            && let Some((_, text)) = self.texts.pop()
        {
            self.bytes -= size(&text);
            released += text.len() as u64;
            train(&text, 1)?;
        }
        Ok(released)
    }
}

/// With its place in the heap, so that many short texts take no more memory than a few long ones.
fn size(text: &str) -> usize {
    text.len() + 2 * size_of::<(u64, Box<str>)>()
}
