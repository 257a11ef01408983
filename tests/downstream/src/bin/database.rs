//! Trains a GPT-2 on the rows of a store whose connections cannot be shared, and resumes it.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, error, fmt};

use emberloom::prelude::*;
use emberloom::{ErrorKind, Fingerprint};

#[derive(Debug)]
struct StoreError(io::Error);

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the store has failed: {}", self.0)
    }
}

impl error::Error for StoreError {}

/// Like most databases' connections, it is `Send` but not `Sync`.
struct Connection(RefCell<File>);

impl Connection {
    fn open(path: &Path) -> Result<Self, StoreError> {
        File::open(path).map(|file| Self(file.into())).map_err(StoreError)
    }

    fn read(&self, bytes: Range<usize>) -> Result<Vec<u8>, StoreError> {
        let (mut file, mut row) = (self.0.borrow_mut(), vec![0; bytes.len()]);
        file.seek(SeekFrom::Start(bytes.start as u64)).map_err(StoreError)?;
        file.read_exact(&mut row).map_err(StoreError)?;
        Ok(row)
    }
}

/// Rows with a token in each byte.
struct Table {
    path: PathBuf,
    revision: &'static str,
    index: Vec<Range<usize>>,
    /// A worker takes a connection out while it reads, so that workers do not wait for each other.
    idle: Mutex<Vec<Connection>>,
}

impl Table {
    /// Writes rows that count upwards.
    fn create(path: PathBuf, revision: &'static str) -> io::Result<Self> {
        let (mut bytes, mut index) = (Vec::new(), Vec::new());
        for row in 0..200 {
            let start = bytes.len();
            bytes.extend((0..4 + row % 9).map(|at| ((row + at) % 16) as u8));
            index.push(start..bytes.len());
        }
        fs::write(&path, bytes)?;
        Ok(Self { path, revision, index, idle: Mutex::default() })
    }

    fn row(&self, index: usize) -> Result<Vec<u8>, StoreError> {
        let idle = self.idle.lock().unwrap().pop();
        let connection = idle.map_or_else(|| Connection::open(&self.path), Ok)?;
        let row = connection.read(self.index[index].clone())?;
        self.idle.lock().unwrap().push(connection);
        Ok(row)
    }
}

impl Dataset for Table {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.index.len()
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        let row = self.row(index).map_err(Error::other)?;
        Ok(TokenSample::new(row.into_iter().map(u32::from).collect()))
    }

    fn length(&self, index: usize) -> Option<usize> {
        Some(self.index[index].len())
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint::of(self.revision))
    }
}

/// Returns the last validation loss.
fn train(table: Table, run: &Path, stop_after: Option<u64>) -> Result<f64> {
    let split = Split::new(table, 20, 0)?;
    let model = Gpt2Config::new(16, 12).layers(1).width(32).init(0, &DeviceChoice::Cpu.open()?)?;
    let loader = Loader::new(split.train, PackingCollator::new(), Budget::Tokens(128)).workers(2);
    let settings = RunSettings::new(RunLength::Steps(60))
        .schedule(Schedule::new(1e-2))
        .eval_every(5)
        .stop_after(stop_after);
    let learner =
        Learner::new(model, CausalLm::new(), loader, settings).validation(split.validation);
    Ok(learner.run(run)?.validation.expect("it has validated").loss)
}

fn main() -> Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).expect("give a new folder"));
    fs::create_dir_all(&folder)?;
    let table = |revision| Table::create(folder.join("table"), revision);

    let unbroken = train(table("1")?, &folder.join("unbroken"), None)?;
    let run = folder.join("resumed");
    let early = train(table("1")?, &run, Some(5))?;
    assert!(unbroken < early / 2.0, "the loss went from {early} to {unbroken}");

    let refusal = train(table("2")?, &run, None).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Incompatible, "{refusal}");

    let lost = table("1")?;
    fs::remove_file(&lost.path)?;
    let failure = train(lost, &run, None).unwrap_err();
    assert!(failure.get_ref().is_some_and(|cause| cause.is::<StoreError>()), "{failure}");

    assert_eq!(train(table("1")?, &run, None)?, unbroken);
    println!("the loss fell from {early:.3} to {unbroken:.3}, with and without a stop");
    Ok(())
}
