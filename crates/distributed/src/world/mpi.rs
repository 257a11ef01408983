//! Collectives through MPI.
//!
//! One thread makes every MPI call. So the others can give up on a call, which MPI itself cannot.

use std::ffi::c_int;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

use emberloom_compute::Communicator;
use emberloom_core::{Error, ErrorKind, Result};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator as _, CommunicatorCollectives};

const TIMEOUT: &str = "EMBERLOOM_TIMEOUT_SECONDS";
/// A rank may wait for another's first step or save, which can take minutes.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1800);
const SPIN: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(10);
/// MPI counts with 32 bits.
const MOST_AT_ONCE: usize = 1 << 28;

/// The way to the thread, until a call has timed out. MPI starts once in a process.
static LINK: Mutex<Option<Link>> = Mutex::new(None);

struct Link {
    calls: Sender<Call>,
    /// Closed once MPI has been finalized.
    ended: Receiver<()>,
    timeout: Duration,
}

type Call = Box<dyn FnOnce(&mut Peers) + Send>;

pub(super) struct Mpi {
    rank: usize,
    size: usize,
}

impl Mpi {
    /// Also gives the name of this machine.
    pub(super) fn start() -> Result<(Self, String)> {
        let timeout = timeout()?;
        let ((calls, queue), (end, ended)) = (mpsc::channel::<Call>(), mpsc::channel());
        let serve = move || {
            let _end: Sender<()> = end;
            let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else {
                return;
            };
            let mut peers = Peers { all: universe.world(), gone: None };
            queue.iter().for_each(|call| call(&mut peers));
            // Finalizing waits for all ranks, so those that wait for something else must be told.
            drop(peers.announce(Intent::Leave, 0));
        };
        let spawned = thread::Builder::new().name("mpi".into()).spawn(serve);
        spawned.map_err(|error| Error::from(error).context("cannot start MPI's thread"))?;
        *link() = Some(Link { calls, ended, timeout });
        let started = call(Patience::Limited, |peers| {
            let (rank, size) = (peers.all.rank() as usize, peers.all.size() as usize);
            Ok((Self { rank, size }, mpi::environment::processor_name().unwrap_or_default()))
        })?;
        atexit(finalize);
        Ok(started)
    }
}

impl Communicator for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn world_size(&self) -> usize {
        self.size
    }

    fn all_gather(&self, message: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        call(Patience::Limited, move |peers| peers.all_gather(&message))
    }

    fn all_gather_patiently(&self, message: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        call(Patience::Endless, move |peers| peers.all_gather(&message))
    }

    fn sum(&self, values: Vec<f32>) -> Result<Vec<f32>> {
        call(Patience::Limited, move |peers| peers.sum(&values))
    }
}

fn link() -> MutexGuard<'static, Option<Link>> {
    LINK.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(PartialEq)]
enum Patience {
    Limited,
    Endless,
}

fn call<T: Send + 'static>(
    patience: Patience,
    work: impl FnOnce(&mut Peers) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut link = link();
    let open = link.as_ref().ok_or_else(|| failure("the ranks have lost each other"))?;
    let (answer, answers) = mpsc::channel();
    // If the thread has ended, the answer's channel says so.
    drop(open.calls.send(Box::new(move |peers| drop(answer.send(work(peers))))));
    let seconds = open.timeout.as_secs_f64();
    let timeout = if patience == Patience::Limited { open.timeout } else { Duration::MAX };
    answers.recv_timeout(timeout).unwrap_or_else(|why| {
        // The process will end without finalizing, upon which the launcher ends the others.
        *link = None;
        Err(match why {
            mpsc::RecvTimeoutError::Timeout => failure(format!(
                "another rank has been silent for {seconds} seconds. Launch again to resume; if it was only slow, raise {TIMEOUT}"
            )),
            mpsc::RecvTimeoutError::Disconnected => failure("MPI cannot be started twice in a process"),
        })
    })
}

fn timeout() -> Result<Duration> {
    let Ok(text) = env::var(TIMEOUT) else { return Ok(DEFAULT_TIMEOUT) };
    let timeout = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let refusal = || Error::setting(TIMEOUT, format!("{text:?}"), "it must be a number above 0");
    timeout.filter(|timeout| !timeout.is_zero()).ok_or_else(refusal)
}

// SAFETY: this is the C library's signature, and it may be given any function that does not unwind.
#[allow(unsafe_code)]
unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
}

/// A launcher takes a rank that ends without this for a crash.
extern "C" fn finalize() {
    // A thread that is inside a call holds the lock, and the process is ending without it.
    if let Some(Link { calls, ended, .. }) = LINK.try_lock().ok().and_then(|mut it| it.take()) {
        drop(calls);
        // This lasts until all ranks have come to their ends, and rank 0 may still be sampling.
        let _ = ended.recv();
    }
}

/// The ranks, as MPI's thread sees them.
struct Peers {
    all: SimpleCommunicator,
    /// A rank that has left, after which no call can be made.
    gone: Option<usize>,
}

#[derive(Clone, Copy)]
enum Intent {
    Gather,
    Sum,
    Leave,
}

impl Peers {
    /// Each rank's `len`. Every call starts with it, so that calls that do not match are an error.
    fn announce(&mut self, intent: Intent, len: usize) -> Result<Vec<usize>> {
        let mut all = vec![0u64; 2 * self.all.size() as usize];
        if self.gone.is_none() {
            let (own, began) = ([intent as u64, len as u64], Instant::now());
            mpi::request::scope(|scope| {
                let mut request = self.all.immediate_all_gather_into(scope, &own[..], &mut all[..]);
                // MPI's own wait spins, on a core that the rank it waits for may need.
                while let Err(unfinished) = request.test() {
                    request = unfinished;
                    match began.elapsed() {
                        waited if waited < SPIN => thread::yield_now(),
                        waited => thread::sleep((waited / 50).min(LONGEST_NAP)),
                    }
                }
            });
            self.gone = all.iter().step_by(2).position(|&other| other == Intent::Leave as u64);
        }
        if let Some(rank) = self.gone {
            return Err(failure(format!("rank {rank} has ended")));
        }
        match all.iter().step_by(2).position(|&other| other != intent as u64) {
            Some(rank) => Err(failure(format!("rank {rank} is at another place in the program"))),
            None => Ok(all.iter().skip(1).step_by(2).map(|&len| len as usize).collect()),
        }
    }

    fn all_gather(&mut self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        let lengths = self.announce(Intent::Gather, message.len())?;
        let total: usize = lengths.iter().sum();
        if total > MOST_AT_ONCE {
            return Err(failure(format!(
                "the ranks' messages have {total} bytes; the limit is {MOST_AT_ONCE}"
            )));
        }
        let counts = Vec::from_iter(lengths.iter().map(|&length| length as i32));
        let starts = Vec::from_iter(
            counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))),
        );
        // With no bytes at all, the buffer's dangling address would be MPI's mark for "in place".
        let (mut all, own) = (vec![0u8; total + 1], [message, &[0]].concat());
        let mut parts = PartitionMut::new(&mut all[..], &counts[..], &starts[..]);
        self.all.all_gather_varcount_into(&own[..message.len()], &mut parts);
        Ok(starts
            .iter()
            .zip(lengths)
            .map(|(&start, len)| all[start as usize..][..len].to_vec())
            .collect())
    }

    fn sum(&mut self, values: &[f32]) -> Result<Vec<f32>> {
        let lengths = self.announce(Intent::Sum, values.len())?;
        if let Some(rank) = lengths.iter().position(|&length| length != lengths[0]) {
            return Err(failure(format!(
                "rank 0 has {} values to sum, but rank {rank} has {}",
                lengths[0], lengths[rank]
            )));
        }
        let mut sums = vec![0.0; values.len()];
        for (values, sums) in values.chunks(MOST_AT_ONCE).zip(sums.chunks_mut(MOST_AT_ONCE)) {
            self.all.all_reduce_into(values, sums, SystemOperation::sum());
        }
        Ok(sums)
    }
}

fn failure(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Communication, message)
}
