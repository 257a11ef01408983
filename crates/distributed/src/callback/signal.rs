use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{io, thread};

use emberloom_core::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::{Callback, Control, Event};

/// Programs such as `timeout` signal a process and then its group, which must count as one signal.
const GRACE: Duration = Duration::from_millis(500);

/// Makes Ctrl-C and SIGTERM save the run after the current step, and stop it.
///
/// Another signal a second or more later ends the process at once, and so does any signal after
/// this is dropped.
#[derive(Debug)]
pub struct StopOnSignal {
    flags: Flags,
    /// Dropping it ends the thread that waits out the grace.
    _watcher: Sender<()>,
}

#[derive(Clone, Debug, Default)]
struct Flags {
    signalled: Arc<AtomicBool>,
    /// While it is set, a signal has its default effect.
    fatal: Arc<AtomicBool>,
}

/// A process's handlers cannot be taken back, so all runs share one set, and count its users.
static HANDLERS: Mutex<Option<(Flags, usize)>> = Mutex::new(None);

impl StopOnSignal {
    /// Installs the signal handlers.
    pub fn install() -> Result<Self> {
        Self::try_install().map_err(|error| Error::from(error).context("cannot handle signals"))
    }

    fn try_install() -> io::Result<Self> {
        let mut handlers = HANDLERS.lock().unwrap_or_else(PoisonError::into_inner);
        let (flags, users) = match &mut *handlers {
            Some(handlers) => handlers,
            none => none.insert((Flags::register()?, 0)),
        };
        if *users == 0 {
            flags.signalled.store(false, SeqCst);
            flags.fatal.store(false, SeqCst);
        }
        let watcher = flags.clone().watch()?;
        *users += 1;
        Ok(Self { flags: flags.clone(), _watcher: watcher })
    }
}

impl Flags {
    fn register() -> io::Result<Self> {
        let flags = Self::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&flags.fatal))?;
            flag::register(signal, Arc::clone(&flags.signalled))?;
        }
        Ok(flags)
    }

    /// A step may take minutes, so the learner's thread cannot be the one to make signals fatal.
    fn watch(self) -> io::Result<Sender<()>> {
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().name("signals".into()).spawn(move || {
            let mut was_signalled = false;
            while receiver.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout) {
                self.fatal.fetch_or(was_signalled, SeqCst);
                was_signalled = self.signalled.load(SeqCst);
            }
        })?;
        Ok(sender)
    }
}

impl Callback for StopOnSignal {
    fn on_event(&mut self, _: &Event<'_>) -> Result<Control> {
        Ok(if self.flags.signalled.load(SeqCst) { Control::Stop } else { Control::Continue })
    }
}

impl Drop for StopOnSignal {
    fn drop(&mut self) {
        if let Some((flags, users)) = &mut *HANDLERS.lock().unwrap_or_else(PoisonError::into_inner)
        {
            *users -= 1;
            flags.fatal.fetch_or(*users == 0, SeqCst);
        }
    }
}
