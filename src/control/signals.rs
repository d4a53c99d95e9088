//! What happens when the program gets each signal.

use crate::signal::{Signal, SignalSet};

/// The three choices of gdb's `handle`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handling {
    pub stop: bool,
    pub print: bool,
    pub pass: bool,
}

const QUIET: Handling = Handling { stop: false, print: false, pass: true };

pub struct SignalPolicy([Handling; 64]);

impl Default for SignalPolicy {
    /// gdb's defaults. 32 and 33 are the C library's own, for cancellation and setuid.
    fn default() -> Self {
        use libc::*;
        Self(std::array::from_fn(|index| match index as i32 + 1 {
            SIGALRM | SIGURG | SIGCHLD | SIGWINCH | SIGIO | SIGVTALRM | SIGPROF | 32 | 33 => QUIET,
            SIGINT | SIGTRAP => Handling { stop: true, print: true, pass: false },
            _ => Handling { stop: true, print: true, pass: true },
        }))
    }
}

impl SignalPolicy {
    pub fn get(&self, signal: Signal) -> Handling {
        self.0[signal.0 as usize - 1]
    }

    pub fn get_mut(&mut self, signal: Signal) -> &mut Handling {
        &mut self.0[signal.0 as usize - 1]
    }

    /// The signals that need not be reported at all.
    pub fn quiet(&self) -> SignalSet {
        Signal::all().filter(|&signal| self.get(signal) == QUIET).collect()
    }
}
