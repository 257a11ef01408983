use std::fmt::Display;

use crate::{Error, Result};

/// The option that prints as `name`, or an error that lists them all. For `FromStr` on an enum.
pub fn choose<T: Display, const N: usize>(setting: &str, name: &str, options: [T; N]) -> Result<T> {
    let names = options.each_ref().map(T::to_string);
    let chosen = options.into_iter().zip(&names).find(|(_, option)| *option == name);
    let unknown = || {
        Error::setting(
            setting,
            format!("{name:?}"),
            format!("it must be one of {}", names.join(", ")),
        )
    };
    chosen.map(|(option, _)| option).ok_or_else(unknown)
}
