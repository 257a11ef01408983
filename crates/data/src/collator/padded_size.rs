use emberloom_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// The size that one axis of a batch is padded to. Nothing is ever cut to fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PadTo {
    /// That of the longest item.
    #[default]
    Longest,
    /// That of the longest item, rounded up to a multiple of this, so that few shapes occur.
    Multiple(usize),
    /// That of the longest item, or this if it is more.
    AtLeast(usize),
    /// Exactly this. A longer item is an error.
    Fixed(usize),
}

impl PadTo {
    /// The padded size of items of these `sizes`, along the axis that errors call `axis`.
    pub(super) fn size(self, axis: &str, sizes: impl Iterator<Item = usize>) -> Result<usize> {
        let longest = sizes.max().unwrap_or(0);
        match self {
            Self::Longest => Ok(longest),
            Self::AtLeast(least) => Ok(longest.max(least)),
            Self::Multiple(multiple) => {
                longest.checked_next_multiple_of(multiple).ok_or_else(|| {
                    let name = format!("the multiple that the {axis} is padded to");
                    Error::setting(&name, multiple, "it must be at least 1")
                })
            }
            Self::Fixed(size) if longest <= size => Ok(size),
            Self::Fixed(size) => Err(Error::setting(
                &format!("the fixed {axis}"),
                size,
                format_args!("a sample's {axis} is {longest}; raise it, or shorten the samples"),
            )),
        }
    }
}

/// A buffer of this `shape` that holds only `value`.
pub(super) fn filled<T: Clone>(shape: &[usize], value: T) -> Result<Vec<T>> {
    // Devices index with 32 bits. An empty axis counts as 1, so that no partial product overflows.
    let bound = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
    if bound.is_none_or(|count| i32::try_from(count).is_err()) {
        let problem = format!("the limit is {} values", i32::MAX);
        return Err(Error::setting("the padded shape", format_args!("{shape:?}"), problem));
    }
    Ok(vec![value; shape.iter().product()])
}
