//! Putting stubs into the program, and taking threads out of them.
//!
//! A thread that stops in a stub is moved to the program's own code before anything else sees it.
//! So no stopped thread and no signal frame is ever in one, and a stub can go at any time that
//! all threads stand still.

mod counters;
mod detours;
mod pages;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use counters::Counters;
pub use counters::Passes;
use lanedb_arch::decode::{LONGEST_INSTRUCTION, decode, mnemonic};
use lanedb_arch::register::General;
use lanedb_arch::state::CpuState;
use lanedb_arch::stub::{Draft, Jump, Progress, Stub, can_displace};
use nix::errno::Errno;
use pages::FreeSpace;

use super::guardian::{Entry, Guardian, Repair};
use super::proc_files::ProcessFiles;
use super::signal_action::{self, Action};
use super::space::{AddressSpace, Patch};
use super::sys::{self, Motion, Status};
use super::task::{State, Stop, Task};
use super::{Process, Tracer, debug_registers};
use crate::error::{bail, error};
use crate::signal::Signal;
use crate::target::{Backing, Control, Event, Filter, Target, mapping_at};
use crate::{Address, Error, ProcessId, Result, ThreadId};

const NOP: u8 = 0x90;
/// How far from its site a detour may be, and still reach what the instruction refers to.
const REACH: u64 = 1 << 30;

/// A stub in the program's memory.
pub struct Installed {
    stub: Stub,
    /// `None` in a detour, to which no jump leads.
    filter: Option<Filter>,
    pages: Range<u64>,
    /// What is written over the site while the stub is in use.
    pub jump: Vec<u8>,
    /// The program's bytes from the site that the stub and its jump rely on.
    code: Vec<u8>,
}

impl Installed {
    /// Whether the program's code is still that for which it was made.
    fn fits(&self, space: &AddressSpace) -> bool {
        space.code(Address(self.stub.site()), self.code.len()) == self.code
    }
}

/// The stubs of one address space, whether or not a jump leads to them.
#[derive(Default)]
pub struct Stubs {
    by_site: BTreeMap<Address, (Rc<Installed>, Option<Entry>)>,
    counters: Option<Rc<Counters>>,
    /// The program's handlers for the faults that a condition can cause.
    handlers: Vec<(Signal, Action)>,
    /// How often each trap has been lifted for want of a stub.
    lifts: BTreeMap<Address, u32>,
}

impl Stubs {
    /// Those of a forked child.
    pub fn inherited(&self, child: ProcessId, guardian: Option<&Rc<Guardian>>) -> Self {
        let mut stubs = Self {
            counters: self.counters.clone(),
            handlers: self.handlers.clone(),
            ..Self::default()
        };
        self.by_site.values().for_each(|(stub, _)| stubs.add(stub.clone(), child, guardian));
        stubs
    }

    fn add(&mut self, installed: Rc<Installed>, owner: ProcessId, guardian: Option<&Rc<Guardian>>) {
        // Without lanedb, a thread that is still in the stub must pass whatever the condition says.
        let repair = installed.stub.trap.map(|trap| Repair::Code(Address(trap), Patch::trap(NOP)));
        let entry =
            guardian.zip(repair).and_then(|(guardian, repair)| guardian.note(owner, repair));
        self.by_site.insert(Address(installed.stub.site()), (installed, entry));
    }

    pub fn at(&self, site: Address) -> Option<&Rc<Installed>> {
        self.by_site.get(&site).map(|found| &found.0)
    }

    fn all(&self) -> impl Iterator<Item = &Rc<Installed>> {
        self.by_site.values().map(|found| &found.0)
    }

    /// The memory that lanedb has added to the program.
    pub fn pages(&self) -> impl Iterator<Item = Range<u64>> {
        self.all().map(|stub| stub.pages.clone()).chain(self.counters.iter().map(|it| it.pages()))
    }
}

/// Whether another trap is on the `length` bytes from `site`, and would change a jump there.
fn is_crowded(site: Address, length: usize, traps: &BTreeSet<Address>) -> bool {
    traps.range(site + 1..site + length as u64).next().is_some()
}

/// The filter for `site`, if it still fits the code and the traps.
fn usable(space: &AddressSpace, site: Address, traps: &BTreeSet<Address>) -> Option<Rc<Installed>> {
    let installed = space.stubs.at(site).filter(|it| it.filter.is_some())?;
    let fits = !is_crowded(site, installed.code.len(), traps) && installed.fits(space);
    fits.then(|| installed.clone())
}

/// Finds one of `jumps` that leads to free memory, and the stub as it is there.
fn place(
    draft: &Draft,
    mut jumps: Vec<Jump>,
    is_clear: impl Fn(&Jump) -> bool,
    free: &FreeSpace,
) -> Result<(Jump, Stub)> {
    let count = jumps.len();
    jumps.retain(is_clear);
    let places = free.places(jumps.iter().map(|jump| jump.targets.clone()), draft.size_limit());
    let placed =
        places.into_iter().find_map(|(index, at)| Some((jumps[index].clone(), draft.at(at)?)));
    placed.ok_or_else(|| match jumps.len() < count {
        true => error!("another breakpoint is too close for a jump"),
        false => error!("no free memory is within reach of a jump from here"),
    })
}

/// Whether the thread can be made to run a system call.
fn can_call(task: &Task) -> bool {
    matches!(task.state(), State::Stopped(Stop::Delivery | Stop::Other))
}

impl Process {
    fn check_unshared(&self) -> Result<()> {
        if Rc::strong_count(&self.space) > 1 {
            bail!("another process shares the program's memory");
        }
        Ok(())
    }

    /// The traps that are to be jumps.
    pub(super) fn wanted_jumps(&self) -> BTreeSet<Address> {
        let is_wanted = |site: &Address| {
            self.check_unshared().is_ok()
                && usable(&self.space.borrow(), *site, &self.traps).is_some()
        };
        self.filtered.intersection(&self.traps).copied().filter(is_wanted).collect()
    }
}

impl Tracer {
    pub(super) fn filter(
        &mut self,
        thread: ThreadId,
        site: Address,
        filter: &Filter,
    ) -> Result<()> {
        let id = self.tasks.get(thread).ok_or(Error::NotRunning)?.process;
        let process = self.processes.get(&id).ok_or(Error::NotRunning)?;
        process.check_unshared()?;
        let known = usable(&process.space.borrow(), site, &process.traps);
        if known.is_none_or(|installed| installed.filter.as_ref() != Some(filter)) {
            self.halt(Some(id))?;
            self.install(thread, id, site, Some(filter))?;
        }
        self.note_handlers(thread);
        self.processes.get_mut(&id).ok_or(Error::NotRunning)?.filtered.insert(site);
        self.traps_are_stale = true;
        Ok(())
    }

    fn note_handlers(&mut self, thread: ThreadId) -> Option<()> {
        let space = self.space_of(thread)?;
        let task = self.tasks.get_mut(thread).filter(|task| can_call(task))?;
        pages::check_allowed(thread).ok()?;
        // The calls are single steps.
        task.motion = Motion::Step;
        let known = |signal| Some((signal, signal_action::handler(thread, signal)?));
        space.borrow_mut().stubs.handlers =
            [Signal::SEGV, Signal::BUS].into_iter().filter_map(known).collect();
        Some(())
    }

    /// No thread of the process may be running.
    fn install(
        &mut self,
        thread: ThreadId,
        id: ProcessId,
        site: Address,
        filter: Option<&Filter>,
    ) -> Result<()> {
        let task = self.tasks.get_mut(thread).filter(|task| can_call(task));
        // The calls below are single steps.
        task.ok_or_else(|| error!("the thread was not free to map a stub"))?.motion = Motion::Step;
        let mappings = self.files(id).mappings().unwrap_or_default();
        let is_fixed = mapping_at(&mappings, site).is_some_and(|mapping| {
            matches!(mapping.backing, Backing::File { .. }) && !mapping.permissions.write
        });
        if !is_fixed {
            bail!("the program may rewrite this code");
        }
        let process = self.processes.get(&id).ok_or(Error::NotRunning)?;
        let mut space = process.space.borrow_mut();
        let mut code = space.code(site, LONGEST_INSTRUCTION);
        let instruction = decode(&code, site.0).unwrap_or_default();
        if !can_displace(&instruction) {
            bail!("the instruction ({}) cannot be moved", mnemonic(&instruction));
        }
        pages::check_allowed(thread)?;
        space.demote(site)?;
        if let Some((old, _)) = space.stubs.by_site.remove(&site) {
            pages::unmap(thread, old.pages.clone());
        }
        let mappings = self.files(id).mappings().unwrap_or_default();
        let free = |space: &AddressSpace| FreeSpace::new(thread, site, &mappings, &space.stubs);
        let no_code = || error!("no code can be made for the condition");
        let (jump, stub) = if let Some(filter) = filter {
            if filter.counter.is_some() && space.stubs.counters.is_none() {
                space.stubs.counters = Some(Rc::new(Counters::map(thread, &free(&space))?));
            }
            let counter = filter.counter.zip(space.stubs.counters.as_ref());
            let counter = counter.map(|(number, all)| all.address(number)).transpose()?;
            let draft = Draft::new(&instruction, &filter.condition, counter).ok_or_else(no_code)?;
            let jumps = Jump::all(site.0, instruction.len(), &code).collect();
            let is_clear = |jump: &Jump| {
                !is_crowded(site, jump.length().max(instruction.len()), &process.traps)
            };
            place(&draft, jumps, is_clear, &free(&space)).map(|(jump, stub)| (Some(jump), stub))?
        } else {
            let draft = Draft::copy_of(&instruction).ok_or_else(no_code)?;
            let near = site.0.saturating_sub(REACH)..=site.0.saturating_add(REACH);
            let places = free(&space).places(std::iter::once(near), draft.size_limit());
            (None, places.into_iter().find_map(|(_, at)| draft.at(at)).ok_or_else(no_code)?)
        };
        let pages = pages::map_code(thread, stub.entry..stub.entry + stub.code.len() as u64)?;
        space.write(Address(stub.entry), &stub.code)?;
        code.truncate(jump.as_ref().map_or(0, Jump::length).max(instruction.len()));
        let jump = jump.map(|jump| jump.bytes(stub.entry)).unwrap_or_default();
        let installed = Installed { stub, filter: filter.cloned(), pages, jump, code };
        space.stubs.add(Rc::new(installed), id, self.guardian.as_ref());
        Ok(())
    }

    pub(super) fn end_filters(&mut self, process: ProcessId) {
        let filtered = self.processes.get_mut(&process).map(|it| std::mem::take(&mut it.filtered));
        self.traps_are_stale |= filtered.is_some_and(|filtered| !filtered.is_empty());
    }

    pub(super) fn lend(&mut self, process: ProcessId, counter: u32, count: u64) {
        let counters =
            self.processes.get(&process).map(|it| it.space.borrow().stubs.counters.clone());
        if let Some(counters) = counters.flatten() {
            self.passes.lend(counters, counter, count);
        }
    }

    /// Gives back the memory of all stubs. The process must stand still, without jumps.
    pub(super) fn unmap_stubs(&self, id: ProcessId) {
        let Some(process) = self.processes.get(&id) else { return };
        let stubs = std::mem::take(&mut process.space.borrow_mut().stubs);
        let threads = process.live_threads.iter().filter_map(|&thread| self.tasks.get(thread));
        // One that is not in a system call has nothing to be disturbed in.
        let caller =
            || threads.filter(|it| can_call(it)).min_by_key(|it| it.system_call().is_some());
        if stubs.pages().next().is_some()
            && let Some(task) = caller()
            && pages::check_allowed(task.id).is_ok()
        {
            stubs.pages().for_each(|pages| pages::unmap(task.id, pages));
        }
    }

    /// Moves a thread that has just stopped out of any stub. Returns whether the stop was the
    /// stub's own doing, and is now dealt with.
    pub(super) fn leave_stub(&mut self, thread: ThreadId, status: Status) -> nix::Result<bool> {
        let task = self.tasks.get(thread).ok_or(Errno::ESRCH)?;
        let space = self.processes.get(&task.process).ok_or(Errno::ESRCH)?.space.borrow();
        if space.stubs.by_site.is_empty() || matches!(status, Status::Event(_) | Status::SystemCall)
        {
            return Ok(false);
        }
        let before = task.registers()?;
        let installed = space.stubs.all().find(|it| it.stub.holds(before[General::Rip])).cloned();
        let handlers = installed.as_ref().map(|_| space.stubs.handlers.clone()).unwrap_or_default();
        drop(space);
        let Some(Installed { stub, .. }) = installed.as_deref() else { return Ok(false) };
        let fault = match status {
            Status::Signal(_) => Some(sys::signal_info(thread)?).filter(|info| info.is_fault()),
            // The thread is about to be sent on to collect a fault, which must find it here.
            _ if sys::has_queued_trap(thread) => return Ok(false),
            _ => None,
        };
        let vector = stub.changes_vectors().then(|| self.vector_state(thread).map(Box::new));
        let mut state = CpuState { general: before, vector: vector.and_then(Result::ok) };
        let read = |at, bytes: &mut [u8]| {
            (ProcessFiles(thread).read(Address(at), bytes) == bytes.len()).then_some(())
        };
        let progress = stub.leave(&mut state, read).ok_or(Errno::ESRCH)?;
        self.set_cpu_state(thread, &state).map_err(|_| Errno::ESRCH)?;
        let (site, pc) = (Address(stub.site()), state.general[General::Rip]);
        self.float_traps.move_trap(thread, before[General::Rip], pc);
        if progress == Progress::Undecided {
            self.queue(thread, Event::Trap(site));
        }
        let task = self.tasks.get_mut(thread).ok_or(Errno::ESRCH)?;
        task.passed_trap = (progress == Progress::Passed).then_some(site);
        let Some(mut fault) = fault else { return Ok(false) };
        // The stub touches memory only while it has moved the stack pointer.
        let is_watch_on_stub =
            fault.signal() == Signal::TRAP && before[General::Rsp] != state.general[General::Rsp];
        if progress == Progress::Undecided || is_watch_on_stub {
            if !task.watches.is_empty() {
                debug_registers::take_fired(thread)?;
            }
            if let Some(&(signal, known)) = handlers.iter().find(|it| it.0 == fault.signal()) {
                signal_action::restore(thread, signal, known);
                task.motion = Motion::Step;
            }
            return Ok(true);
        }
        // SIGFPE and SIGILL name the instruction.
        if fault.address() == Some(Address(before[General::Rip])) {
            fault.set_address(Address(pc));
            sys::set_signal_info(thread, &fault)?;
        }
        Ok(false)
    }
}
