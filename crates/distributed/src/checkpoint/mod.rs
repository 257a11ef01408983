//! A run's checkpoints: which one to resume from, and which to keep.
//!
//! A checkpoint is written under a hidden name and then renamed, and is renamed again before it is
//! deleted. So whenever the process dies, a folder named `step-N` is whole.

mod disk;
mod format;

use std::path::{Path, PathBuf};
use std::{fs, io};

use emberloom_core::{Error, ErrorKind, Result};

pub(crate) use self::format::{Checkpoint, Content, Counters, Record};

const UNFINISHED: &str = ".partial";

pub(crate) struct Checkpoints {
    folder: PathBuf,
}

impl Checkpoints {
    pub(crate) fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// The newest checkpoint that is whole. Newer ones are renamed, each with a word to `warn`.
    pub(crate) fn latest(&self, mut warn: impl FnMut(String)) -> Result<Option<Checkpoint>> {
        for (_, path) in self.list()?.into_iter().rev() {
            match Checkpoint::open(&path) {
                Err(damage) if damage.kind() == ErrorKind::InvalidData => {
                    let aside = self.set_aside(&path)?;
                    warn(format!(
                        "passing over a damaged checkpoint ({damage}); it is now {}",
                        aside.display()
                    ));
                }
                // A file that cannot be read now, or not by this version, is no reason to go back.
                other => return other.map(Some),
            }
        }
        Ok(None)
    }

    /// Saves a checkpoint, and only then deletes all but the newest `keep`.
    pub(crate) fn save(&self, content: &Content, keep: usize) -> Result<PathBuf> {
        let path = self.folder.join(format!("step-{:08}", content.record.counters.step));
        let partial = self.folder.join(UNFINISHED);
        let write = || {
            disk::remove(&partial)?;
            disk::create_folder(&partial)?;
            content.write(&partial)?;
            disk::rename(&partial, &path)
        };
        // On a full disk, what was written would be in the way. The first error is the one to report.
        write().inspect_err(|_| drop(disk::remove(&partial)))?;

        for (_, old) in self.list()?.into_iter().rev().skip(keep) {
            disk::rename(&old, &partial)?;
            disk::remove(&partial)?;
        }
        Ok(path)
    }

    /// Each checkpoint's step and path, oldest first.
    fn list(&self) -> Result<Vec<(u64, PathBuf)>> {
        let entries =
            match fs::read_dir(&self.folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
                other => other.map_err(|error| Error::io("list", &self.folder, error))?,
            };
        let step =
            |entry: &fs::DirEntry| entry.file_name().to_str()?.strip_prefix("step-")?.parse().ok();
        let mut found: Vec<_> =
            entries.iter().filter_map(|entry| Some((step(entry)?, entry.path()))).collect();
        found.sort();
        Ok(found)
    }

    fn set_aside(&self, path: &Path) -> Result<PathBuf> {
        let name = path.file_name().unwrap_or_default().display();
        let mut names = (1..).map(|number| self.folder.join(format!("damaged-{number}-{name}")));
        let aside = names.find(|aside| !aside.exists()).expect("the numbers do not end");
        disk::rename(path, &aside)?;
        Ok(aside)
    }
}

#[cfg(test)]
mod tests {
    use burn::Tensor;
    use burn::tensor::Device;
    use emberloom_compute::state::NamedTensor;

    use super::*;

    fn save(checkpoints: &Checkpoints, step: u64) -> Result<PathBuf> {
        let tensors =
            || vec![NamedTensor::new("w", Tensor::<1>::from_data([step as f32], &Device::flex()))];
        let record =
            Record { counters: Counters { step, ..Counters::default() }, ..Record::default() };
        checkpoints.save(&Content { record, model: tensors(), optimizer: tensors() }, 2)
    }

    /// A folder with the checkpoints of steps 5 and 10.
    fn two_saved() -> (tempfile::TempDir, Checkpoints, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let checkpoints = Checkpoints::at(folder.path().join("checkpoints"));
        save(&checkpoints, 5).unwrap();
        let newest = save(&checkpoints, 10).unwrap();
        (folder, checkpoints, newest)
    }

    fn latest(checkpoints: &Checkpoints) -> (u64, Vec<String>) {
        let mut warnings = Vec::new();
        let found = checkpoints.latest(|warning| warnings.push(warning)).unwrap().unwrap();
        (found.record.counters.step, warnings)
    }

    fn steps(checkpoints: &Checkpoints) -> Vec<u64> {
        checkpoints.list().unwrap().into_iter().map(|(step, _)| step).collect()
    }

    #[test]
    fn no_failed_write_loses_the_last_good_checkpoint() {
        for successes in 0.. {
            let (_folder, checkpoints, _) = two_saved();
            let Err(error) = disk::fail_after(successes, || save(&checkpoints, 20)) else {
                assert!(successes > 10, "only {successes} writes can fail");
                return assert_eq!(steps(&checkpoints), [10, 20]);
            };
            assert!(error.to_string().contains("the disk is full"), "{error}");
            let kept = steps(&checkpoints);
            assert!(matches!(kept[..], [5, 10] | [5, 10, 20] | [10, 20]), "{kept:?}");
            assert_eq!(latest(&checkpoints), (kept[kept.len() - 1], vec![]));
            save(&checkpoints, 30).unwrap();
            assert_eq!(fs::read_dir(&checkpoints.folder).unwrap().count(), 2);
        }
    }

    #[test]
    fn any_damage_to_any_file_is_passed_over_with_a_warning() {
        type Damage = fn(&Path, Vec<u8>) -> io::Result<()>;
        let damages: [Damage; 4] = [
            |file, _| fs::remove_file(file),
            |file, _| fs::write(file, ""),
            |file, bytes| fs::write(file, &bytes[..bytes.len() / 2]),
            |file, mut bytes| {
                *bytes.iter_mut().nth_back(2).unwrap() ^= 1;
                fs::write(file, bytes)
            },
        ];
        for name in ["manifest.json", "state.json", "model.safetensors", "optimizer.safetensors"] {
            for damage in damages {
                let (_folder, checkpoints, newest) = two_saved();
                damage(&newest.join(name), fs::read(newest.join(name)).unwrap()).unwrap();
                let (step, warnings) = latest(&checkpoints);
                assert!(step == 5 && warnings[0].contains(name), "{warnings:?}");
                // The damaged one takes no place among those that are kept.
                save(&checkpoints, 10).unwrap();
                assert_eq!(steps(&checkpoints), [5, 10]);
            }
        }
    }

    #[test]
    fn a_later_format_is_refused_and_left_alone() {
        let (_folder, checkpoints, newest) = two_saved();
        fs::write(newest.join("manifest.json"), r#"{"format": 2}"#).unwrap();
        let error = checkpoints.latest(|warning| panic!("{warning}")).err().unwrap();
        assert!(error.to_string().contains("upgrade emberloom"), "{error}");
        assert_eq!(steps(&checkpoints), [5, 10]);
    }
}
