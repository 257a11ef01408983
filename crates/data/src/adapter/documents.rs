//! Reads parts of documents.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use emberloom_core::{Dataset, Error, Result, TokenSample};

use super::wrapped;

/// A shorter document is cheap to load again for each of its parts.
const HUGE_TOKENS: usize = 1 << 16;
/// The most that is kept, unless one document alone has more.
const KEPT_TOKENS: usize = 1 << 25;

/// A dataset with lengths, of which ranges of tokens are read.
///
/// A dataset gives only whole items, so huge ones are kept in memory: a corpus that is one long
/// document would else be loaded again for each of its parts.
#[derive(Debug)]
pub(super) struct Documents<D> {
    pub(super) dataset: D,
    huge: Mutex<HashMap<usize, Arc<TokenSample>>>,
}

impl<D: Dataset<Item = TokenSample>> Documents<D> {
    pub(super) fn new(dataset: D) -> Self {
        Self { dataset, huge: Mutex::default() }
    }

    /// A document, which has as many tokens as the dataset says.
    pub(super) fn load(&self, index: usize) -> Result<Arc<TokenSample>> {
        let length = wrapped::length(&self.dataset, index)?;
        if length >= HUGE_TOKENS
            && let Some(document) = self.huge().get(&index)
        {
            return Ok(Arc::clone(document));
        }
        let document = Arc::new(wrapped::load_measured(&self.dataset, index)?);
        if length >= HUGE_TOKENS {
            let mut huge = self.huge();
            if huge.values().map(|kept| kept.len()).sum::<usize>() + length > KEPT_TOKENS {
                huge.clear();
            }
            huge.insert(index, Arc::clone(&document));
        }
        Ok(document)
    }

    /// The given ranges of the given documents as one sample, with their masks.
    pub(super) fn join(
        &self,
        parts: impl IntoIterator<Item = (usize, Range<usize>)>,
    ) -> Result<TokenSample> {
        let (mut tokens, mut trained) = (Vec::new(), Vec::new());
        for (index, range) in parts.into_iter().filter(|(_, range)| !range.is_empty()) {
            let document = self.load(index)?;
            let changed = || wrapped::at_item(Error::data("its length has changed"), index);
            tokens.extend_from_slice(document.tokens().get(range.clone()).ok_or_else(changed)?);
            trained.extend(range.map(|at| document.is_trained(at)));
        }
        wrapped::sample(tokens, trained)
    }

    fn huge(&self) -> MutexGuard<'_, HashMap<usize, Arc<TokenSample>>> {
        self.huge.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
