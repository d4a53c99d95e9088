//! Making floating-point exceptions trap, unknown to the program.
//!
//! A thread is armed only while it runs its own code: at every stop, and so at every system call
//! and signal, it gets its own MXCSR and signal mask back. New threads, children and signal frames
//! thus never inherit anything of lanedb's.

use std::rc::Rc;

use lanedb_arch::float::Exceptions;
use lanedb_arch::register::General;
use lanedb_arch::state::GeneralState;
use nix::sys::ptrace;
use rustc_hash::FxHashMap;

use super::guardian::{Entry, Guardian, Repair};
use super::sys::{self, Status};
use super::{attach, signal_action};
use crate::signal::{Signal, SignalSet};
use crate::{ProcessId, ThreadId};

/// In an fxsave area, as 32-bit words.
const X87_CONTROL: usize = 0;
const MXCSR: usize = 6;
/// FPE_INTDIV and FPE_INTOVF.
const INTEGER_FAULTS: [i32; 2] = [1, 2];

/// What has been changed in a thread.
#[derive(Clone, Copy)]
pub struct Loan {
    pub unmasked: Exceptions,
    /// The kernel would forget the program's handler if SIGFPE were blocked at a trap.
    pub unblocked: bool,
}

impl Loan {
    /// These calls fail only for a thread that has been killed.
    pub fn give_back(self, thread: ThreadId) {
        if let Ok(mut area) = sys::legacy_area(thread) {
            // feenableexcept unmasks in the x87 too, and then the program wants the trap itself.
            area[MXCSR] |= (self.unmasked.0 & area[X87_CONTROL]) << Exceptions::MASK_SHIFT;
            let _ = sys::set_legacy_area(thread, area);
        }
        if let Some(blocked) = self.unblocked.then(|| sys::blocked_signals(thread).ok()).flatten() {
            let _ = sys::set_blocked_signals(thread, SignalSet(blocked.0 | only_sigfpe().0));
        }
    }
}

fn only_sigfpe() -> SignalSet {
    SignalSet::from_iter([Signal::FPE])
}

#[derive(Default)]
struct ThreadState {
    loan: Option<(Loan, Option<Entry>)>,
    /// The instruction that has trapped, and must now run as the program would run it.
    trapped_at: Option<u64>,
    /// While it takes that step: the instruction, and the program's own signal mask.
    step: Option<(u64, SignalSet)>,
    ignores_signal: bool,
}

impl ThreadState {
    fn is_armed(&self) -> bool {
        self.loan.is_some() || self.step.is_some()
    }
}

/// The threads in which exceptions are caught.
#[derive(Default)]
pub struct FloatTraps {
    threads: FxHashMap<ThreadId, ThreadState>,
    guardian: Option<Rc<Guardian>>,
}

fn ignores_signal(thread: ThreadId) -> bool {
    attach::status(thread).is_some_and(|status| SignalSet(status.sigign).contains(Signal::FPE))
}

/// Prepares a single step, and returns the mask before. No signal may come first, and the kernel
/// would forget the program's handler if SIGTRAP were blocked at the end.
fn hold_signals(thread: ThreadId) -> Option<SignalSet> {
    let own = sys::blocked_signals(thread).ok()?;
    let trap = SignalSet::from_iter([Signal::TRAP]);
    sys::set_blocked_signals(thread, SignalSet(own.with_all_but_faults().0 & !trap.0)).ok()?;
    Some(own)
}

impl FloatTraps {
    pub fn new(guardian: Option<Rc<Guardian>>) -> Self {
        Self { guardian, ..Self::default() }
    }

    /// Whether the thread stands at an instruction that it must get past with a single step.
    pub fn must_step(&self, thread: ThreadId, registers: &GeneralState) -> bool {
        self.threads
            .get(&thread)
            .is_some_and(|state| state.trapped_at == Some(registers[General::Rip]))
    }

    /// Call this just before a thread that is not in a system call is set going.
    pub fn arm(
        &mut self,
        thread: ThreadId,
        wanted: Exceptions,
        registers: &GeneralState,
        has_signal: bool,
    ) {
        // This stops it again once the kernel has built the handler's frame, or dropped the signal.
        if has_signal {
            let _ = ptrace::interrupt(sys::pid(thread));
            return;
        }
        if let Some(state) = self.threads.get_mut(&thread)
            && let Some(pc) = state.trapped_at.take().filter(|&pc| pc == registers[General::Rip])
        {
            state.step = hold_signals(thread).map(|own_mask| (pc, own_mask));
            return;
        }
        // Its signal mask may be the temporary one of ppoll or sigsuspend, and it will stop again.
        if registers.was_interrupted() {
            return;
        }
        let Ok((mut area, blocked)) =
            sys::legacy_area(thread).and_then(|area| Ok((area, sys::blocked_signals(thread)?)))
        else {
            return;
        };
        let loan = Loan {
            unmasked: wanted & Exceptions(area[MXCSR] >> Exceptions::MASK_SHIFT),
            unblocked: blocked.contains(Signal::FPE),
        };
        let entry = self
            .guardian
            .as_ref()
            .and_then(|guardian| guardian.note(ProcessId(thread.0), Repair::FloatTraps(loan)));
        let new_state =
            || ThreadState { ignores_signal: ignores_signal(thread), ..ThreadState::default() };
        self.threads.entry(thread).or_insert_with(new_state).loan = Some((loan, entry));
        area[MXCSR] &= !(loan.unmasked.0 << Exceptions::MASK_SHIFT);
        let _ = sys::set_legacy_area(thread, area);
        if loan.unblocked {
            let _ = sys::set_blocked_signals(thread, SignalSet(blocked.0 & !only_sigfpe().0));
        }
    }

    /// Call this first at every change of a thread. Returns whether the stop is a trap that would
    /// not have come without lanedb.
    pub fn disarm(&mut self, thread: ThreadId, status: Status) -> bool {
        if self.threads.is_empty() {
            return false;
        }
        if matches!(status, Status::Ended(_) | Status::Event(libc::PTRACE_EVENT_EXEC)) {
            self.threads.remove(&thread);
            return false;
        }
        let Ok(registers) = sys::general_state(thread) else { return false };
        if status == Status::SystemCall
            && [registers[General::OrigRax], registers[General::Rdi] as u32 as u64]
                == [libc::SYS_rt_sigaction as u64, libc::SIGFPE as u64]
        {
            self.threads
                .iter_mut()
                .for_each(|(&id, state)| state.ignores_signal = ignores_signal(id));
        }
        let Some(state) = self.threads.get_mut(&thread) else { return false };
        // A pause can overtake a trap that has just happened. The thread is sent on to collect it.
        if status == Status::Paused && state.is_armed() && sys::has_queued_trap(thread) {
            return false;
        }
        if let Some((pc, own_mask)) = state.step.take() {
            let _ = sys::set_blocked_signals(thread, own_mask);
            let is_still_due =
                pc == registers[General::Rip] && status != Status::Signal(Signal::FPE);
            state.trapped_at = is_still_due.then_some(pc);
        }
        let Some((loan, _entry)) = state.loan.take() else { return false };
        loan.give_back(thread);
        // If the program has asked for this trap too, the single step raises it again.
        let is_trap = status == Status::Signal(Signal::FPE)
            && !loan.unmasked.is_empty()
            && sys::signal_info(thread)
                .is_ok_and(|info| info.is_fault() && !INTEGER_FAULTS.contains(&info.code()));
        if is_trap {
            state.trapped_at = Some(registers[General::Rip]);
            if state.ignores_signal {
                signal_action::ignore_again(thread, Signal::FPE);
            }
        }
        is_trap
    }

    /// Says that a thread which may have trapped at `from` now stands at the same instruction at `to`.
    pub fn move_trap(&mut self, thread: ThreadId, from: u64, to: u64) {
        if let Some(state) = self.threads.get_mut(&thread).filter(|it| it.trapped_at == Some(from))
        {
            state.trapped_at = Some(to);
        }
    }

    /// Whether the thread is on its way past an instruction that has been caught.
    pub fn is_stepping(&self, thread: ThreadId) -> bool {
        self.threads.get(&thread).is_some_and(|state| state.step.is_some())
    }

    pub fn is_armed(&self, thread: ThreadId) -> bool {
        self.threads.get(&thread).is_some_and(ThreadState::is_armed)
    }

    /// The threads that may be running with exceptions unmasked.
    pub fn armed(&self) -> Vec<ThreadId> {
        self.threads.keys().copied().filter(|&thread| self.is_armed(thread)).collect()
    }
}
