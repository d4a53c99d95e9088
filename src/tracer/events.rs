//! Turning what `waitpid` says into the state of threads, and into events to report.

use std::cell::RefCell;
use std::rc::Rc;

use lanedb_arch::register::General;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::{getpgid, getpgrp};

use super::space::AddressSpace;
use super::sys::{self, Motion, Status};
use super::task::{State, Stop, Task};
use super::{Tracer, attach, children, debug_registers, other_tracers};
use crate::signal::{Signal, SignalInfo};
use crate::target::{Event, Exit, Report};
use crate::{Address, ProcessId, ThreadId};

impl Tracer {
    pub(super) fn on_status(&mut self, thread: ThreadId, status: Status) {
        if self.tasks.get(thread).is_none() && status != Status::Event(libc::PTRACE_EVENT_EXEC) {
            return self.on_unclaimed(thread, status);
        }
        let untranslated =
            |space: Rc<RefCell<AddressSpace>>| space.borrow_mut().on_stop(thread, status);
        let Some(status) = self.space_of(thread).map_or(Some(status), untranslated) else { return };
        let is_float_trap = self.space_of(thread).is_some_and(|space| {
            let space = &mut space.borrow_mut();
            let is_trap = self.float_traps.disarm(thread, status, space);
            self.traps_are_stale |= !self.how.float_traps.is_empty() && !space.guards.is_current();
            is_trap
        });
        let stop = match status {
            Status::Ended(exit) => return self.on_end(thread, exit),
            Status::Event(libc::PTRACE_EVENT_EXIT) => return self.on_exit_stop(thread),
            Status::Signal(_) => Stop::Delivery,
            Status::JobStop(signal) => Stop::Job(signal),
            Status::Event(_) => Stop::InSystemCall,
            Status::Paused | Status::SystemCall => Stop::Other,
        };
        self.tasks.set_state(thread, State::Stopped(stop));
        if let (Status::JobStop(_) | Status::Paused, Some(task)) =
            (status, self.tasks.get_mut(thread))
        {
            task.is_job_stopped = status != Status::Paused;
        }
        let may_have_called =
            |task: &Task| task.motion == Motion::Continue || task.system_call().is_some();
        if self.tasks.get(thread).is_some_and(may_have_called) {
            self.space_of(thread).inspect(|space| space.borrow_mut().memory.doubt_pages());
        }
        let (queued, left_stub) = (self.pending.len(), self.leave_stub(thread, status));
        let violation = self.space_of(thread).and_then(|it| it.borrow_mut().take_violation(thread));
        // What a stub's condition reads is not the program's doing.
        if let Some(violation) = violation.filter(|_| self.pending.len() == queued) {
            self.queue(thread, Event::Overrun(violation));
        }
        let handled = match status {
            _ if left_stub != Ok(false) => left_stub.map(drop),
            Status::Signal(_) if is_float_trap => {
                self.queue(thread, Event::FloatTrap);
                Ok(())
            }
            Status::Signal(_) => self.on_signal(thread),
            Status::SystemCall => self.on_system_call(thread),
            Status::Event(libc::PTRACE_EVENT_EXEC) => self.on_exec(thread),
            Status::Event(event) => self.on_clone(thread, event),
            _ => self.on_pause(thread, status),
        };
        self.end_stall(thread);
        // If the thread has been killed, its end comes next. Any other must not be waited for.
        if handled.is_err() && (sys::general_state(thread).is_err() || attach::is_dying(thread)) {
            self.tasks.set_state(thread, State::Running);
        }
    }

    /// The trap at which a step has stalled is no new hit.
    fn end_stall(&mut self, thread: ThreadId) {
        let task = self.tasks.get_mut(thread).filter(|task| task.state() != State::Running);
        if let Some(task) = task
            && let Some(trap) = task.stalled_at.take().filter(|&trap| task.pc() == Ok(trap))
        {
            task.passed_trap = Some(trap);
            self.take_event(thread, Event::Trap(trap));
        }
    }

    pub(super) fn queue(&mut self, thread: ThreadId, event: Event) {
        if let Some(task) = self.tasks.get(thread) {
            self.pending.push_back(Report { thread, process: task.process, event });
        }
    }

    /// A new thread's first stop can come before its parent's clone event.
    fn on_unclaimed(&mut self, thread: ThreadId, status: Status) {
        // Killed before that: a thread that stayed here would keep its process from ending.
        if status == Status::Event(libc::PTRACE_EVENT_EXIT) {
            let _ = sys::restart(thread, Motion::Continue, None);
        }
        match status {
            Status::Ended(_) | Status::Event(_) => self.unclaimed.remove(&thread),
            _ => self.unclaimed.insert(thread, status),
        };
    }

    fn on_exit_stop(&mut self, thread: ThreadId) {
        self.tasks.set_state(thread, State::Exiting);
        self.pending.retain(|report| report.thread != thread || outlives_thread(report.event));
        let process = self.tasks.get(thread).and_then(|task| self.processes.get_mut(&task.process));
        if let Some(process) = process {
            process.live_threads.remove(&thread);
        }
        // It can only fail to restart by having been killed.
        let _ = sys::restart(thread, Motion::Continue, None);
    }

    fn on_end(&mut self, thread: ThreadId, exit: Exit) {
        self.waits.forget(thread);
        self.float_traps.forget(thread);
        let Some(process) = self.remove_thread(thread).map(|task| task.process) else { return };
        self.pending.retain(|report| report.thread != thread || outlives_thread(report.event));
        let Some(owner) = self.processes.get_mut(&process) else { return };
        owner.live_threads.remove(&thread);
        // The kernel reports the leader last, but one that had ended before we attached never.
        let is_last =
            owner.live_threads.is_empty() && self.tasks.get(ThreadId(process.0)).is_none();
        if thread.0 == process.0 || is_last {
            let event = Event::ProcessEnded { inferior: owner.number, exit };
            self.remove_process(process);
            self.pending.push_back(Report { thread, process, event });
        }
    }

    fn on_pause(&mut self, thread: ThreadId, status: Status) -> nix::Result<()> {
        // The pause can overtake the SIGTRAP of a trap or step that has just happened. Left in
        // the queue, that would show a wrong pc now, and kill the program after a detach.
        if (self.has_trapped || self.float_traps.is_armed(thread)) && sys::has_queued_trap(thread) {
            let motion = self.tasks.get(thread).ok_or(Errno::ESRCH)?.motion;
            let motion = if motion == Motion::Step { motion } else { Motion::Continue };
            self.tasks.set_state(thread, State::Running);
            return sys::restart(thread, motion, None);
        }
        self.hide_interruption(thread, status).map(drop)
    }

    /// Returns whether the stop is at a system call that the program has not made.
    fn hide_interruption(&mut self, thread: ThreadId, status: Status) -> nix::Result<bool> {
        let task = self.tasks.get_mut(thread).ok_or(Errno::ESRCH)?;
        let is_entry = task.state() == State::Stopped(Stop::InSystemCall);
        let seen = self.waits.on_stop(thread, status, task.is_asked_to_stop, task.registers()?);
        task.is_asked_to_stop &= is_entry || matches!(status, Status::Signal(_));
        // If lanedb were killed in the midst of the rest, the program would get a wrong count.
        if self.guardian.is_some() {
            self.waits.give_up_completing(thread);
        }
        seen.registers.map_or(Ok(()), |new| task.set_registers(&new)).map(|()| seen.is_hidden)
    }

    fn on_signal(&mut self, thread: ThreadId) -> nix::Result<()> {
        let info = sys::signal_info(thread)?;
        // It has been killed since, as by another thread's exec, and stands at its exit stop.
        if info.signal() == Signal::TRAP && info.code() >> 8 == libc::PTRACE_EVENT_EXIT {
            self.tasks.set_state(thread, State::Running);
            return Ok(());
        }
        if info.signal() == Signal::TRAP
            && let Some(event) = self.own_trap(thread, &info)?
        {
            self.queue(thread, event);
            return Ok(());
        }
        let is_quiet = self.how.quiet_signals.contains(info.signal()) && !info.is_fault();
        self.hide_interruption(thread, Status::Signal(info.signal()))?;
        let task = self.tasks.get_mut(thread).ok_or(Errno::ESRCH)?;
        let is_ours = |resent: &SignalInfo| {
            resent.signal() == info.signal()
                && info.sender() == Some(ProcessId(std::process::id() as i32))
        };
        let resent = task.resent.iter().position(is_ours).map(|at| task.resent.remove(at));
        // Ctrl-C reaches lanedb too, which stops the program by itself.
        let is_ctrl_c = info.signal() == Signal::INT
            && info.code() == SignalInfo::FROM_KERNEL
            && getpgid(Some(sys::pid(thread))) == Ok(getpgrp());
        if is_ctrl_c && !is_quiet {
            return Ok(());
        }
        if let Some(earlier) = task.signal.replace(resent.unwrap_or(info)) {
            sys::send(thread, earlier.signal())?;
            task.resent.push(earlier);
        }
        let registers = task.registers()?;
        let place = Some((registers[General::Rip], registers[General::Rsp]));
        let is_asynchronous = task.system_call().is_none();
        task.is_starved = is_quiet && is_asynchronous && task.last_signalled_at == place;
        task.last_signalled_at = place;
        let interrupts_step = task.motion == Motion::Step && !is_asynchronous;
        if resent.is_none() && !is_quiet || interrupts_step {
            self.queue(thread, Event::Signal(resent.unwrap_or(info)));
        }
        Ok(())
    }

    /// The event behind a SIGTRAP, unless the signal is the program's own.
    fn own_trap(&mut self, thread: ThreadId, info: &SignalInfo) -> nix::Result<Option<Event>> {
        let space = self.space_of(thread).ok_or(Errno::ESRCH)?;
        let task = self.tasks.get(thread).ok_or(Errno::ESRCH)?;
        if info.code() == SignalInfo::FROM_KERNEL {
            let mut registers = task.registers()?;
            let address = Address(registers[General::Rip]) - 1;
            if !space.borrow().owns_trap(address) {
                return Ok(None);
            }
            registers[General::Rip] = address.0;
            task.set_registers(&registers)?;
            return Ok(Some(Event::Trap(address)));
        }
        let stepped = task.motion == Motion::Step && info.code() > 0;
        let may_be_watch = info.code() > 0 && !task.watches.is_empty();
        let slots = if may_be_watch { debug_registers::take_fired(thread)? } else { 0 };
        if stepped && task.system_call().is_some() {
            hide_trap_flag_in_r11(task)?;
        }
        // A step into a signal handler stops with this code, and takes no signal.
        if stepped && info.code() == libc::SIGTRAP {
            self.tasks.set_state(thread, State::Stopped(Stop::Other));
        }
        Ok(match slots {
            0 => stepped.then_some(Event::Stepped),
            _ => Some(Event::Watch { slots, stepped }),
        })
    }

    fn on_system_call(&mut self, thread: ThreadId) -> nix::Result<()> {
        self.pinning.undo();
        let is_entry = self.tasks.get(thread).ok_or(Errno::ESRCH)?.enters_system_call()?;
        if is_entry {
            self.tasks.set_state(thread, State::Stopped(Stop::InSystemCall));
            self.note_wanted_child(thread);
        }
        let call = self.tasks.get(thread).and_then(|task| task.system_call());
        let was_asked = self.tasks.get(thread).is_some_and(|task| task.is_asked_to_stop);
        // This stop takes the place of the pause that has ended the call.
        let is_hidden = self.hide_interruption(thread, Status::SystemCall)?;
        if is_hidden && is_entry {
            // Nobody is to see these registers, so the thread stops once they are its own again.
            was_asked.then(|| ptrace::interrupt(sys::pid(thread))).transpose()?;
            self.tasks.set_state(thread, State::Running);
            return sys::restart(thread, Motion::ToSystemCall, None);
        }
        if let Some((number, result)) = call.filter(|_| self.how.system_calls && !is_hidden) {
            let result = (!is_entry).then_some(result);
            self.queue(thread, Event::SystemCall { number: number as u64, result });
        }
        Ok(())
    }

    /// The event is reported under the leader's id, whichever thread made the call.
    fn on_exec(&mut self, leader: ThreadId) -> nix::Result<()> {
        let id = ProcessId(leader.0);
        let caller = ThreadId(ptrace::getevent(sys::pid(leader))? as i32);
        let space = self.open_space(id, leader);
        let caller = self.remove_thread(caller);
        self.release_vfork_parent(id);
        self.remove_threads(id);
        self.pending.retain(|report| report.process != id || outlives_thread(report.event));
        let process = self.processes.get_mut(&id).ok_or(Errno::ESRCH)?;
        process.space = space;
        process.thread_count = 0;
        process.live_threads.clear();
        process.traps.clear();
        process.watches.clear();
        process.mappings.take();
        process.may_trace.take();
        process.exec_count = process.exec_count.wrapping_add(1);
        self.traps_are_stale = true;
        self.add_thread(id, leader);
        self.tasks.set_state(leader, State::Stopped(Stop::InSystemCall));
        if let (Some(task), Some(caller)) = (self.tasks.get_mut(leader), caller) {
            task.resent = caller.resent;
        }
        self.queue(leader, Event::Exec);
        Ok(())
    }

    fn on_clone(&mut self, thread: ThreadId, event: i32) -> nix::Result<()> {
        let child = ThreadId(ptrace::getevent(sys::pid(thread))? as i32);
        let parent = self.tasks.get(thread).ok_or(Errno::ESRCH)?.process;
        let space = self.space_of(thread).ok_or(Errno::ESRCH)?;
        let flags = children::clone_flags(thread, &space.borrow(), child, event);
        let has = |flag: i32| flags & flag as u64 != 0;
        // While attaching, the listing of threads may have found it first.
        if self.tasks.get(child).is_some() {
            return Ok(());
        }
        // The child stops before its first instruction, so this is a short wait.
        let first_stop = self.unclaimed.remove(&child).or_else(|| sys::first_stop(child));
        let emulated_registers = space.borrow().registers_for_child(thread);
        if has(libc::CLONE_THREAD) {
            self.add_thread(parent, child);
        } else {
            let mut space = space;
            if !has(libc::CLONE_VM) {
                let memory = children::open_forked_memory(child, space.borrow().has_had_traps());
                let copy = space.borrow().forked(ProcessId(child.0), memory);
                space = Rc::new(RefCell::new(copy));
            }
            let traps = self.processes.get(&parent).map(|p| p.traps.clone()).unwrap_or_default();
            let may_trace = self.may_trace(parent);
            let process = self.add_process(ProcessId(child.0), space);
            process.traps = traps;
            process.may_trace = may_trace.into();
            process.waiting_parent = has(libc::CLONE_VFORK).then_some(thread);
            self.traps_are_stale = true;
            self.tasks.get_mut(thread).ok_or(Errno::ESRCH)?.waits_in_vfork = has(libc::CLONE_VFORK);
            self.add_thread(ProcessId(child.0), child);
            for side in [thread, child] {
                let task = self.tasks.get_mut(side).ok_or(Errno::ESRCH)?;
                task.watched_calls = other_tracers::CALLS_AFTER_FORK;
            }
            let shares_memory = has(libc::CLONE_VM);
            self.record_fork(thread, ProcessId(child.0), !has(libc::CLONE_VFORK));
            self.queue(thread, Event::Forked { child: ProcessId(child.0), shares_memory });
        }
        self.space_of(child)
            .inspect(|it| it.borrow_mut().inherit_registers(child, emulated_registers.clone()));
        self.on_status(child, first_stop.unwrap_or(Status::Ended(Exit::Signal(Signal::KILL))));
        Ok(())
    }
}

/// `syscall` saves the return address in rcx and the flags in r11, with those of a single step.
fn hide_trap_flag_in_r11(task: &Task) -> nix::Result<()> {
    const TRAP_FLAG: u64 = 1 << 8;
    let mut registers = task.registers()?;
    if registers[General::Rcx] != registers[General::Rip] {
        return Ok(());
    }
    registers[General::R11] &= !TRAP_FLAG | registers[General::Eflags];
    task.set_registers(&registers)
}

/// A child must be announced even if the thread that made it is gone.
pub(super) fn outlives_thread(event: Event) -> bool {
    matches!(event, Event::Forked { .. })
}
