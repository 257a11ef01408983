//! How an example reports, and how it ends.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::OnceLock;

use emberloom::{Result, World};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

static WORLD: OnceLock<World> = OnceLock::new();

/// Whether this is the rank that prints, exports and samples.
pub(crate) fn is_first() -> bool {
    WORLD.get().is_none_or(World::is_first)
}

/// `eprintln!` on rank 0, but a closed stderr is no reason to lose a run's results.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        if crate::exit::is_first() {
            drop(writeln!(std::io::stderr(), $($text)*));
        }
    }};
}
pub(crate) use say;

/// Runs an example in `world` with the library's warnings shown, and prints its error if it fails.
pub(crate) fn run(world: Result<World>, example: impl FnOnce() -> Result<()>) -> ExitCode {
    let world = world.map(|world| WORLD.get_or_init(|| world));
    // Any rank may be the one to build a store. `Progress` shows the learner's own warnings.
    let warnings = Targets::new()
        .with_target("emberloom", if is_first() { LevelFilter::WARN } else { LevelFilter::OFF })
        .with_target("emberloom_data::store", LevelFilter::WARN)
        .with_target("emberloom_distributed::callback", LevelFilter::OFF);
    let lines =
        tracing_subscriber::fmt::layer().without_time().with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(lines.with_filter(warnings)).init();
    let Err(error) = world.and_then(|world| world.agree(example())) else {
        return ExitCode::SUCCESS;
    };
    if WORLD.get().is_none_or(|world| world.should_report(&error)) {
        drop(writeln!(io::stderr(), "error: {error}"));
    }
    ExitCode::FAILURE
}
