//! What rank 0 keeps in the run's folder, and where all ranks start from.

use std::path::Path;
use std::time::{Duration, Instant};

use emberloom_core::{Error, Result};

use super::description::Description;
use crate::callback::Callbacks;
use crate::checkpoint::{Checkpoint, Checkpoints};
use crate::metrics::MetricsLog;
use crate::run_folder::{RunFolder, read_run_json};
use crate::{HtmlReport, World};

/// Only rank 0 has them.
pub(super) struct Records {
    pub(super) folder: RunFolder,
    pub(super) metrics: MetricsLog,
    report_is_due: Instant,
}

/// The least time between two reports.
const REPORT_INTERVAL: Duration = Duration::from_secs(30);

impl Records {
    pub(super) fn new(folder: RunFolder, metrics: MetricsLog) -> Self {
        Self { folder, metrics, report_is_due: Instant::now() }
    }

    pub(super) fn write_report_if_due(&mut self) {
        if Instant::now() >= self.report_is_due {
            self.write_report();
        }
    }

    /// A run must not fail for its pictures.
    pub(super) fn write_report(&mut self) {
        let began = Instant::now();
        if let Err(error) = HtmlReport::new(self.folder.path()).write() {
            tracing::warn!("{error}");
        }
        // It reads the whole log, so a long run writes it less often, and spends under 0.5% on it.
        self.report_is_due = Instant::now() + REPORT_INTERVAL.max(200 * began.elapsed());
    }
}

/// The folder, which rank 0 locks, and on every rank the latest whole checkpoint in it.
pub(super) fn open(
    path: &Path,
    world: &World,
    description: &Description,
    callbacks: &mut Callbacks<'_>,
) -> Result<(Option<RunFolder>, Option<Checkpoint>)> {
    let (folder, mut checkpoint) =
        (world.is_first().then(|| RunFolder::lock(path)).transpose()?, None);
    if let Some(folder) = &folder {
        let mut warnings = Vec::new();
        let latest = Checkpoints::of_run(path).latest(|warning| warnings.push(warning));
        warnings.iter().try_for_each(|warning| callbacks.notify(warning))?;
        checkpoint = latest?;
        if let (None, Some(earlier)) = (&checkpoint, read_run_json(folder.path())) {
            description.check_fresh_start(&earlier, path)?;
            callbacks
                .notify("there is no whole checkpoint, so the run starts again from step 1")?;
            if !warnings.is_empty() {
                folder.copy_metrics_aside()?;
            }
        }
    }
    // Each rank may know the folder under another path.
    let found = checkpoint
        .as_ref()
        .and_then(|it| Some((it.path.strip_prefix(path).ok()?.to_owned(), it.identity)));
    let first = world.exchange(found)?.swap_remove(0);
    if let Some((name, identity)) = first.filter(|_| !world.is_first()) {
        let unseen = |error: Error| error.context("all ranks must see the run's folder");
        checkpoint = Some(Checkpoint::open_verified(&path.join(name), identity).map_err(unseen)?);
    }
    Ok((folder, checkpoint))
}
