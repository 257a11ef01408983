use burn::Tensor;
use emberloom_core::Result;

use super::call::{ANY, Call};

/// How many heads of queries, and of keys and values, a row of `qkv` holds.
///
/// A plain number converts to equal counts, which is multi-head attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heads {
    queries: usize,
    key_values: usize,
}

impl Heads {
    /// Grouped-query attention: query head `h` uses the key-value head `h / (queries / key_values)`.
    ///
    /// The operations refuse a `queries` that is not a multiple of `key_values`.
    pub const fn grouped(queries: usize, key_values: usize) -> Self {
        Self { queries, key_values }
    }

    /// The number of query heads.
    pub const fn queries(self) -> usize {
        self.queries
    }

    /// The number of key heads, which is also that of value heads.
    pub const fn key_values(self) -> usize {
        self.key_values
    }

    /// The query heads that share a key-value head.
    pub(super) fn group(self) -> usize {
        self.queries / self.key_values
    }

    /// The heads of all three kinds.
    pub(super) fn total(self) -> usize {
        self.queries.saturating_add(self.key_values.saturating_mul(2))
    }

    /// Checks that `qkv` has `rows` rows of these heads, and returns the width of one head.
    pub(super) fn check(self, call: &mut Call<'_>, qkv: &Tensor<2>, rows: usize) -> Result<usize> {
        let Self { queries, key_values } = self;
        let [found, columns] = call.operand("qkv", qkv, [ANY, ANY])?;
        if found != rows {
            let problem = format!("there are {rows} tokens");
            return Err(call.refuse("the number of rows of qkv", found, problem));
        }
        if queries == 0 {
            return Err(call.refuse("the number of heads", 0, "it must be at least 1"));
        }
        if !queries.is_multiple_of(key_values) {
            let problem = format!("it must divide the {queries} query heads");
            return Err(call.refuse("the number of key-value heads", key_values, problem));
        }
        if !columns.is_multiple_of(self.total()) {
            let problem = format!(
                "the {columns} columns of qkv do not divide into {queries} + 2 * {key_values} parts"
            );
            return Err(call.refuse("the number of heads", queries, problem));
        }
        Ok(columns / self.total())
    }
}

impl From<usize> for Heads {
    fn from(heads: usize) -> Self {
        Self::grouped(heads, heads)
    }
}
