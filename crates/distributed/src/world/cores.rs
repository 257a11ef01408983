//! Divides a machine's cores among its ranks.

use std::num::NonZero;
use std::{env, fs, thread};

use emberloom_core::Result;

use super::World;

/// Ranks that may run on the same cores get an equal number of threads, and at least one.
pub(super) fn divide(world: &World, host: &str) -> Result<()> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let allowed = status.lines().find(|line| line.starts_with("Cpus_allowed_list"));
    let place = format!("{host} {allowed:?}");
    let sharing = world.exchange(place.clone())?.iter().filter(|other| **other == place).count();
    let threads = (thread::available_parallelism().map_or(1, NonZero::get) / sharing).max(1);
    if env::var_os("RAYON_NUM_THREADS").is_none()
        && rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().is_err()
        && rayon::current_num_threads() > threads
    {
        tracing::warn!(
            "the threads had started before `World::join`, so {sharing} ranks compete for the same cores"
        );
    }
    Ok(())
}
