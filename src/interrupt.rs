//! Ctrl-C: asking the engine, from another thread, to give up what it is doing.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Once, PoisonError};
use std::time::Duration;

use nix::sys::pthread::{Pthread, pthread_kill, pthread_self};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use crate::{Error, Result};

/// Breaks the engine out of a system call. By default it is ignored, so a stray one does no harm.
const WAKE: Signal = Signal::SIGURG;

/// A request to stop, shared between the engine and the interface.
#[derive(Clone, Default)]
pub struct Interrupter(Arc<Shared>);

#[derive(Default)]
struct Shared {
    requested: AtomicBool,
    /// Set once lanedb is to exit: from then on nothing may start to wait.
    closing: AtomicBool,
    sleeper: Mutex<Option<Pthread>>,
}

impl Interrupter {
    /// Makes the engine stop the program, or give up slow work.
    pub fn interrupt(&self) {
        self.0.requested.store(true, SeqCst);
        // The signal may land just before the engine goes to sleep, so it is repeated.
        while self.is_requested() && self.wake_sleeper() {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Interrupts now and ever after.
    pub fn close(&self) {
        self.0.closing.store(true, SeqCst);
        self.interrupt();
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.0.closing.load(SeqCst)
    }

    /// Forgets a request that came when there was nothing to interrupt.
    pub fn reset(&self) {
        self.0.requested.store(false, SeqCst);
    }

    /// Fails if an interrupt was asked for, and takes the request.
    pub fn check(&self) -> Result<()> {
        if !self.is_requested() {
            return Ok(());
        }
        self.reset();
        Err(Error::Interrupted)
    }

    /// Runs a system call that an interrupt may end with `EINTR`.
    pub(crate) fn sleep_in<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        install_wake_handler();
        self.set_sleeper(Some(pthread_self()));
        let result = self.check().map(|()| call());
        self.set_sleeper(None);
        result
    }

    fn is_requested(&self) -> bool {
        self.0.requested.load(SeqCst) || self.is_closing()
    }

    fn set_sleeper(&self, thread: Option<Pthread>) {
        *self.0.sleeper.lock().unwrap_or_else(PoisonError::into_inner) = thread;
    }

    fn wake_sleeper(&self) -> bool {
        let sleeper = self.0.sleeper.lock().unwrap_or_else(PoisonError::into_inner);
        sleeper.is_some_and(|thread| pthread_kill(thread, WAKE).is_ok())
    }
}

fn install_wake_handler() {
    static INSTALL: Once = Once::new();
    extern "C" fn do_nothing(_: i32) {}
    INSTALL.call_once(|| {
        let without_restart = SaFlags::empty();
        let action =
            SigAction::new(SigHandler::Handler(do_nothing), without_restart, SigSet::empty());
        // SAFETY: the handler does nothing.
        unsafe { sigaction(WAKE, &action) }.expect("SIGURG can be caught");
    });
}
