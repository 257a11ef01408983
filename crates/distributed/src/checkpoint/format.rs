//! The files of one checkpoint. `docs/formats.md` describes them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use emberloom_compute::state::{NamedTensor, TensorFile, write_tensors};
use emberloom_core::{Error, ErrorKind, Fingerprint, Result, Settings};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::disk;

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";
const STATE: &str = "state.json";
const MODEL: &str = "model.safetensors";
const OPTIMIZER: &str = "optimizer.safetensors";

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counters {
    /// The steps taken, skipped ones included.
    pub(crate) step: u64,
    /// The first sampler position that no step has consumed.
    pub(crate) cursor: u64,
    pub(crate) tokens: u64,
    pub(crate) skipped: u64,
    pub(crate) skipped_in_a_row: u64,
    /// The time since the first step began, less the time between a stop and a restart.
    pub(crate) seconds: f64,
}

/// All that a checkpoint holds besides tensors.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) counters: Counters,
    /// What makes this the same run.
    pub(crate) fixed: Settings,
    /// What changes the results, but may be changed on the way.
    pub(crate) adjustable: Settings,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// A later format may lack them, and must still be told from damage.
    #[serde(default)]
    checksums: BTreeMap<String, Fingerprint>,
}

/// A checkpoint to be written.
pub(crate) struct Content {
    pub(crate) record: Record,
    pub(crate) model: Vec<NamedTensor>,
    pub(crate) optimizer: Vec<NamedTensor>,
}

impl Content {
    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        let tensors =
            |name, tensors| disk::write(&folder.join(name), |out| write_tensors(tensors, out));
        let checksums = [
            (MODEL.to_owned(), tensors(MODEL, &self.model)?),
            (OPTIMIZER.to_owned(), tensors(OPTIMIZER, &self.optimizer)?),
            (STATE.to_owned(), write_json(&folder.join(STATE), &self.record)?),
        ];
        write_json(
            &folder.join(MANIFEST),
            &Manifest { format: FORMAT, checksums: checksums.into() },
        )
        .map(drop)
    }
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<Fingerprint> {
    let json = serde_json::to_string_pretty(value).map_err(Error::other)?;
    disk::write(path, |out| Ok(writeln!(out, "{json}")?))
}

/// A checkpoint whose checksums are right.
pub(crate) struct Checkpoint {
    pub(crate) path: PathBuf,
    pub(crate) record: Record,
    pub(crate) model: TensorFile,
    pub(crate) optimizer: TensorFile,
}

impl Checkpoint {
    /// Damage, and only that, is an error of the kind `InvalidData`.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let present = |name| match folder.join(name) {
            path if fs::metadata(&path).is_err_and(|error| is_absence(&error)) => {
                Err(Error::data(format!("{} is missing", path.display())))
            }
            path => Ok(path),
        };
        let read = |name| {
            present(name)
                .and_then(|path| fs::read(&path).map_err(|error| Error::io("read", &path, error)))
        };

        let manifest: Manifest = parse(&folder.join(MANIFEST), &read(MANIFEST)?)?;
        if manifest.format > FORMAT {
            let message = format!(
                "{} has format {}; upgrade emberloom to read it",
                folder.display(),
                manifest.format
            );
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        let verify = |name, bytes: &[u8]| match manifest.checksums.get(name) {
            Some(&checksum) if checksum == Fingerprint::of(bytes) => Ok(()),
            _ => Err(Error::data(format!(
                "{} does not match {MANIFEST}",
                folder.join(name).display()
            ))),
        };
        let tensors = |name| {
            let file = TensorFile::open(&present(name)?)?;
            verify(name, file.bytes()).map(|()| file)
        };
        let state = read(STATE)?;
        verify(STATE, &state)?;
        let record = parse(&folder.join(STATE), &state)?;
        Ok(Self {
            path: folder.to_owned(),
            record,
            model: tensors(MODEL)?,
            optimizer: tensors(OPTIMIZER)?,
        })
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn parse<T: DeserializeOwned>(path: &Path, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|why| Error::data(why).context(path.display()))
}
