//! Writes that a crash cannot leave half done.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::{Error, Result};

/// Creates a folder and its parents.
pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| Error::io("create the folder", path, error))
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Replaces the file at `path` with `bytes`.
pub fn replace(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace_with(path, |file| {
        file.write_all(bytes.as_ref()).map_err(|e| Error::io("write", path, e))
    })
}

/// Replaces the file at `path` with what `fill` writes. A reader sees the old file or the new one.
///
/// Writers of one path take turns. They share one temporary name, so a writer that was killed
/// leaves nothing behind once another has finished.
pub fn replace_with<T>(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let failed = |error| Error::io("write", path, error);
    let name = path.file_name().ok_or_else(|| failed(io::ErrorKind::InvalidFilename.into()))?;
    let folder = folder_of(path);
    create_folder(folder)?;
    let partial = folder.join(format!(".{}.partial", name.display()));
    let file = claim(&partial).map_err(failed)?;
    let written = (|| {
        let mut writer = BufWriter::with_capacity(1 << 16, &file);
        let value = fill(&mut writer)?;
        writer.flush().and_then(|()| file.sync_all()).map_err(failed)?;
        fs::rename(&partial, path).map_err(failed)?;
        Ok(value)
    })();
    match written {
        Ok(_) => sync_folder(folder).map_err(failed)?,
        // The first error is the one to report.
        Err(_) => drop(fs::remove_file(&partial)),
    }
    written
}

/// Opens `path` empty and locked.
fn claim(path: &Path) -> io::Result<File> {
    loop {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        match file.lock() {
            Err(error) if error.kind() != io::ErrorKind::Unsupported => return Err(error),
            _ => {}
        }
        // While we waited, the lock's holder may have renamed this file into place.
        if is_still_at(&file, path)? {
            file.set_len(0)?;
            return Ok(file);
        }
    }
}

fn is_still_at(file: &File, path: &Path) -> io::Result<bool> {
    let named = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        other => other?,
    };
    #[cfg(unix)]
    return Ok(std::os::unix::fs::MetadataExt::ino(&named)
        == std::os::unix::fs::MetadataExt::ino(&file.metadata()?));
    #[cfg(not(unix))]
    return Ok(named.created()? == file.metadata()?.created()?);
}

/// Makes the names in a folder survive a power cut, where the platform has a way to.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    match File::open(folder)?.sync_all() {
        Err(e) if matches!(e.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => {
            Ok(())
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_litter() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        replace(&path, "old").unwrap();
        let result = replace_with::<()>(&path, |file| {
            file.write_all(b"new")?;
            Err(Error::data("failed"))
        });
        assert!(result.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn writers_of_one_path_never_mix() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("file");
        std::thread::scope(|scope| {
            for byte in 0..4u8 {
                scope.spawn(move || {
                    for _ in 0..10 {
                        replace(path, vec![byte; 200_000]).unwrap();
                        let read = fs::read(path).unwrap();
                        assert_eq!(read, vec![read[0]; 200_000]);
                    }
                });
            }
        });
    }
}
