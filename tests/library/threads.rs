//! A world whose ranks are threads, to test the learner without MPI.

use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use emberloom::{Communicator, Error, ErrorKind, Result, World};

/// Each rank's messages so far, and whether it has ended.
type Mailboxes = Vec<(Vec<Vec<u8>>, bool)>;

struct Thread {
    rank: usize,
    shared: Arc<(Mutex<Mailboxes>, Condvar)>,
}

impl Communicator for Thread {
    fn rank(&self) -> usize {
        self.rank
    }

    fn world_size(&self) -> usize {
        self.shared.0.lock().unwrap().len()
    }

    fn all_gather(&self, message: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let (mut all, changed) = (self.shared.0.lock().unwrap(), &self.shared.1);
        let round = all[self.rank].0.len();
        all[self.rank].0.push(message);
        changed.notify_all();
        let is_awaited =
            |all: &mut Mailboxes| all.iter().any(|(sent, ended)| sent.len() <= round && !ended);
        let all = changed.wait_while(all, is_awaited).unwrap();
        let messages: Option<_> = all.iter().map(|(sent, _)| sent.get(round).cloned()).collect();
        messages.ok_or_else(|| Error::new(ErrorKind::Communication, "a rank has ended"))
    }

    fn sum(&self, values: Vec<f32>) -> Result<Vec<f32>> {
        let all = self.all_gather(values.iter().flat_map(|value| value.to_le_bytes()).collect())?;
        if all.iter().any(|bytes| bytes.len() != all[0].len()) {
            return Err(Error::new(ErrorKind::Communication, "the lengths differ"));
        }
        let term = |bytes: &Vec<u8>, at: usize| f32::from_le_bytes(bytes.as_chunks().0[at]);
        Ok((0..values.len()).map(|at| all.iter().map(|bytes| term(bytes, at)).sum()).collect())
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.shared.0.lock().unwrap()[self.rank].1 = true;
        self.shared.1.notify_all();
    }
}

/// What `program` gives on each rank.
pub(crate) fn on_ranks<T: Send>(ranks: usize, program: impl Fn(World) -> T + Sync) -> Vec<T> {
    let shared = Arc::new((Mutex::new(vec![Default::default(); ranks]), Condvar::new()));
    let (program, world) = (&program, |rank| World::new(Thread { rank, shared: shared.clone() }));
    thread::scope(|scope| {
        let threads =
            Vec::from_iter((0..ranks).map(world).map(|it| scope.spawn(move || program(it))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
