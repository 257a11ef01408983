//! The ranks of a job, and how they agree.

#[cfg(feature = "mpi")]
mod cores;
mod launch;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "nccl")]
mod nccl;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use emberloom_compute::{Communicator, RankGroup, SingleProcess};
use emberloom_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

/// The processes that were launched together, of which this is one. Clones are the same world.
///
/// A [`Learner`](crate::Learner) finds it by itself. A program needs it to do something only once,
/// such as printing or exporting:
///
/// ```
/// # use emberloom_distributed::World;
/// if World::join()?.is_first() {
///     println!("said once, on any number of ranks");
/// }
/// # Ok::<(), emberloom_core::Error>(())
/// ```
#[derive(Clone)]
pub struct World(Arc<dyn Communicator>);

/// What a rank tells the others: its value, or why it has none.
type Message<T> = Result<T, (ErrorKind, String)>;

impl World {
    /// The world that `mpirun` or `srun` has started, or else a world of one. Every call gives the same.
    ///
    /// Several ranks need the feature `mpi`, and are an error without it. Call it before anything
    /// uses threads, so that the ranks on a machine can divide its cores.
    pub fn join() -> Result<Self> {
        static JOINED: OnceLock<Result<World>> = OnceLock::new();
        let joined = JOINED.get_or_init(launch::join).as_ref();
        joined.cloned().map_err(|error| Error::new(error.kind(), error))
    }

    /// This process alone, even under a launcher.
    pub fn single() -> Self {
        Self::new(SingleProcess)
    }

    /// The world of another transport.
    pub fn new(communicator: impl Communicator + 'static) -> Self {
        Self(Arc::new(communicator))
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.0.world_size()
    }

    /// Whether this is rank 0, which prints and writes for all.
    pub fn is_first(&self) -> bool {
        self.rank() == 0
    }

    /// The transport, for sums and messages of a program's own.
    pub fn communicator(&self) -> &dyn Communicator {
        &*self.0
    }

    /// The group of one micro-batch, if it has several `ranks`.
    pub(crate) fn group(&self, ranks: Range<usize>) -> Option<RankGroup> {
        (ranks.len() > 1).then(|| RankGroup::new(Arc::clone(&self.0), ranks))
    }

    /// Waits for all ranks, however long that takes, and fails on each if `result` is an error on any.
    ///
    /// Call it after work that only one rank does. A rank that fails may call it early: the others
    /// get its error when they next wait.
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        let value = result.map_err(|error| self.fail(error))?;
        self.gather((), |message| self.0.all_gather_patiently(message)).map(|_| value)
    }

    /// As [`agree`](Self::agree), but it gives up on a silent rank.
    pub(crate) fn agree_soon<T>(&self, result: Result<T>) -> Result<T> {
        let value = result.map_err(|error| self.fail(error))?;
        self.exchange(()).map(|_| value)
    }

    /// Each rank's `value`, or the error of the first rank that has failed.
    pub(crate) fn exchange<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<Vec<T>> {
        self.gather(value, |message| self.0.all_gather(message))
    }

    fn gather<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
        all_gather: impl FnOnce(Vec<u8>) -> Result<Vec<Vec<u8>>>,
    ) -> Result<Vec<T>> {
        if self.size() == 1 {
            return Ok(vec![value]);
        }
        let messages = all_gather(encode(&Ok(value))?)?;
        let (values, errors): (Vec<_>, Vec<_>) =
            messages.iter().enumerate().map(decode).partition(Result::is_ok);
        likeliest_cause(errors).map_or_else(|| values.into_iter().collect(), Err)
    }

    /// Tells the others of `error`, in place of what they wait for, unless they know of it.
    pub(crate) fn fail(&self, error: Error) -> Error {
        if self.size() == 1 || error.is_shared() {
            return error;
        }
        let message = encode::<()>(&Err((error.kind(), error.to_string())));
        match message.and_then(|message| self.0.all_gather(message)) {
            Ok(messages) => {
                let own = error.context(format_args!("rank {}", self.rank())).shared();
                let theirs = messages.iter().enumerate().map(decode::<IgnoredAny>);
                likeliest_cause([Err(own)].into_iter().chain(theirs)).expect("this rank has failed")
            }
            Err(_) => error,
        }
    }

    /// Whether it falls to this rank to show `error`, so that it is shown once: to rank 0 if all have it.
    pub fn should_report(&self, error: &Error) -> bool {
        self.is_first() || !error.is_shared()
    }
}

fn encode<T: Serialize>(message: &Message<T>) -> Result<Vec<u8>> {
    serde_json::to_vec(message).map_err(Error::other)
}

fn decode<T: DeserializeOwned>((rank, bytes): (usize, &Vec<u8>)) -> Result<T> {
    match serde_json::from_slice::<Message<T>>(bytes) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err((kind, message))) => {
            Err(Error::new(kind, format!("rank {rank}: {message}")).shared())
        }
        Err(_) => Err(Error::new(
            ErrorKind::Communication,
            format!("rank {rank} is at another place in the program"),
        )),
    }
}

/// The first error, but one of communication only if there is no other: it may be a mere consequence.
fn likeliest_cause<T>(results: impl IntoIterator<Item = Result<T>>) -> Option<Error> {
    let errors = results.into_iter().filter_map(Result::err);
    errors.min_by_key(|error| (!error.is_shared(), error.kind() == ErrorKind::Communication))
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
