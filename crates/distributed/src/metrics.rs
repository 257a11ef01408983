use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;

use emberloom_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// A run's `metrics.jsonl`.
pub(crate) struct MetricsLog {
    path: PathBuf,
    file: File,
}

impl MetricsLog {
    /// Opens the log to go on after `step`. Later steps are cut off, since they will be run again.
    pub(crate) fn resume(path: PathBuf, step: u64) -> Result<Self> {
        let open = || {
            let file = File::options().read(true).append(true).create(true).open(&path)?;
            let len = file.metadata()?.len();
            let kept = bytes_up_to(step, BufReader::new((&file).take(len)))?;
            if kept < len {
                // On Windows, a file that is open for appending cannot be cut.
                File::options().write(true).open(&path)?.set_len(kept)?;
            }
            Ok(file)
        };
        let file = open().map_err(|error| Error::io("open", &path, error))?;
        Ok(Self { path, file })
    }

    pub(crate) fn append(&mut self, report: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(report).map_err(Error::other)? + "\n";
        self.file.write_all(line.as_bytes()).map_err(|error| Error::io("write", &self.path, error))
    }

    /// Call it before saving, so that no checkpoint is ahead of the log after a power cut.
    pub(crate) fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(|error| Error::io("write", &self.path, error))
    }
}

/// The length of the whole lines before the later steps at the log's end. A later step further up
/// is a damaged line, and must not take the good ones after it along.
fn bytes_up_to(step: u64, mut log: impl BufRead) -> io::Result<u64> {
    #[derive(Deserialize)]
    struct Line {
        step: u64,
    }

    let (mut whole, mut first_later, mut line) = (0, None, Vec::new());
    loop {
        line.clear();
        log.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Ok(first_later.unwrap_or(whole));
        }
        if let Ok(line) = serde_json::from_slice::<Line>(&line) {
            first_later = (line.step > step).then(|| first_later.unwrap_or(whole));
        }
        whole += line.len() as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_steps_and_a_torn_line_are_cut_off() {
        let log = "{\"step\":1}\n{\"step\":1,\"valid_loss\":2}\n{\"step\":2}\n{\"step\":3";
        let kept =
            |step| log[..bytes_up_to(step, log.as_bytes()).unwrap() as usize].lines().count();
        assert_eq!([0, 1, 2, 3].map(kept), [0, 2, 3, 3]);
    }
}
