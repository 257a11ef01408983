use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

use emberloom_core::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::{Callback, Control, Event};

/// Makes Ctrl-C and SIGTERM save the run after the current step, and stop it.
///
/// A second signal ends the process at once, and so does any signal after this is dropped.
#[derive(Debug)]
pub struct StopOnSignal {
    signalled: Arc<AtomicBool>,
}

/// A process's handlers cannot be taken back, so all runs share one set.
struct Handlers {
    /// While it is set, a signal has its default effect. A signal sets it.
    signalled: Arc<AtomicBool>,
    users: usize,
}

static HANDLERS: Mutex<Option<Handlers>> = Mutex::new(None);

impl StopOnSignal {
    /// Installs the signal handlers.
    pub fn install() -> Result<Self> {
        let mut handlers = HANDLERS.lock().unwrap_or_else(PoisonError::into_inner);
        let handlers = match &mut *handlers {
            Some(handlers) => handlers,
            none => none.insert(
                register().map_err(|error| Error::from(error).context("cannot handle signals"))?,
            ),
        };
        if handlers.users == 0 {
            handlers.signalled.store(false, SeqCst);
        }
        handlers.users += 1;
        Ok(Self { signalled: Arc::clone(&handlers.signalled) })
    }
}

fn register() -> io::Result<Handlers> {
    let signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&signalled))?;
        flag::register(signal, Arc::clone(&signalled))?;
    }
    Ok(Handlers { signalled, users: 0 })
}

impl Callback for StopOnSignal {
    fn on_event(&mut self, _: &Event<'_>) -> Result<Control> {
        Ok(if self.signalled.load(SeqCst) { Control::Stop } else { Control::Continue })
    }
}

impl Drop for StopOnSignal {
    fn drop(&mut self) {
        if let Some(handlers) = &mut *HANDLERS.lock().unwrap_or_else(PoisonError::into_inner) {
            handlers.users -= 1;
            handlers.signalled.fetch_or(handlers.users == 0, SeqCst);
        }
    }
}
