//! Running one instruction: for the user, or to get a thread past a trap.

use std::time::{Duration, Instant};

use iced_x86::{Code, Instruction, Mnemonic};
use lanedb_arch::decode::LONGEST_INSTRUCTION;
use lanedb_arch::register::General;

use super::sys::{self, Motion};
use super::task::{State, Task};
use super::{Tracer, attach, stubs};
use crate::target::{Event, Memory, ProcessMemory};
use crate::{Address, PAGE_SIZE, Result, ThreadId};

/// Only a step by the CPU lets signals and the events of other threads in.
const MOST_SHORTCUTS: u8 = 64;
/// A step that takes longer is looked into.
const LONGEST_STEP: Duration = Duration::from_millis(2);

impl Tracer {
    /// The trap that `task` stands on and has already been seen at.
    fn trap_to_pass(&self, task: &Task) -> Option<Address> {
        let trap = task.passed_trap?;
        // A fault is delivered where it happened, and a system call goes on before the trap.
        let leaves_otherwise =
            task.signal.is_some_and(|s| s.is_fault()) || task.resumes_in_kernel();
        let is_in_the_way =
            task.pc() == Ok(trap) && self.space_of(task.id)?.borrow().has_trap(trap);
        (is_in_the_way && !leaves_otherwise).then_some(trap)
    }

    /// Whether `thread` must be taken one instruction on before it can run freely.
    pub(super) fn needs_first_step(&mut self, thread: ThreadId) -> bool {
        let Some(task) = self.tasks.get(thread) else { return false };
        let (trap, is_starved) = (self.trap_to_pass(task), task.is_starved);
        let must_lift =
            trap.is_some_and(|trap| self.is_stepping(thread) || self.detour(task, trap).is_none());
        if let Some(task) = self.tasks.get_mut(thread) {
            task.passed_trap = trap;
        }
        let is_caught = |task: &Task| {
            task.registers().is_ok_and(|registers| self.float_traps.must_step(thread, &registers))
        };
        must_lift
            || is_starved
            || !self.how.float_traps.is_empty() && self.tasks.get(thread).is_some_and(is_caught)
    }

    /// Call this just before a thread that needs no first step runs freely.
    pub(super) fn take_detour(&mut self, thread: ThreadId) -> Option<()> {
        let task = self.tasks.get(thread)?;
        let detour = self.detour(task, self.trap_to_pass(task)?)?;
        let mut registers = task.registers().ok()?;
        registers[General::Rip] = detour.0;
        task.set_registers(&registers).ok()?;
        self.tasks.get_mut(thread)?.passed_trap = None;
        Some(())
    }

    /// Runs the instruction that a stopped thread stands at, with any trap on it lifted.
    pub(super) fn step(&mut self, thread: ThreadId) -> Result<()> {
        self.has_trapped = true;
        let Some(space) = self.space_of(thread) else { return Ok(()) };
        let Some(task) = self.tasks.get(thread) else { return Ok(()) };
        let (trap, pc) = (self.trap_to_pass(task), task.pc().unwrap_or_default());
        let code = ProcessMemory { target: self, process: task.process, cache: None }
            .read_up_to(pc, LONGEST_INSTRUCTION);
        let instruction = space.borrow().architecture().decode(&code, pc.0).unwrap_or_default();
        // A trap that has not been passed yet is to be hit, and data is to fault.
        let is_code =
            [pc.0, instruction.next_ip()].map(|at| Some(at / PAGE_SIZE)) == [task.stepped_page; 2];
        let is_due = task.shortcuts >= MOST_SHORTCUTS;
        let is_plain = trap.is_some() || is_code && !is_due && !space.borrow().has_trap(pc);
        if is_plain && self.step_by_shortcut(thread, &instruction) {
            return Ok(());
        }
        if let Some(trap) = trap {
            let is_guard = space.borrow().guards.sites.contains(&trap);
            if is_guard && self.pass_guard(thread).is_some() {
                self.end_step(thread);
                return Ok(());
            }
            let runs_freely = !self.is_stepping(thread)
                && !self.tasks.get(thread).is_some_and(|it| it.is_starved);
            if runs_freely && !is_guard && self.make_detour(thread, trap).is_some() {
                return Ok(());
            }
            // No other thread may slip past meanwhile.
            self.halt(None)?;
            if self.step_by_shortcut(thread, &instruction) {
                return Ok(());
            }
            space.borrow_mut().remove(trap);
        }
        let result = self.run_instruction(thread, &instruction, trap.is_some());
        if let Some(trap) = trap {
            // This fails only if the process has died.
            let _ = space.borrow_mut().insert(trap);
            if let Some(task) = self.tasks.get_mut(thread).filter(|it| it.state() == State::Running)
            {
                task.stalled_at = Some(trap);
            }
        }
        result
    }

    fn step_by_shortcut(&mut self, thread: ThreadId, instruction: &Instruction) -> bool {
        self.take_shortcut(thread, instruction).inspect(|()| self.end_step(thread)).is_some()
    }

    /// `None`, with nothing changed, if the instruction has to run in its own place.
    fn pass_guard(&mut self, thread: ThreadId) -> Option<()> {
        (!self.is_recorded(thread)).then_some(())?;
        let task = self.tasks.get_mut(thread).filter(|task| stubs::can_call(task))?;
        let process = self.processes.get(&task.process).filter(|it| it.watches.is_empty())?;
        let mut space = process.space.borrow_mut();
        task.motion = Motion::Step;
        let after = self.float_traps.pass_guard(thread, &mut space, self.how.may_add_code);
        self.traps_are_stale |= !space.guards.is_current();
        task.set_registers(&after.ok()?.ok()?).ok()
    }

    /// Call this when a thread has got past an instruction without having been set going.
    fn end_step(&mut self, thread: ThreadId) {
        let Some(task) = self.tasks.get_mut(thread) else { return };
        (task.passed_trap, task.is_starved) = (None, false);
        task.shortcuts = task.shortcuts.saturating_add(1);
        if self.is_stepping(thread) {
            self.queue(thread, Event::Stepped);
        }
    }

    fn run_instruction(
        &mut self,
        thread: ThreadId,
        instruction: &Instruction,
        trap_is_lifted: bool,
    ) -> Result<()> {
        let is_for_user = self.is_stepping(thread);
        let Some(task) = self.tasks.get_mut(thread) else { return Ok(()) };
        let State::Stopped(_) = task.state() else { return Ok(()) };
        (task.is_starved, task.shortcuts) = (false, 0);
        let passed_trap = task.passed_trap.take();
        let (pc, in_kernel) = (task.pc().unwrap_or_default(), task.resumes_in_kernel());
        // The user steps into the handler of a signal that was shown to them.
        let delivers = is_for_user
            && task
                .signal
                .is_some_and(|s| s.is_fault() || !self.how.quiet_signals.contains(s.signal()));
        let keeps_signal = task.signal.is_some() && !delivers;

        let is_call = matches!(instruction.code(), Code::Syscall | Code::Sysenter | Code::Int_imm8);
        if in_kernel || is_call {
            self.pinning.undo();
            if in_kernel || is_for_user && !trap_is_lifted && !keeps_signal {
                return self.start(thread, Motion::Step, delivers || in_kernel);
            }
            // The call may block until another thread acts, so only its entry is waited for.
            self.run_to_stop(thread, Motion::ToSystemCall, false)?;
            if let Some(task) = self.tasks.get_mut(thread).filter(|task| task.pc() == Ok(pc)) {
                task.passed_trap = passed_trap;
            }
            return Ok(());
        }
        if instruction.is_string_instruction() && trap_is_lifted && !is_for_user {
            return self.finish_string_instruction(thread, instruction);
        }
        let others_wait = trap_is_lifted || is_for_user && self.others_are_to_start(thread);
        let may_stall = others_wait && !keeps_signal && self.tasks.stopped().len() > 1;
        self.offer_pin(thread);
        let finished = self.step_to_end(thread, instruction, delivers, may_stall)?;
        let Some(task) = self.tasks.get_mut(thread) else { return Ok(()) };
        task.stepped_page = finished.then_some(pc.0 / PAGE_SIZE);
        if !finished && task.pc() == Ok(pc) {
            task.passed_trap = passed_trap;
        }
        if finished && matches!(instruction.mnemonic(), Mnemonic::Pushfq | Mnemonic::Pushf) {
            self.clear_pushed_trap_flag(thread);
        }
        if finished && !is_for_user {
            self.take_event(thread, Event::Stepped);
        }
        Ok(())
    }

    /// Returns whether the instruction ran to its end. If not, an event waits that says why, or the
    /// thread has stalled and is left running.
    fn step_to_end(
        &mut self,
        thread: ThreadId,
        instruction: &Instruction,
        mut delivers: bool,
        may_stall: bool,
    ) -> Result<bool> {
        while self.tasks.stopped().contains(&thread) {
            let with_signal = std::mem::take(&mut delivers);
            match may_stall {
                true => self.step_unless_stalled(thread, with_signal)?,
                false => self.run_to_stop(thread, Motion::Step, with_signal)?,
            }
            let has_moved =
                self.tasks.get(thread).is_none_or(|t| t.pc() != Ok(Address(instruction.ip())));
            let event =
                self.pending.iter().rfind(|report| report.thread == thread).map(|r| r.event);
            match event {
                // A gather that meets a page fault stops part of the way through.
                Some(Event::Stepped) if instruction.is_vsib() && !has_moved => {
                    self.take_event(thread, Event::Stepped);
                }
                Some(Event::Stepped) => return Ok(true),
                Some(Event::Watch { .. }) => return Ok(has_moved),
                Some(_) => break,
                None => {}
            }
        }
        Ok(false)
    }

    /// The instruction may wait for a page that one of the stopped threads is to serve, by userfaultfd
    /// or FUSE. It then runs into the trap again once they have been let go, and the page is there.
    fn step_unless_stalled(&mut self, thread: ThreadId, with_signal: bool) -> Result<()> {
        self.start(thread, Motion::Step, with_signal)?;
        let started = Instant::now();
        while self.tasks.running().contains(&thread) {
            match sys::poll(None) {
                Some((other, status)) => self.on_status(other, status),
                None if started.elapsed() < LONGEST_STEP => std::thread::yield_now(),
                None if attach::status(thread)
                    .is_some_and(|it| it.state.starts_with(['S', 'D'])) =>
                {
                    break;
                }
                None => std::thread::sleep(LONGEST_STEP),
            }
        }
        Ok(())
    }

    /// `rep` would take a step for each byte, so it runs to a trap behind it.
    fn finish_string_instruction(
        &mut self,
        thread: ThreadId,
        instruction: &Instruction,
    ) -> Result<()> {
        let Some(space) = self.space_of(thread) else { return Ok(()) };
        let next = Address(instruction.next_ip());
        let had_trap = space.borrow().has_trap(next);
        space.borrow_mut().insert(next)?;
        let result = self.run_to_stop(thread, Motion::Continue, false);
        if !had_trap {
            space.borrow_mut().remove(next);
        }
        self.take_event(thread, Event::Trap(next));
        if let Some(task) = self.tasks.get_mut(thread) {
            task.passed_trap = task.pc().ok().filter(|pc| pc.0 == instruction.ip());
        }
        result
    }

    /// The thread must stop before any system call is made, since its signal mask may be changed.
    fn run_to_stop(&mut self, thread: ThreadId, motion: Motion, with_signal: bool) -> Result<()> {
        // With one signal kept back, others wait in the kernel, so the thread is sure to get on.
        let keeps_signal =
            !with_signal && self.tasks.get(thread).is_some_and(|task| task.signal.is_some());
        let own_mask = keeps_signal.then(|| sys::blocked_signals(thread).ok()).flatten();
        if let Some(own) = own_mask {
            let _ = sys::set_blocked_signals(thread, own.with_all_but_faults());
        }
        let mut result = self.start(thread, motion, with_signal);
        while result.is_ok() && self.tasks.running().contains(&thread) {
            result = self.wait(false);
        }
        if let Some(own) = own_mask {
            let _ = sys::set_blocked_signals(thread, own);
        }
        result
    }

    pub(super) fn take_event(&mut self, thread: ThreadId, event: Event) {
        self.pending.retain(|report| report.thread != thread || report.event != event);
    }

    /// A later `popf` of flags that were pushed during a step would trap the program.
    fn clear_pushed_trap_flag(&mut self, thread: ThreadId) {
        let registers = self.tasks.get(thread).and_then(|task| task.registers().ok());
        let (Some(registers), Some(space)) = (registers, self.space_of(thread)) else { return };
        let second_byte = (registers[General::Eflags] >> 8) as u8 & !1;
        let _ = space.borrow_mut().write(Address(registers[General::Rsp]) + 1, &[second_byte]);
    }
}
