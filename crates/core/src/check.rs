//! Checks of settings that several crates share.

use crate::{Error, Result};

/// Refuses a `value` of 0 for the setting `name`.
pub fn at_least_one(name: &str, value: usize) -> Result<()> {
    match value {
        0 => Err(Error::setting(name, value, "it must be at least 1")),
        _ => Ok(()),
    }
}
