use std::ops::Range;

use emberloom_core::{Dataset, Error, Fingerprint, Result};

use super::wrapped;

/// Several datasets, one after another.
///
/// To join datasets of different types, make each a `Box<dyn Dataset<Item = T>>`.
#[derive(Clone, Debug)]
pub struct Concat<D> {
    parts: Vec<D>,
    /// The index of each part's first item, then the number of items.
    starts: Vec<usize>,
}

impl<D: Dataset> Concat<D> {
    /// Joins `parts` in order. It is an error if a `usize` cannot count their items.
    pub fn new(parts: impl IntoIterator<Item = D>) -> Result<Self> {
        let parts: Vec<D> = parts.into_iter().collect();
        let (mut starts, mut total) = (vec![0], 0usize);
        for part in &parts {
            total = total.checked_add(part.len()).ok_or_else(|| {
                Error::data(format!("the datasets have more than {} items together", usize::MAX))
            })?;
            starts.push(total);
        }
        Ok(Self { parts, starts })
    }

    /// The part that holds item `index`, and its index there.
    pub fn origin(&self, index: usize) -> Option<(usize, usize)> {
        let part = self.starts.partition_point(|&start| start <= index) - 1;
        (part < self.parts.len()).then(|| (part, index - self.starts[part]))
    }
}

impl<D: Dataset> Dataset for Concat<D> {
    type Item = D::Item;

    fn len(&self) -> usize {
        self.starts[self.parts.len()]
    }

    fn get(&self, index: usize) -> Result<D::Item> {
        let (part, index) = self.origin(index).ok_or_else(|| Error::index(index, self.len()))?;
        wrapped::load(&self.parts[part], index)
            .map_err(|error| error.context(format_args!("part {part}")))
    }

    fn length(&self, index: usize) -> Option<usize> {
        let (part, index) = self.origin(index)?;
        self.parts[part].length(index)
    }

    fn any_trained(&self, index: usize, tokens: Range<usize>) -> Option<bool> {
        let (part, index) = self.origin(index)?;
        self.parts[part].any_trained(index, tokens)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(wrapped::fingerprint("concat", &self.parts).finish())
    }
}
