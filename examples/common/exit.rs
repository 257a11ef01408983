//! How an example reports, and how it ends.

use std::io;
use std::process::ExitCode;

use emberloom::Result;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// `eprintln!`, but a closed stderr is no reason to lose a run's results.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        drop(writeln!(std::io::stderr(), $($text)*))
    }};
}
pub(crate) use say;

/// Runs an example with the library's warnings shown, and prints its error if it fails.
pub(crate) fn run(example: impl FnOnce() -> Result<()>) -> ExitCode {
    // `Progress` shows the learner's own.
    let warnings = Targets::new()
        .with_target("emberloom", LevelFilter::WARN)
        .with_target("emberloom_distributed::callback", LevelFilter::OFF);
    let lines =
        tracing_subscriber::fmt::layer().without_time().with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(lines.with_filter(warnings)).init();
    match example() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
