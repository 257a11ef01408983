use burn::Tensor;
use emberloom_core::check::at_least_one;
use emberloom_core::{Error, Result};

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

    /// The columns of `qkv` that hold the queries, and those that hold the keys and the values.
    #[doc(hidden)]
    pub fn split(self, qkv: Tensor<2>) -> Result<(Tensor<2>, Tensor<2>)> {
        let width = self.queries * self.width_of_one("qkv", qkv.dims()[1], self.total())?;
        Ok((qkv.clone().slice_dim(1, ..width), qkv.slice_dim(1, width..)))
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
        let [found, columns] = call.operand("qkv", qkv, [ANY, ANY])?;
        if found != rows {
            let problem = format!("there are {rows} tokens");
            return Err(call.refuse("the number of rows of qkv", found, problem));
        }
        self.width_of_one("qkv", columns, self.total()).map_err(|error| call.blame(error))
    }

    /// Checks the counts, and that the `columns` of the tensor `name` make so many `heads`.
    pub(super) fn width_of_one(self, name: &str, columns: usize, heads: usize) -> Result<usize> {
        let Self { queries, key_values } = self;
        at_least_one("the number of heads", queries)?;
        if !queries.is_multiple_of(key_values) {
            let problem = format!("it must divide the {queries} query heads");
            return Err(Error::setting("the number of key-value heads", key_values, problem));
        }
        if columns == 0 || !columns.is_multiple_of(heads) {
            let problem =
                format!("the {columns} columns of {name} do not divide into {heads} parts");
            return Err(Error::setting("the number of heads", queries, problem));
        }
        Ok(columns / heads)
    }
}

impl From<usize> for Heads {
    fn from(heads: usize) -> Self {
        Self::grouped(heads, heads)
    }
}
