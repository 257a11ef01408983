//! Opens a checkpoint, whatever number of ranks has written it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use emberloom_compute::state::TensorFile;
use emberloom_core::{Error, ErrorKind, Fingerprint, Result};

use super::Record;
use super::manifest::{MANIFEST, Manifest, STATE, Section, parse_json};

/// A checkpoint that is whole.
pub(crate) struct Checkpoint {
    pub(crate) path: PathBuf,
    /// The manifest's checksum, which stands for every file.
    pub(crate) identity: Fingerprint,
    pub(crate) record: Record,
    pub(crate) model: StoredTensors,
    pub(crate) optimizer: StoredTensors,
}

impl Checkpoint {
    /// Damage, and only that, is an error of the kind `InvalidData`.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        Self::open_with(folder, |path, file, checksum| verify(path, file.bytes(), checksum))
    }

    /// Opens the checkpoint that rank 0 has opened, and does not read all of its tensors once more.
    pub(crate) fn open_verified(folder: &Path, identity: Fingerprint) -> Result<Self> {
        let checkpoint = Self::open_with(folder, |_, _, _| Ok(()))?;
        if checkpoint.identity != identity {
            let message = format!("{} is not the checkpoint that rank 0 sees", folder.display());
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        Ok(checkpoint)
    }

    fn open_with(
        folder: &Path,
        check: impl Fn(&Path, &TensorFile, Fingerprint) -> Result<()>,
    ) -> Result<Self> {
        let (manifest_path, state_path) = (folder.join(MANIFEST), folder.join(STATE));
        let damage = |what: String| Error::data(format!("{} {what}", manifest_path.display()));
        let json = read(&manifest_path)?;
        let manifest = Manifest::parse(folder, &json)?;
        let state = read(&state_path)?;
        verify(&state_path, &state, manifest.checksums[STATE])?;

        let (mut model, mut optimizer) = (StoredTensors::default(), StoredTensors::default());
        for (name, &checksum) in manifest.checksums.iter().filter(|(name, _)| *name != STATE) {
            let tensors = match Section::of_file(name) {
                Some(Section::Model) => &mut model,
                Some(Section::Optimizer) => &mut optimizer,
                None => return Err(damage(format!("lists {name:?}, which no checkpoint has"))),
            };
            let path = folder.join(name);
            let file = TensorFile::open(present(&path)?)?;
            check(&path, &file, checksum)?;
            tensors.add(file).map_err(|error| error.context(path.display()))?;
        }
        let found = model.places.len() + optimizer.places.len();
        if let Some(count) = manifest.tensors.filter(|&count| count != found) {
            return Err(damage(format!("counts {count} tensors, but its files hold {found}")));
        }
        let (identity, record) =
            (Fingerprint::of(json), parse_json::<Record>(&state_path, &state)?);
        record.counters.check().map_err(|error| error.context(state_path.display()))?;
        for name in optimizer.names() {
            if !optimizer.file_of(name)?.is_float(name)? {
                let problem = format!("the optimizer's {name} does not hold floats");
                return Err(Error::data(problem).context(folder.display()));
            }
        }
        Ok(Self { path: folder.to_owned(), identity, record, model, optimizer })
    }
}

/// The tensors of several files.
#[derive(Default)]
pub(crate) struct StoredTensors {
    files: Vec<TensorFile>,
    /// Which of them holds each name.
    places: BTreeMap<String, usize>,
}

impl StoredTensors {
    fn add(&mut self, file: TensorFile) -> Result<()> {
        for name in file.names() {
            if self.places.insert(name.clone(), self.files.len()).is_some() {
                return Err(Error::data(format!("{name} is in another file too")));
            }
        }
        self.files.push(file);
        Ok(())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.places.keys().map(String::as_str)
    }

    pub(crate) fn file_of(&self, name: &str) -> Result<&TensorFile> {
        let absent = || Error::new(ErrorKind::Incompatible, format!("it has no tensor {name}"));
        self.places.get(name).map(|&place| &self.files[place]).ok_or_else(absent)
    }
}

fn verify(path: &Path, bytes: &[u8], checksum: Fingerprint) -> Result<()> {
    if Fingerprint::of(bytes) != checksum {
        return Err(Error::data(format!("{} does not match {MANIFEST}", path.display())));
    }
    Ok(())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(present(path)?).map_err(|error| Error::io("read", path, error))
}

fn present(path: &Path) -> Result<&Path> {
    match fs::metadata(path).map_err(|error| error.kind()) {
        Err(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Err(Error::data(format!("{} is missing", path.display())))
        }
        _ => Ok(path),
    }
}
