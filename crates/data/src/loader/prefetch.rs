//! Maps an iterator on worker threads, in order and a bounded distance ahead.

use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

pub(super) struct Prefetch<T> {
    /// One receiver for each job, in the jobs' order. `None` only while dropping.
    results: Option<Receiver<Receiver<T>>>,
    workers: Vec<JoinHandle<()>>,
}

impl<T: Send + 'static> Prefetch<T> {
    /// At most `ahead` jobs are started beyond those whose results were asked for.
    pub(super) fn spawn<Job>(
        jobs: impl Iterator<Item = Job> + Send + 'static,
        work: impl Fn(Job) -> T + Send + Sync + 'static,
        workers: usize,
        ahead: usize,
    ) -> io::Result<Self> {
        let (queue, results) = sync_channel(ahead);
        let mut prefetch = Self { results: Some(results), workers: Vec::new() };
        let shared = Arc::new((Mutex::new((jobs.fuse(), queue)), work));
        for number in 0..workers {
            let shared = Arc::clone(&shared);
            let run = move || {
                while let Some((job, result)) = claim(&shared.0) {
                    // Nobody listens once the consumer is gone, and the next claim then fails.
                    let _ = result.send(shared.1(job));
                }
            };
            prefetch
                .workers
                .push(thread::Builder::new().name(format!("loader-{number}")).spawn(run)?);
        }
        Ok(prefetch)
    }
}

/// Takes the next job and its place in the queue under one lock, which is what fixes the order.
fn claim<I: Iterator, T>(
    source: &Mutex<(I, SyncSender<Receiver<T>>)>,
) -> Option<(I::Item, SyncSender<T>)> {
    let (jobs, queue) = &mut *source.lock().ok()?;
    let job = jobs.next()?;
    let (sender, receiver) = sync_channel(1);
    queue.send(receiver).ok()?;
    Some((job, sender))
}

impl<T> Iterator for Prefetch<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let result = self.results.as_ref()?.recv().ok()?;
        Some(result.recv().expect("a job reports its panic as its result"))
    }
}

impl<T> Drop for Prefetch<T> {
    fn drop(&mut self) {
        self.results = None;
        for worker in self.workers.drain(..) {
            let _ = worker.join();
        }
    }
}
