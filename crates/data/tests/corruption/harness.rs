//! Damages a valid file in seeded ways, and watches a reader of it for panics, hangs and
//! allocations that no file so small could justify.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make the search longer, or another one. This file sets
//! the allocator and the panic hook, so it needs a test binary of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, panic, thread};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// The most that a reader may ask for at once.
const MAX_ALLOCATION: usize = 256 << 20;
/// A reader that takes longer over a small file will never end.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_FAULTS_SHOWN: usize = 8;

/// What a reader gave: nothing, or the text of its error.
type Outcome = Result<(), String>;

/// A valid file, and a reader that goes through all of it.
pub(crate) struct Trial {
    file: PathBuf,
    name: String,
    cases: u32,
    read: Arc<dyn Fn() -> Outcome + Send + Sync>,
}

impl Trial {
    pub(crate) fn new<T, E: Display>(
        file: impl Into<PathBuf>,
        read: impl Fn() -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        let file = file.into();
        let read = Arc::new(move || read().map(drop).map_err(|error| error.to_string()));
        Self { name: file.display().to_string(), file, cases: 256, read }
    }

    /// What an error must name in place of the file: its folder, say, if either of two files that
    /// disagree could be the damaged one.
    pub(crate) fn naming(self, path: impl AsRef<Path>) -> Self {
        Self { name: path.as_ref().display().to_string(), ..self }
    }

    pub(crate) fn cases(self, cases: u32) -> Self {
        Self { cases, ..self }
    }

    /// Asserts that the file is read, and that each damaged copy is read or refused by name.
    #[track_caller]
    pub(crate) fn run(self) {
        let valid = fs::read(&self.file).unwrap();
        assert_eq!(self.outcome(&valid), Ok(Ok(())), "{} is valid", self.file.display());
        let mut config = Config::default();
        if env::var_os("PROPTEST_CASES").is_none() {
            config.cases = self.cases;
        }
        if config.rng_seed == RngSeed::Random {
            config.rng_seed = RngSeed::Fixed(0);
        }
        let (cases, mut runner) = (config.cases, TestRunner::new(config));
        let damages = prop::collection::vec(damage(valid.len()), 1..=2);
        let mut faults = Vec::new();
        for _ in 0..cases {
            let damages = damages.new_tree(&mut runner).unwrap().current();
            let mut bytes = valid.clone();
            damages.iter().for_each(|damage| damage.apply(&mut bytes));
            let Err(fault) = self.outcome(&bytes) else { continue };
            faults.push(format!("{damages:?}: {fault}"));
            if fault == HANGS || faults.len() == MAX_FAULTS_SHOWN {
                break;
            }
        }
        fs::write(&self.file, &valid).unwrap();
        let (file, len) = (self.file.display(), valid.len());
        assert!(faults.is_empty(), "{file}, of {len} bytes:\n{}", faults.join("\n"));
    }

    /// Asserts that the reader refuses the file as `damage` leaves it, and gives the error.
    #[track_caller]
    pub(crate) fn refusal(&self, damage: impl FnOnce(&mut Vec<u8>)) -> String {
        let valid = fs::read(&self.file).unwrap();
        let mut bytes = valid.clone();
        damage(&mut bytes);
        let outcome = self.outcome(&bytes);
        fs::write(&self.file, valid).unwrap();
        outcome.unwrap().expect_err("the damaged file was read")
    }

    /// Asserts that each of these versions of the file is read, or refused by name.
    #[track_caller]
    #[allow(dead_code, reason = "not every binary that includes this file has such versions")]
    pub(crate) fn run_on(&self, versions: impl IntoIterator<Item = (String, Vec<u8>)>) {
        let valid = fs::read(&self.file).unwrap();
        let fault = |(change, bytes): (String, Vec<u8>)| {
            self.outcome(&bytes).err().map(|fault| format!("{change}: {fault}"))
        };
        let faults = Vec::from_iter(versions.into_iter().filter_map(fault).take(MAX_FAULTS_SHOWN));
        fs::write(&self.file, valid).unwrap();
        assert!(faults.is_empty(), "{}:\n{}", self.file.display(), faults.join("\n"));
    }

    /// What the reader makes of a file of `bytes`, or else what it did wrong.
    fn outcome(&self, bytes: &[u8]) -> Result<Outcome, String> {
        fs::write(&self.file, bytes).unwrap();
        let read = Arc::clone(&self.read);
        let (outcome, panics) = watch(move || read())?;
        let error = outcome.as_ref().err();
        // Cargo gives the workspace's files relative paths, and those of other crates absolute ones.
        let is_excused = |panic: &&Panic| {
            panic.file.is_absolute()
                && !panic.text.contains("capacity overflow")
                && error.is_some_and(|error| error.contains("damaged"))
        };
        if let Some(panic) = panics.iter().find(|panic| !is_excused(panic)) {
            return Err(format!("it {}, and gave {outcome:?}", panic.text));
        }
        match error {
            Some(error) if !error.contains(&self.name) => Err(format!("no name in {error:?}")),
            _ => Ok(outcome),
        }
    }
}

#[derive(Clone, Debug)]
enum Damage {
    Cut {
        at: usize,
    },
    Flip {
        at: usize,
        bit: u8,
    },
    Overwrite {
        at: usize,
        bytes: Vec<u8>,
    },
    /// Another value for the next number that is written in digits.
    Renumber {
        at: usize,
        number: String,
    },
    Remove {
        at: usize,
        len: usize,
    },
    /// Inserts copies of a range.
    Repeat {
        from: usize,
        len: usize,
        times: usize,
        at: usize,
    },
}

impl Damage {
    fn apply(&self, file: &mut Vec<u8>) {
        let end = file.len();
        let range = |at: usize, len: usize| at.min(end)..(at + len).min(end);
        match *self {
            Self::Cut { at } => file.truncate(at),
            Self::Flip { at, bit } => file[range(at, 1)].iter_mut().for_each(|it| *it ^= 1 << bit),
            Self::Overwrite { at, ref bytes } => {
                let field = &mut file[range(at, bytes.len())];
                field.copy_from_slice(&bytes[..field.len()]);
            }
            Self::Renumber { at, ref number } => {
                if let Some(start) = (at..end).find(|&at| file[at].is_ascii_digit()) {
                    let len = file[start..].iter().take_while(|it| it.is_ascii_digit()).count();
                    file.splice(range(start, len), number.bytes());
                }
            }
            Self::Remove { at, len } => drop(file.drain(range(at, len))),
            Self::Repeat { from, len, times, at } => {
                let copies = file[range(from, len)].repeat(times);
                file.splice(range(at, 0), copies);
            }
        }
    }
}

fn damage(len: usize) -> impl Strategy<Value = Damage> {
    let word = |width: usize| {
        (place(len), any::<bool>(), number(len)).prop_map(move |(at, is_aligned, number)| {
            let at = if is_aligned { at - at % width } else { at };
            Damage::Overwrite { at, bytes: number.to_le_bytes()[..width].to_vec() }
        })
    };
    let times = prop_oneof![4 => Just(1), 1 => Just(300)];
    prop_oneof![
        2 => place(len).prop_map(|at| Damage::Cut { at }),
        4 => (place(len), 0..8_u8).prop_map(|(at, bit)| Damage::Flip { at, bit }),
        1 => word(1),
        3 => word(4),
        3 => word(8),
        2 => (place(len), number(len))
            .prop_map(|(at, number)| Damage::Overwrite { at, bytes: varint(number as u64) }),
        2 => (place(len), number(len))
            .prop_map(|(at, number)| Damage::Renumber { at, number: number.to_string() }),
        1 => (place(len), 1..64_usize).prop_map(|(at, len)| Damage::Remove { at, len }),
        1 => (place(len), 1..64_usize, times, place(len))
            .prop_map(|(from, len, times, at)| Damage::Repeat { from, len, times, at }),
    ]
}

/// An offset in a file of `len` bytes, often in its header or its footer.
fn place(len: usize) -> impl Strategy<Value = usize> {
    let edge = len.min(96);
    prop_oneof![3 => 0..len, 1 => 0..edge, 1 => len - edge..len]
}

/// A number that is small, near the file's length, or near a power of two or its negative.
fn number(len: usize) -> impl Strategy<Value = i128> {
    let limits = prop::sample::select(&[7, 8, 15, 16, 29, 30, 31, 32, 40, 62, 63, 64][..]);
    let base = prop_oneof![
        2 => Just(0),
        1 => Just(len as i128),
        5 => limits.prop_map(|bits| 1_i128 << bits),
        1 => (0..64_u32).prop_map(|bits| -(1_i128 << bits)),
    ];
    (base, -2..=1_i128).prop_map(|(base, step)| base + step)
}

/// Seven bits to a byte, as Thrift and Snappy write their lengths.
pub(crate) fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

const HANGS: &str = "it hangs";

struct Panic {
    file: PathBuf,
    text: String,
}

/// Readers take turns, so that what a shared pool of threads does has one owner.
static TURN: Mutex<()> = Mutex::new(());
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static PANICS: Mutex<Vec<Panic>> = Mutex::new(Vec::new());
/// The size of a request over [`MAX_ALLOCATION`], or 0.
static REFUSED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_TEST: Cell<bool> = const { Cell::new(false) };
}

fn is_watched() -> bool {
    IS_WATCHING.load(SeqCst) && !IS_TEST.get()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `read` on a thread that can be abandoned. Gives its outcome and the panics that it caught.
fn watch(read: impl FnOnce() -> Outcome + Send + 'static) -> Result<(Outcome, Vec<Panic>), String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(record_panics);
    IS_TEST.set(true);
    let _turn = lock(&TURN);
    IS_WATCHING.store(true, SeqCst);
    let (start, (sender, receiver)) = (Instant::now(), mpsc::channel());
    thread::spawn(move || sender.send(read()));
    let outcome = loop {
        match (receiver.recv_timeout(Duration::from_millis(10)), REFUSED.swap(0, SeqCst)) {
            (_, size @ 1..) => break Err(format!("it asks for {size} bytes at once")),
            (Ok(outcome), _) => break Ok(outcome),
            (Err(RecvTimeoutError::Disconnected), _) => {
                let text = lock(&PANICS).pop().map_or("panicked".into(), |panic| panic.text);
                break Err(format!("it {text}"));
            }
            _ if start.elapsed() > PATIENCE => break Err(HANGS.into()),
            _ => {}
        }
    };
    IS_WATCHING.store(false, SeqCst);
    let panics = std::mem::take(&mut *lock(&PANICS));
    outcome.map(|outcome| (outcome, panics))
}

fn record_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| match info.location() {
        Some(place) if is_watched() => {
            let text = info.to_string().replace('\n', " ");
            lock(&PANICS).push(Panic { file: place.file().into(), text });
        }
        _ => print(info),
    }));
}

#[global_allocator]
static ALLOCATOR: Bounded = Bounded;

struct Bounded;

impl Bounded {
    /// An allocator may not unwind, and a null pointer aborts the process. So a thread that asks
    /// for too much is reported and stopped for good.
    fn admit(size: usize) {
        if size > MAX_ALLOCATION && is_watched() {
            REFUSED.store(size, SeqCst);
            loop {
                thread::sleep(Duration::MAX);
            }
        }
    }
}

#[expect(unsafe_code)]
// SAFETY: every call goes to the system's allocator unchanged, and none unwinds.
unsafe impl GlobalAlloc for Bounded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        Self::admit(layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        Self::admit(layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        Self::admit(size);
        // SAFETY: the caller keeps the same contract, and `block` is the system's.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract, and `block` is the system's.
        unsafe { System.dealloc(block, layout) }
    }
}
