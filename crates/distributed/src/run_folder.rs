use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use emberloom_core::{Error, ErrorKind, Result, durable};
use serde::Serialize;
use serde_json::Value;

use crate::checkpoint;
use crate::metrics::MetricsLog;

/// A run's folder, which no other run can open while this lives. A killed process loses its lock.
pub(crate) struct RunFolder {
    path: PathBuf,
    lock: File,
}

/// The `run.json` in the folder `run`, if it can be read.
pub(crate) fn read_run_json(run: &Path) -> Option<Value> {
    serde_json::from_slice(&std::fs::read(run.join("run.json")).ok()?).ok().filter(Value::is_object)
}

impl RunFolder {
    pub(crate) fn lock(path: &Path) -> Result<Self> {
        durable::create_folder(path)?;
        let lock_path = path.join(".lock");
        let failed = |error| Error::io("lock", &lock_path, error);
        let lock = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&lock_path)
            .map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let message = format!(
                    "another run is using {}; stop it, or choose another folder",
                    path.display()
                );
                return Err(Error::new(ErrorKind::Locked, message));
            }
            Err(TryLockError::Error(error)) if error.kind() == io::ErrorKind::Unsupported => {
                tracing::warn!(
                    "{} cannot be locked, so nothing keeps a second run out of it",
                    path.display()
                );
            }
            Err(TryLockError::Error(error)) => return Err(failed(error)),
        }
        Ok(Self { path: path.to_owned(), lock })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn metrics_after(&self, step: u64) -> Result<MetricsLog> {
        MetricsLog::resume(self.path.join("metrics.jsonl"), step)
    }

    /// Keeps the log of checkpoints that are damaged, since those may yet be repaired.
    pub(crate) fn copy_metrics_aside(&self) -> Result<()> {
        let log = self.path.join("metrics.jsonl");
        let aside = checkpoint::aside(&log);
        match std::fs::copy(log, &aside) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("write", &aside, error))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn write_run_json(&self, content: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string_pretty(content).map_err(Error::other)?;
        durable::replace(&self.path.join("run.json"), json + "\n")
    }
}

impl Drop for RunFolder {
    /// Closing is not enough: a child process that is just being started shares the file.
    fn drop(&mut self) {
        drop(self.lock.unlock());
    }
}
