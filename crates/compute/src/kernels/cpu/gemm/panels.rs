//! A right factor that is packed beforehand, for all tasks to share.

use std::ops::Range;

use rayon::prelude::*;

use super::super::prefetch::Region;
use super::super::{Isa, blocks};
use super::block::{BLOCK_COLUMNS, block_terms};
use super::factor::{Factor, Format, Word};
use super::pack;
use super::tile::{WIDEST_PANEL, panel_width};

/// For each block of terms, the panels of all columns.
#[derive(Clone, Copy, Debug)]
pub(in crate::kernels) struct Panels<'a> {
    words: &'a [Word],
    pub(super) format: Format,
    pub(super) shape: [usize; 2],
}

impl<'a> Panels<'a> {
    /// The number of words that a factor of this shape takes.
    pub(in crate::kernels) fn len(format: Format, [terms, columns]: [usize; 2]) -> usize {
        format.words(terms) * columns.next_multiple_of(WIDEST_PANEL)
    }

    /// Packs `factor` into `words`, on all threads if it is large.
    pub(in crate::kernels) fn pack(
        isa: Isa,
        format: Format,
        factor: Factor<'_>,
        words: &'a mut [f32],
    ) -> Self {
        let (shape @ [terms, columns], width) = (factor.shape(), panel_width(isa));
        let size = block_terms(format, terms, false);
        if terms <= size && columns <= BLOCK_COLUMNS {
            pack::panels(isa, format, factor, width, words);
            return Self::new(words, format, shape);
        }
        let (mut tasks, mut rest) = (Vec::new(), &mut *words);
        for terms in blocks(terms, size) {
            for columns in blocks(columns, BLOCK_COLUMNS) {
                let len = Self::len(format, [terms.len(), columns.len()]);
                let words = rest.split_off_mut(..len).expect("there are `len` words");
                tasks.push((factor.block(terms.clone(), columns), words));
            }
        }
        tasks
            .into_par_iter()
            .for_each(|(block, words)| pack::panels(isa, format, block, width, words));
        Self::new(words, format, shape)
    }

    /// What [`pack`](Self::pack) has written.
    pub(in crate::kernels) fn new(words: &'a [f32], format: Format, shape: [usize; 2]) -> Self {
        Self { words, format, shape }
    }

    /// `terms` is one of the blocks, and `columns` starts at a panel.
    pub(super) fn block(self, terms: Range<usize>, columns: Range<usize>) -> &'a [Word] {
        let len = |terms, columns| Self::len(self.format, [terms, columns]);
        let start = len(terms.start, self.shape[1]) + len(terms.len(), columns.start);
        &self.words[start..][..len(terms.len(), columns.len())]
    }

    pub(super) fn region(self, terms: Range<usize>, columns: Range<usize>) -> Region {
        let (depth, words) = (self.format.words(terms.len()), self.block(terms, columns));
        Region::new(words.as_ptr(), [depth, words.len() / depth], words.len() / depth)
    }
}
