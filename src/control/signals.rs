//! What happens when the program gets each signal.

use lanedb_arch::decode::register_uses;
use lanedb_arch::register::Register;

use crate::debuggee::Frame;
use crate::signal::{Signal, SignalSet};
use crate::{Result, Session};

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

impl Session {
    /// Call this once the user has written `register`. Whoever mends an operand of a faulting
    /// instruction wants it tried again, and if it is still wrong the fault comes back.
    pub(crate) fn retry_if_mended(&mut self, frame: &Frame, register: Register) -> Result<()> {
        let held = self.debuggee.control_unseen()?.signal(frame.thread);
        // A trap or a refused system call is reported behind its instruction.
        let Some(signal) = held.filter(|it| it.is_fault()).map(|it| it.signal()).filter(|it| {
            frame.call_index == 0 && [Signal::SEGV, Signal::BUS, Signal::FPE].contains(it)
        }) else {
            return Ok(());
        };
        let instruction = self.debuggee.instruction_at(frame.process, frame.call.pc);
        let uses = instruction.iter().flat_map(register_uses).collect::<Vec<_>>();
        if uses.iter().any(|used| used.reads && used.register.overlaps(register)) {
            self.debuggee.control_unseen()?.set_signal(frame.thread, None);
            self.notify(format!("The instruction will be tried again, without the {signal}."));
        }
        Ok(())
    }
}
