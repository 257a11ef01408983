//! Every change that checkpoints make to the disk, so that tests can fail each in turn.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use emberloom_core::{Error, Fingerprint, FingerprintBuilder, Result, durable};

pub(super) fn create_folder(path: &Path) -> Result<()> {
    attempt(|| fs::create_dir_all(path))
        .map_err(|error| Error::io("create the folder", path, error))
}

/// Removes a folder, if it is there.
pub(super) fn remove(path: &Path) -> Result<()> {
    match attempt(|| fs::remove_dir_all(path)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::io("remove", path, error))
        }
        _ => Ok(()),
    }
}

/// Renames a folder. What is in it, and then its new name, will survive a power cut.
pub(super) fn rename(from: &Path, to: &Path) -> Result<()> {
    attempt(|| durable::sync_folder(from))
        .and_then(|()| attempt(|| fs::rename(from, to)))
        .and_then(|()| attempt(|| durable::sync_folder(durable::folder_of(to))))
        .map_err(|error| Error::io(&format!("rename {} to", from.display()), to, error))
}

/// Writes a file through to the disk, and returns its checksum.
pub(super) fn write(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<Fingerprint> {
    let write = || {
        let file = attempt(|| File::create(path))?;
        let mut writer =
            BufWriter::new(Checksummed { file: &file, checksum: Fingerprint::builder() });
        fill(&mut writer)?;
        writer.flush()?;
        attempt(|| file.sync_all())?;
        Ok(writer.get_ref().checksum.finish())
    };
    write().map_err(|error: Error| error.context(format_args!("cannot write {}", path.display())))
}

struct Checksummed<'a> {
    file: &'a File,
    checksum: FingerprintBuilder,
}

impl Write for Checksummed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = attempt(|| self.file.write(bytes))?;
        self.checksum.write(&bytes[..written])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn attempt<T>(operation: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    #[cfg(test)]
    SUCCESSES_LEFT.set(SUCCESSES_LEFT.get().checked_sub(1).ok_or(io::ErrorKind::StorageFull)?);
    operation()
}

#[cfg(test)]
thread_local!(static SUCCESSES_LEFT: std::cell::Cell<u64> = const { std::cell::Cell::new(u64::MAX) });

/// Runs `call` on a disk where everything fails after some operations, cleaning up included.
#[cfg(test)]
pub(super) fn fail_after<T>(successes: u64, call: impl FnOnce() -> T) -> T {
    SUCCESSES_LEFT.set(successes);
    let result = call();
    SUCCESSES_LEFT.set(u64::MAX);
    result
}
