//! Making floating-point exceptions trap, unknown to the program.
//!
//! A thread is armed only while it runs its own code: at every stop, and so at every system call
//! and signal, it gets its own MXCSR and signal mask back. New threads, children and signal frames
//! thus never inherit anything of lanedb's. Guards keep it from the thread's own instructions.

mod guards;
mod scan;

use std::rc::Rc;

pub use guards::Guards;
use lanedb_arch::float::Exceptions;
use lanedb_arch::register::General;
use lanedb_arch::state::GeneralState;
use nix::sys::ptrace;
use rustc_hash::FxHashMap;

use super::guardian::{Entry, Guardian, Repair};
use super::space::AddressSpace;
use super::sys::{self, Status};
use super::{attach, signal_action};
use crate::signal::{Signal, SignalSet};
use crate::{ProcessId, ThreadId};

/// The signals with which traps come. The kernel forgets the program's action for one that is
/// blocked or ignored then.
const TRAP_SIGNALS: [Signal; 2] = [Signal::FPE, Signal::TRAP];
/// In an fxsave area, as 32-bit words.
const MXCSR: usize = 6;
/// FPE_INTDIV and FPE_INTOVF.
const INTEGER_FAULTS: [i32; 2] = [1, 2];

/// What lanedb has changed in a thread, so that it traps.
#[derive(Clone, Copy)]
pub struct TrapSettings {
    pub unmasked: Exceptions,
    pub unblocked: SignalSet,
}

impl TrapSettings {
    /// These calls fail only for a thread that has been killed.
    pub fn undo(self, thread: ThreadId) {
        change_mxcsr(thread, |mxcsr| mxcsr | self.unmasked.0 << Exceptions::MASK_SHIFT);
        if self.unblocked.0 != 0
            && let Ok(blocked) = sys::blocked_signals(thread)
        {
            let _ = sys::set_blocked_signals(thread, SignalSet(blocked.0 | self.unblocked.0));
        }
    }
}

fn change_mxcsr(thread: ThreadId, change: impl FnOnce(u32) -> u32) {
    if let Ok(mut area) = sys::legacy_area(thread) {
        area[MXCSR] = change(area[MXCSR]);
        let _ = sys::set_legacy_area(thread, area);
    }
}

#[derive(Default)]
struct ThreadState {
    settings: Option<(TrapSettings, Option<Entry>)>,
    /// The instruction that has trapped, and must now run as the program would run it.
    trapped_at: Option<u64>,
    /// While it takes that step: the instruction, and the program's own signal mask.
    step: Option<(u64, SignalSet)>,
    /// The flags that a trap may set although the instruction would not: when it is unmasked,
    /// underflow is raised for an exact result too, and the user may mend an invalid operand. Only
    /// with one exception unmasked is it sure which flag the trap has set.
    false_flags: Exceptions,
    ignored: SignalSet,
    /// Whether a SIGTRAP may have reset the action of that signal.
    has_had_sigtrap: bool,
    /// Signals that the program blocks and that are pending, and so must stay blocked.
    pending: SignalSet,
}

impl ThreadState {
    fn is_armed(&self) -> bool {
        self.settings.is_some() || self.step.is_some()
    }
}

/// The threads in which exceptions are caught.
#[derive(Default)]
pub struct FloatTraps {
    threads: FxHashMap<ThreadId, ThreadState>,
    scans: guards::Scans,
    guardian: Option<Rc<Guardian>>,
}

fn ignored_signals(thread: ThreadId) -> SignalSet {
    SignalSet(attach::status(thread).map_or(0, |status| status.sigign))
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
        space: &mut AddressSpace,
    ) {
        // This stops it again once the kernel has built the handler's frame, or dropped the signal.
        if has_signal {
            let _ = ptrace::interrupt(sys::pid(thread));
            return;
        }
        let new_state = || ThreadState { ignored: ignored_signals(thread), ..Default::default() };
        let state = self.threads.entry(thread).or_insert_with(new_state);
        if let Some(pc) = state.trapped_at.take().filter(|&pc| pc == registers[General::Rip]) {
            if !state.false_flags.is_empty() {
                change_mxcsr(thread, |mxcsr| mxcsr & !state.false_flags.0);
            }
            state.step = hold_signals(thread).map(|own_mask| (pc, own_mask));
            return;
        }
        // Its signal mask may be the temporary one of ppoll or sigsuspend, and it will stop again.
        if registers.was_interrupted() {
            return;
        }
        if std::mem::take(&mut state.has_had_sigtrap) && state.ignored.contains(Signal::TRAP) {
            signal_action::ignore_again(thread, Signal::TRAP);
        }
        let Ok((mut area, blocked)) =
            sys::legacy_area(thread).and_then(|area| Ok((area, sys::blocked_signals(thread)?)))
        else {
            return;
        };
        // A trap would merge with the signal that is pending, and the kernel would kill the program.
        let wanted = if state.pending.0 == 0 { wanted } else { Exceptions::NONE };
        let settings = TrapSettings {
            unmasked: wanted & Exceptions(area[MXCSR] >> Exceptions::MASK_SHIFT),
            unblocked: SignalSet(
                blocked.0 & SignalSet::from_iter(TRAP_SIGNALS).0 & !state.pending.0,
            ),
        };
        guards::expect_unmasked(space, settings.unmasked);
        let entry = self
            .guardian
            .as_ref()
            .and_then(|guardian| guardian.note(ProcessId(thread.0), Repair::FloatTraps(settings)));
        state.settings = Some((settings, entry));
        let doubtful = if settings.unmasked == Exceptions::INVALID {
            settings.unmasked
        } else {
            Exceptions::UNDERFLOW
        };
        state.false_flags = settings.unmasked & doubtful & Exceptions(!area[MXCSR]);
        area[MXCSR] &= !(settings.unmasked.0 << Exceptions::MASK_SHIFT);
        let _ = sys::set_legacy_area(thread, area);
        if settings.unblocked.0 != 0 {
            let _ = sys::set_blocked_signals(thread, SignalSet(blocked.0 & !settings.unblocked.0));
        }
    }

    /// Call this when a thread has ended, is let go, or runs another program.
    pub fn forget(&mut self, thread: ThreadId) {
        self.threads.remove(&thread);
    }

    /// Call this first at every stop of a thread. Returns whether the stop is a trap that would
    /// not have come without lanedb.
    pub fn disarm(&mut self, thread: ThreadId, status: Status, space: &mut AddressSpace) -> bool {
        if matches!(status, Status::Ended(_) | Status::Event(libc::PTRACE_EVENT_EXEC)) {
            self.forget(thread);
        }
        if self.threads.is_empty() {
            return false;
        }
        let Ok(registers) = sys::general_state(thread) else { return false };
        if status == Status::SystemCall {
            space.guards.note_system_call(&registers);
            self.note_system_call(thread, &registers);
        }
        let Some(state) = self.threads.get_mut(&thread) else { return false };
        state.has_had_sigtrap |= status == Status::Signal(Signal::TRAP);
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
        let Some((settings, _entry)) = state.settings.take() else { return false };
        settings.undo(thread);
        let Status::Signal(signal) = status else { return false };
        let Ok(info) = sys::signal_info(thread) else { return false };
        if !info.is_fault() && settings.unblocked.contains(signal) {
            state.pending.0 |= SignalSet::from_iter([signal]).0;
        }
        // If the program has asked for this trap too, the single step raises it again.
        let is_trap = signal == Signal::FPE
            && !settings.unmasked.is_empty()
            && info.is_fault()
            && !INTEGER_FAULTS.contains(&info.code());
        if is_trap {
            state.trapped_at = Some(registers[General::Rip]);
            if state.ignored.contains(Signal::FPE) {
                signal_action::ignore_again(thread, Signal::FPE);
            }
        }
        is_trap
    }

    fn note_system_call(&mut self, thread: ThreadId, registers: &GeneralState) {
        if registers[General::OrigRax] == libc::SYS_rt_sigaction as u64
            && TRAP_SIGNALS.contains(&Signal(registers[General::Rdi] as i32))
        {
            self.threads.iter_mut().for_each(|(&id, state)| state.ignored = ignored_signals(id));
        }
        if let Some(state) = self.threads.get_mut(&thread) {
            state.pending = SignalSet::default();
        }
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
}
