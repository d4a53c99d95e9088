//! Taking a thread that has stopped out of the cache.
//!
//! Any ptrace stop uses up a request to pause. So a stop that is only the translator's business is
//! passed on as a pause, and one is kept back only if another is sure to follow.

use std::mem::offset_of;

use lanedb_arch::decode::{LONGEST_INSTRUCTION, decode};
use lanedb_arch::register::General;
use lanedb_arch::state::GeneralState;
use lanedb_arch::translate::layout::{self, Context, Frame, RUNTIME, Request, entry};
use lanedb_arch::translate::{Hook, Mark, Role, State};
use nix::errno::Errno;
use nix::sys::ptrace;

use super::enter::Purpose;
use super::writes::Access;
use super::{Postponed, Thread, Translation, Way};
use crate::signal::{Signal, SignalInfo, SignalSet};
use crate::tracer::debug_registers;
use crate::tracer::space::{AddressSpace, INT3};
use crate::tracer::sys::{self, Motion, Status};
use crate::{Address, ThreadId};

impl AddressSpace {
    /// Call this first at every stop. Returns the stop as a native run would have had it, or `None` if
    /// the thread has been sent on and will stop again.
    pub fn on_stop(&mut self, id: ThreadId, status: Status) -> Option<Status> {
        let Some((translation, access)) = self.translated(Some(id)) else { return Some(status) };
        match status {
            // The caller has a new address space by now.
            Status::Ended(_) | Status::Event(libc::PTRACE_EVENT_EXEC) => return Some(status),
            Status::Event(libc::PTRACE_EVENT_EXIT) => translation.count_repeats(access),
            _ => {}
        }
        let mut thread = translation.threads.remove(&id).unwrap_or_default();
        // SIGCONT makes a traced thread pause. It cancels a signal to stop, but the kernel cannot do that
        // for one that is kept here.
        if let Some(postponed) = thread.postponed.as_mut().filter(|_| status == Status::Paused) {
            let stops = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
            postponed.signal.take_if(|info| stops.contains(&info.signal().0));
        }
        let stop = sys::general_state(id).and_then(|registers| {
            let signal =
                matches!(status, Status::Signal(_)).then(|| sys::signal_info(id)).transpose()?;
            Stopped {
                translation,
                access,
                id,
                thread: &mut thread,
                status,
                signal,
                registers,
                mark: Mark::default(),
                entry: 0,
            }
            .sort_out()
        });
        translation.threads.insert(id, thread);
        // This fails only for a thread that has been killed, and whose end is reported next.
        stop.unwrap_or(Some(status).filter(|it| matches!(it, Status::Event(_))))
    }
}

struct Stopped<'a> {
    translation: &'a mut Translation,
    access: Access<'a>,
    id: ThreadId,
    thread: &'a mut Thread,
    status: Status,
    signal: Option<SignalInfo>,
    registers: GeneralState,
    /// The one that the registers have been recovered by, and the entry of its unit.
    mark: Mark,
    entry: u64,
}

/// What the tracer is to hear of a thread that has left the cache.
enum Outcome {
    /// The stop as it has come.
    Same,
    Pause,
    Stepped,
}

impl Stopped<'_> {
    fn sort_out(mut self) -> nix::Result<Option<Status>> {
        self.thread.is_in_system_call = match self.status {
            Status::SystemCall => sys::is_entry(&self.registers, self.thread.is_in_system_call),
            status => matches!(status, Status::Event(_)),
        };
        // A pause can overtake a trap or a fault, which must find the thread where it is.
        if matches!(self.status, Status::Paused | Status::JobStop(_))
            && (self.thread.is_in_cache || self.thread.step.is_some())
            && sys::has_queued_trap(self.id)
        {
            return sys::restart(self.id, Motion::Continue, None).map(|()| None);
        }
        let (Some(own), true) = (self.thread.context, self.thread.is_in_cache) else {
            return Ok(Some(self.in_own_code()));
        };
        let rip = self.registers[General::Rip];
        let saved = self.access.read_value::<[u64; SAVED_WORDS]>(own - size_of::<Frame>() as u64);
        let saved = saved.ok_or(Errno::ESRCH)?;
        let (frame, context) = bytemuck::bytes_of(&saved).split_at(size_of::<Frame>());
        let (frame, context): (Frame, Context) =
            (bytemuck::pod_read_unaligned(frame), bytemuck::pod_read_unaligned(context));
        let fault = self.signal.filter(|it| it.is_fault() && it.signal() != Signal::TRAP);
        let has_stopped_itself = match self.status {
            Status::Signal(Signal(libc::SIGSTOP)) => {
                rip == RUNTIME + entry::STOPPED
                    && self.signal.is_some_and(|it| it.code() == libc::SI_TKILL)
            }
            Status::Signal(Signal::TRAP) => rip == RUNTIME + entry::TRAPPED,
            _ => false,
        };
        let outcome = if has_stopped_itself {
            frame.recover(&context, &mut self.registers);
            self.on_request(&context)?
        } else if rip == RUNTIME + entry::RETURN {
            self.registers[General::Rip] = context.link;
            self.on_interruption(&context)?
        } else if !(RUNTIME..layout::RECENT_LANDINGS).contains(&rip) {
            self.on_interruption(&context)?
        } else if fault.is_some() {
            frame.recover(&context, &mut self.registers);
            self.on_runtime_fault(&context).map(Some)?
        } else if self.status == Status::Event(libc::PTRACE_EVENT_EXIT) {
            self.thread.is_in_cache = false;
            return Ok(Some(self.status));
        } else {
            if !self.keeps_watch_of_emulated_access(&context)? {
                let exit = own + offset_of!(Context, exit) as u64;
                self.access.write_word(exit, RUNTIME + entry::FINISH);
            }
            None
        };
        match outcome {
            Some(outcome) => self.leave(outcome, &context),
            None => self.postpone(),
        }
    }

    fn in_own_code(&mut self) -> Status {
        self.translation.adapt_frame(self.id, self.thread, &mut self.registers, self.access);
        let has_called = self.registers.system_call_result().is_some();
        if has_called && !self.thread.is_in_system_call {
            self.translation.after_system_call(&self.registers, self.access);
        }
        // A step over a system call ends with the second code.
        let ends_step = |info: SignalInfo| {
            info.signal() == Signal::TRAP
                && (info.code() == libc::TRAP_TRACE
                    || info.code() == libc::TRAP_BRKPT && has_called)
        };
        match self.thread.step.take() {
            Some(step) if !step.is_asked_for && self.signal.is_some_and(ends_step) => {
                Status::Paused
            }
            _ => self.status,
        }
    }

    /// Lets the thread run on to a stop that is near, with no other signal before it.
    fn postpone(self) -> nix::Result<Option<Status>> {
        let postponed = match &mut self.thread.postponed {
            Some(postponed) => postponed,
            none => {
                let own_mask = sys::blocked_signals(self.id)?;
                sys::set_blocked_signals(self.id, SignalSet::default().with_all_but_faults())?;
                none.insert(Postponed {
                    own_mask,
                    signal: None,
                    is_job_stop: false,
                    is_stepped: false,
                })
            }
        };
        postponed.is_job_stop |= matches!(self.status, Status::JobStop(_));
        // The kernel queues a blocked signal again, but behind the others, so the first is kept here.
        let mut passed_on = self.signal;
        if postponed.signal.is_none()
            && (self.thread.step.is_none() || passed_on.is_some_and(is_watch))
        {
            postponed.signal = passed_on.take();
        }
        let passed_on = passed_on.filter(|it| !is_watch(*it)).map(|it| it.signal());
        // Somebody has sent a fault's signal. Its handler must not run on the translator's registers.
        if let Some(signal) = passed_on.filter(|it| Signal::FAULTS.contains(it)) {
            let blocked = sys::blocked_signals(self.id)?.0 | SignalSet::from_iter([signal]).0;
            sys::set_blocked_signals(self.id, SignalSet(blocked))?;
        }
        // Only the unit of a single step has a stub behind its instruction.
        let steps = self.mark.state.has(State::COMMITTED) && self.thread.step.is_none();
        postponed.is_stepped |= steps;
        sys::restart(self.id, if steps { Motion::Step } else { Motion::Continue }, passed_on)
            .map(|()| None)
    }

    /// Makes the registers the program's, given those at a place in the cache.
    fn recover(&mut self, place: u64, context: &Context) -> nix::Result<Role> {
        let (entry, mark) = match self.translation.cache.mark_at(place) {
            Some((unit, mark)) => (unit.entry(), mark),
            None if place == RUNTIME + entry::SEARCH_LINK => (0, Mark::SEARCHING),
            None => return Err(Errno::EFAULT),
        };
        mark.recover(entry, context, &mut self.registers);
        (self.mark, self.entry) = (mark, entry);
        Ok(mark.role)
    }

    fn pc(&self) -> u64 {
        self.registers[General::Rip]
    }

    fn run_next(&mut self, way: Way) {
        self.thread.next = Some((self.pc(), way));
    }

    /// Makes the code at the pc be translated again.
    fn retire_here(&mut self) {
        let (pc, is_in_use) = (self.pc(), self.translation.is_any_in_cache());
        self.translation.cache.retire(pc..pc.saturating_add(1), is_in_use, self.access);
    }

    fn is_in_changeable_code(&self) -> bool {
        self.translation.regions.at(self.pc()).is_none_or(|region| region.is_changeable)
    }

    fn on_request(&mut self, context: &Context) -> nix::Result<Option<Outcome>> {
        let role = self.recover(context.link, context)?;
        let pc = self.pc();
        let is = |request: Request| context.request == request as u64;
        let has_stepped = self.has_stepped();
        let translation = &mut *self.translation;
        match role {
            _ if is(Request::Landing) => self.on_missing_landing(context),
            _ if is(Request::SystemCall) => {
                translation.before_system_call(self.id, &self.registers, self.access);
                if self.registers[General::Rax] == libc::SYS_rt_sigreturn as u64
                    && translation.cpu().is_some()
                {
                    self.thread.narrow_frame(self.id, self.registers[General::Rsp], self.access);
                }
                self.run_next(Way::SystemCall);
            }
            _ if is(Request::FrameRule) => {
                let address = context.return_address;
                let module = translation.regions.at(address - 1).and_then(|it| it.module.as_ref());
                self.thread.cannot_unwind |=
                    !translation.tables.add_frame_rule(address, module, self.access);
            }
            _ if is(Request::Violation) => self.thread.violation = Some(context.violation),
            // A replaced function has returned, or else nothing has been done yet.
            _ if is(Request::Finished) && has_stepped => return Ok(Some(Outcome::Stepped)),
            _ if is(Request::Finished) => {}
            // It may not come back to this place, so the link is made now.
            Role::Missing => _ = translation.translate(pc, Purpose::Entry, self.access),
            Role::Stepped => return Ok(Some(Outcome::Stepped)),
            Role::Stale => {
                if let Some(code) = translation.regions.at(pc).map(|it| it.range.clone()) {
                    translation.doubt_passed_sites(code, self.access);
                }
                self.retire_here();
            }
            Role::Guarded => self.run_next(Way::Unchecked),
            Role::Native | Role::Program | Role::Check => {
                self.run_next(Way::Native);
                if self.is_in_changeable_code() {
                    self.retire_here();
                }
            }
        }
        Ok(Some(Outcome::Pause))
    }

    fn on_missing_landing(&mut self, context: &Context) {
        let target = self.pc();
        let is_canonical = (target << 16) as i64 >> 16 == target as i64;
        if self.translation.translate(target, Purpose::Landing, self.access).is_some()
            || is_canonical
        {
            return;
        }
        // The branch itself is to fault, so it is taken back.
        let branch = || {
            let place = RUNTIME >> 32 << 32 | context.source & u64::from(u32::MAX);
            let (unit, mark) = self.translation.cache.mark_at(place)?;
            let pc = mark.fixed_pc(unit.entry())?;
            decode(&self.access.read(pc, LONGEST_INSTRUCTION), pc)
        };
        if let Some(branch) = branch() {
            let rsp =
                self.registers[General::Rsp].wrapping_sub(branch.stack_pointer_increment() as u64);
            (self.registers[General::Rip], self.registers[General::Rsp]) = (branch.ip(), rsp);
            self.run_next(Way::Native);
        }
    }

    fn has_stepped(&self) -> bool {
        self.thread.step.is_some_and(|step| step.from != self.pc())
    }

    /// For a signal, a pause or a system call in the cache. `None` if the thread must go on first.
    fn on_interruption(&mut self, context: &Context) -> nix::Result<Option<Outcome>> {
        let place = self.pc();
        let raised = self.signal.filter(SignalInfo::is_fault);
        let is_int3 = raised
            .is_some_and(|it| it.signal() == Signal::TRAP && it.code() == SignalInfo::FROM_KERNEL);
        let role = self.recover(place - u64::from(is_int3), context)?;
        if self.finishes_divisible_instruction()? {
            return Ok(None);
        }
        if let Some(outcome) = self.in_emulated_instruction()? {
            return Ok(outcome);
        }
        let has_called = self.registers.system_call_result().is_some();
        let Some(mut raised) = raised else {
            // A step that is done must be reported as such, and its stub is just ahead.
            let must_end_step = self.has_stepped() && !has_called && !self.thread.is_in_system_call;
            return Ok((!must_end_step).then_some(Outcome::Same));
        };
        if is_int3 && self.access.read(self.pc(), 1) == [INT3] {
            self.registers[General::Rip] += 1;
        } else if is_int3 {
            self.retire_here();
            return Ok(Some(Outcome::Pause));
        } else if raised.signal() == Signal::TRAP && raised.code() == libc::TRAP_TRACE {
            // The program has just set the trap flag.
            return Ok(Some(if self.has_stepped() { Outcome::Stepped } else { Outcome::Pause }));
        } else if role == Role::Check && !is_watch(raised) {
            self.run_next(Way::Unchecked);
            return Ok(Some(Outcome::Pause));
        } else if raised.0[2] == place {
            // SIGFPE, SIGILL, SIGSYS and a watch's SIGTRAP name the instruction.
            raised.set_address(Address(self.pc()));
            sys::set_signal_info(self.id, &raised)?;
        }
        Ok(Some(Outcome::Same))
    }

    /// A replay can stop only between instructions. So a recorded thread that may have half done one
    /// runs on to its end, unless it faults.
    fn finishes_divisible_instruction(&mut self) -> nix::Result<bool> {
        let is_trap = |info: &SignalInfo| info.signal() == Signal::TRAP && info.is_fault();
        let has_faulted = self.signal.is_some_and(|info| info.is_fault() && !is_trap(&info));
        if !self.mark.is_within_divisible()
            || has_faulted
            || matches!(self.status, Status::Event(_))
        {
            return Ok(false);
        }
        if self.signal.take_if(|info| is_trap(info)).is_some() {
            self.thread.fired |= debug_registers::take_fired(self.id)?;
        }
        self.thread.cut_short(self.access);
        // It needs no single steps to get there.
        self.mark.state = self.mark.state.without(State::COMMITTED);
        Ok(true)
    }

    /// What `on_interruption` is to return, if the thread is in the midst of an emulated instruction or has
    /// just been stepped out of one. A watch is reported behind the instruction, as the CPU would.
    fn in_emulated_instruction(&mut self) -> nix::Result<Option<Option<Outcome>>> {
        let [is_committed, is_accessing] =
            [State::COMMITTED, State::ACCESSING].map(|it| self.mark.state.has(it));
        let is_stepped = self.thread.postponed.as_ref().is_some_and(|it| it.is_stepped);
        let ends_step =
            |info: SignalInfo| info.signal() == Signal::TRAP && info.code() == libc::TRAP_TRACE;
        Ok(match self.signal {
            Some(info)
                if is_watch(info) && (is_committed || is_accessing)
                    || ends_step(info) && is_stepped =>
            {
                let fired = debug_registers::take_fired(self.id)?;
                let must_go_on = is_committed || self.thread.step.is_some();
                if must_go_on || is_stepped {
                    self.thread.fired |= fired;
                } else {
                    self.run_next(Way::Watched);
                }
                self.signal = None;
                Some((!must_go_on).then_some(Outcome::Pause))
            }
            Some(info) if info.is_fault() => None,
            _ if is_committed && !matches!(self.status, Status::Event(_)) => Some(None),
            _ => None,
        })
    }

    /// The runtime does part of an `xsave` or `xrstor`, and a watch there is reported behind the whole
    /// instruction, in a step of its own. Returns whether the thread is in that step.
    fn keeps_watch_of_emulated_access(&mut self, context: &Context) -> nix::Result<bool> {
        let caller = self.translation.cache.mark_at(context.link);
        let caller = caller.filter(|(_, mark)| mark.state.has(State::ACCESSING));
        let Some(pc) = caller.and_then(|(unit, mark)| mark.fixed_pc(unit.entry())) else {
            return Ok(false);
        };
        if self.signal.take_if(|info| is_watch(*info)).is_none() {
            return Ok(false);
        }
        let (fired, is_in_step) =
            (debug_registers::take_fired(self.id)?, self.thread.step.is_some());
        if is_in_step {
            self.thread.fired |= fired;
        } else {
            self.thread.next = Some((pc, Way::Watched));
        }
        Ok(is_in_step)
    }

    /// The runtime has been led astray by the stack, or by an argument that the function itself will
    /// fault on.
    fn on_runtime_fault(&mut self, context: &Context) -> nix::Result<Outcome> {
        self.recover(context.link, context)?;
        let hook = self.translation.regions.hook_at(self.pc());
        let unwinds = matches!(hook, Some(Hook::Replace(_)));
        if !unwinds || std::mem::replace(&mut self.thread.cannot_unwind, true) {
            self.run_next(Way::Unchecked);
        }
        Ok(Outcome::Pause)
    }

    /// Gives the thread the program's registers, and returns the stop to pass on.
    fn leave(mut self, outcome: Outcome, context: &Context) -> nix::Result<Option<Status>> {
        self.registers[General::GsBase] = 0;
        sys::set_general_state(self.id, &self.registers)?;
        if let Some(cpu) = self.translation.engine.instrumentation.cpu {
            self.thread.catch_up(self.id, cpu, self.mark.deferred, self.access)?;
            if self.signal.is_some_and(|it| it.signal() == Signal::FPE && it.is_fault()) {
                self.thread.complete_float_trap(self.id, cpu, self.registers, self.access);
            }
        }
        (self.thread.is_in_cache, self.thread.pardon) = (false, context.pardon);
        if self.translation.recording.is_some() {
            let has_faulted = self.signal.is_some_and(|info| info.is_fault());
            self.thread.end_stretch(self.mark, self.entry, has_faulted, self.access);
        }
        if self.registers.system_call_result().is_some() && !self.thread.is_in_system_call {
            self.translation.after_system_call(&self.registers, self.access);
        }
        let is_asked_for = self.thread.step.take().is_some_and(|step| step.is_asked_for);
        let postponed = self.thread.postponed.take();
        postponed.as_ref().map(|it| sys::set_blocked_signals(self.id, it.own_mask)).transpose()?;
        // The runtime reads what the program would, so only its writes count for a watch: those of
        // a function that it has replaced, and has now returned from.
        let is_real = |info: &SignalInfo| !is_watch(*info) || self.pc() == context.target;
        let earlier = postponed.as_ref().and_then(|it| it.signal).filter(is_real);
        let fired = std::mem::take(&mut self.thread.fired);
        let signal = match outcome {
            Outcome::Stepped | Outcome::Pause if fired != 0 => {
                earlier.map(|info| sys::send(self.id, info.signal())).transpose()?;
                debug_registers::set_fired(self.id, fired)?;
                let code = if is_asked_for { libc::TRAP_TRACE } else { libc::TRAP_HWBKPT };
                Some(SignalInfo::new(Signal::TRAP, code, self.pc()))
            }
            Outcome::Same => {
                earlier.map(|info| sys::send(self.id, info.signal())).transpose()?;
                return Ok(Some(self.status));
            }
            Outcome::Stepped if is_asked_for => {
                Some(SignalInfo::new(Signal::TRAP, libc::TRAP_TRACE, self.pc()))
            }
            Outcome::Stepped | Outcome::Pause => earlier,
        };
        let is_job_stop = postponed.is_some_and(|it| it.is_job_stop);
        if (signal.is_some() || is_job_stop) && self.thread.violation.take().is_some() {
            self.thread.pardon = 0;
        }
        // The kernel puts it back into a job stop that still holds.
        is_job_stop.then(|| ptrace::interrupt(sys::pid(self.id))).transpose()?;
        match signal {
            Some(info) => {
                sys::set_signal_info(self.id, &info).map(|()| Some(Status::Signal(info.signal())))
            }
            None if is_job_stop => sys::restart(self.id, Motion::Continue, None).map(|()| None),
            None => Ok(Some(Status::Paused)),
        }
    }
}

const SAVED_WORDS: usize = (size_of::<Frame>() + size_of::<Context>()) / 8;

fn is_watch(info: SignalInfo) -> bool {
    info.signal() == Signal::TRAP && info.code() == libc::TRAP_HWBKPT
}
