//! Times the kernels, in one place for all of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use burn::tensor::Device;
use emberloom_core::{Error, Result};

use crate::device::failed;

thread_local! {
    /// The timed operation that this thread is in. Through it, `graph::attach` learns whose backward
    /// pass it is given, so no kernel has to hand its name down.
    static CURRENT: RefCell<Option<TimedOperation>> = const { RefCell::new(None) };
}

/// Adds up the time of each operation of [timed](crate::kernels::Kernels::timed) kernels. Clones
/// share the sums.
///
/// It waits for the device before and after each operation, as a GPU only queues its work.
#[derive(Clone, Debug)]
pub struct KernelTimer {
    device: Device,
    lap: Arc<Mutex<Lap>>,
}

#[derive(Debug, Default)]
struct Lap {
    tallies: BTreeMap<&'static str, Tally>,
    /// A device may tell of a failure only once, and a backward pass cannot return it.
    failure: Option<Error>,
}

/// What one operation has taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// A backward pass is not a call.
    pub calls: u64,
    /// Of the calls and the backward passes.
    pub seconds: f64,
}

impl KernelTimer {
    /// A timer for the work on `device`.
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), lap: Arc::default() }
    }

    /// Waits for the device, and takes what has run since the last time, by operation.
    pub fn take(&self) -> Result<BTreeMap<&'static str, Tally>> {
        self.wait();
        let Lap { tallies, failure } = mem::take(&mut *self.lap());
        failure.map_or(Ok(tallies), Err)
    }

    /// Runs `work` as a call of the operation `name`.
    pub(crate) fn call<T>(&self, name: &'static str, work: impl FnOnce() -> T) -> T {
        self.lap().tallies.entry(name).or_default().calls += 1;
        TimedOperation { timer: self.clone(), name }.time(work)
    }

    fn wait(&self) {
        if let Err(cause) = self.device.sync() {
            self.lap().failure.get_or_insert_with(|| failed(cause));
        }
    }

    fn lap(&self) -> MutexGuard<'_, Lap> {
        self.lap.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An operation, and the timer that its time goes to.
#[derive(Clone)]
pub(crate) struct TimedOperation {
    timer: KernelTimer,
    name: &'static str,
}

impl TimedOperation {
    /// The one that this thread is in.
    pub(crate) fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Adds the time of `work` to the operation's, unless an operation around it counts that time.
    pub(crate) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        /// A panic in a kernel is caught further up, and the thread lives on.
        struct Leave;

        impl Drop for Leave {
            fn drop(&mut self) {
                CURRENT.set(None);
            }
        }

        if CURRENT.with_borrow(Option::is_some) {
            return work();
        }
        CURRENT.set(Some(self.clone()));
        let _leave = Leave;
        self.timer.wait();
        let began = Instant::now();
        let result = work();
        self.timer.wait();
        let seconds = began.elapsed().as_secs_f64();
        self.timer.lap().tallies.entry(self.name).or_default().seconds += seconds;
        result
    }
}

#[cfg(test)]
mod tests {
    use emberloom_core::unwind;

    use super::*;

    #[test]
    fn an_operation_inside_another_is_counted_but_not_timed_again() {
        let timer = KernelTimer::new(&Device::flex());
        let owner = timer.call("outer", || timer.call("inner", TimedOperation::current));
        assert_eq!(owner.unwrap().name, "outer");
        let inner = timer.take().unwrap()["inner"];
        assert_eq!((inner.calls, inner.seconds), (1, 0.0));
        assert!(timer.take().unwrap().is_empty());
    }

    #[test]
    fn a_panic_ends_the_operation() {
        let timer = KernelTimer::new(&Device::flex());
        unwind::catch(|| timer.call("broken", || -> Result<()> { panic!("on purpose") }))
            .unwrap_err();
        assert!(TimedOperation::current().is_none());
    }
}
