use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A result whose error is emberloom's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Source = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, for programs that react to some failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// Reading or writing a file failed.
    Io,
    /// A file, record or sample holds something that cannot be used.
    InvalidData,
    /// A setting or an argument has a value that cannot be used.
    InvalidSetting,
    /// The device is missing or failed.
    Device,
    /// The run's folder holds another run, or one from a later version.
    Incompatible,
    /// Another process is using the run's folder.
    Locked,
    /// Too many steps in a row had no usable gradient.
    Diverged,
    /// Another rank has ended, is silent or is out of step.
    Communication,
    /// Code that was handed to the library panicked.
    Panic,
    /// An error of the user's, passed through.
    Other,
}

/// The one error of the library.
///
/// Its message is complete: it names the file and line, or the setting and its value, and includes
/// the message of its cause. `Debug` prints the same, so `main` can return it.
#[derive(thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    cause: Option<Source>,
    is_shared: bool,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), cause: None, is_shared: false }
    }

    /// An error about the content of a file, a record or a sample.
    pub fn data(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidData, message)
    }

    /// An error that reads "`name` is `value`, but `problem`".
    pub fn setting(name: &str, value: impl Display, problem: impl Display) -> Self {
        Self::new(ErrorKind::InvalidSetting, format_args!("{name} is {value}, but {problem}"))
    }

    /// An error for an `index` that is not below `len`.
    pub fn index(index: usize, len: usize) -> Self {
        Self::setting("the index", index, format_args!("there are {len} items"))
    }

    /// An error that reads "cannot `action` `path`: `cause`".
    pub fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        Self::from(cause).context(format_args!("cannot {action} {}", path.display()))
    }

    /// Wraps any other error, as in `.map_err(Error::other)` in a [`Dataset`](crate::Dataset).
    pub fn other(cause: impl Into<Source>) -> Self {
        let cause = cause.into();
        let wrapper = Self::new(ErrorKind::Other, &cause);
        Self { cause: Some(cause), ..wrapper }
    }

    /// Puts the place of the failure in front of the message.
    #[must_use]
    pub fn context(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// Marks it as one that every rank has.
    #[doc(hidden)]
    #[must_use]
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    #[doc(hidden)]
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The error that this one wraps, for downcasting.
    ///
    /// It is not the `source()`, since a report that walks sources would print it twice.
    pub fn get_ref(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.cause.as_deref()
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        let advice = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "; the disk is full: free some space and run again"
            }
            _ => "",
        };
        let message = format!("{cause}{advice}");
        Self { cause: Some(cause.into()), ..Self::new(ErrorKind::Io, message) }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_names_the_file_and_the_fix() {
        let error = Error::io("write", Path::new("a/b"), io::ErrorKind::StorageFull.into());
        assert_eq!(error.kind(), ErrorKind::Io);
        assert!(error.to_string().starts_with("cannot write a/b: "), "{error}");
        assert!(error.to_string().ends_with("free some space and run again"), "{error}");
    }

    #[test]
    fn a_users_error_can_be_recovered() {
        let error = Error::other("x".parse::<u8>().unwrap_err()).context("item 3");
        assert_eq!(format!("{error:?}"), "item 3: invalid digit found in string");
        assert!(error.get_ref().unwrap().is::<std::num::ParseIntError>());
    }
}
