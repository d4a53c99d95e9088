//! Watchpoints: in the debug registers where those can serve, else in the translated program, and else by stepping.

use std::ops::Range;
use std::rc::Rc;

use lanedb_arch::access::{Shape, memory_operands};
use lanedb_arch::decode::mnemonic;
use lanedb_arch::lane::LaneType;
use lanedb_arch::register::General;
use serde::Serialize;

use super::naming::{Naming, find_call};
use super::sample::{Sample, Subject};
use crate::debuggee::{Debuggee, Frame, FrameId};
use crate::debugger::{Breakpoints, Debugger, Detail, Focus, Hit, Trigger};
use crate::error::bail;
use crate::expr::{Evaluator, Expression};
use crate::target::{HardwareWatch, Inputs, WATCH_SLOTS};
use crate::value::{Renderer, Scope, Value};
use crate::{Address, Error, ProcessId, Result, ThreadId};

/// `watch`, `rwatch` and `awatch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WatchKind {
    Write,
    Read,
    Access,
}

/// The call whose variables a watched expression uses.
#[derive(Clone)]
struct Owner {
    frame: FrameId,
    /// Where that call returns to.
    exit: Option<Address>,
    /// The instruction that has made it, where it ends for those who go backwards.
    call: Option<Address>,
}

#[derive(Clone)]
pub struct Watch {
    pub text: String,
    subject: Subject,
    /// The lane types of the vector registers where it was set. Inferring them at each step
    /// would be slow, and would change what `$zmm0[3]` means.
    lane_types: Rc<[LaneType; 32]>,
    /// `None` until the program runs, or has loaded the library with the variable.
    place: Option<(ProcessId, ThreadId)>,
    owner: Option<Owner>,
    /// Where it was set. Its names keep the meaning that they have there.
    naming: Naming,
    last: Sample,
}

impl Watch {
    /// Watches `text` in the frame of `focus`. With `by_location`, watches the memory that it names
    /// now, whatever it names later.
    pub fn new(
        debugger: &mut Debugger,
        focus: Option<Focus>,
        text: &str,
        kind: WatchKind,
        by_location: bool,
    ) -> Result<Self> {
        let expression = debugger.evaluator(focus).parse(text)?;
        Self::of_expression(debugger, focus, text, expression, kind, by_location)
    }

    /// Watches the memory of `value`, under the name `text`.
    pub fn of_value(
        debugger: &mut Debugger,
        focus: Option<Focus>,
        text: &str,
        value: Value,
        kind: WatchKind,
    ) -> Result<Self> {
        Self::of_expression(debugger, focus, text, Expression::of_value(text, value), kind, true)
    }

    fn of_expression(
        debugger: &mut Debugger,
        focus: Option<Focus>,
        text: &str,
        expression: Expression,
        kind: WatchKind,
        by_location: bool,
    ) -> Result<Self> {
        let mut subject = Subject { expression, kind, is_by_location: by_location };
        let frame = debugger.frame(focus).ok();
        let mut evaluator = debugger.evaluator(focus);
        let value = evaluator.evaluate(&subject.expression);
        let uses_frame = evaluator.uses_frame() && !by_location;
        match value {
            Ok(value) if by_location => {
                let scope = evaluator.scope();
                let is_reference = matches!(value.ty.kind(), crate::types::Kind::Reference(_));
                let value = if is_reference { value.target(scope)? } else { value };
                let Some(value) = value.read_again(scope) else {
                    bail!("{text} is not in memory, so it has no location")
                };
                let value = value?;
                subject.check_size(&value, scope)?;
                subject.expression = Expression::of_value(text, value);
            }
            Ok(value) => subject.check_size(&value, evaluator.scope())?,
            // `watch *p` may be set while p is still null.
            Err(Error::Memory(_)) if !by_location => {}
            Err(error) => return Err(error),
        }
        let owner = frame.as_ref().filter(|_| uses_frame).map(|frame| {
            let caller =
                debugger.debuggee.call_frame(frame.thread, frame.call_index + 1).ok().flatten();
            let exit = caller.map(|caller| caller.pc);
            let call = exit.and_then(|it| debugger.debuggee.instruction_before(frame.process, it));
            let call = call.filter(|it| it.is_call_near() || it.is_call_near_indirect());
            Owner { frame: frame.id(), exit, call: call.map(|it| Address(it.ip())) }
        });
        let lane_types = Rc::new(frame.as_ref().map_or([LaneType::X32; 32], |frame| {
            let code = debugger.debuggee.code_around(frame.process, frame.call.pc);
            std::array::from_fn(|number| debugger.values.register_lanes(&code, frame, number as u8))
        }));
        let naming = Naming::new(frame.as_ref(), false);
        let place = frame.map(|frame| (frame.process, frame.thread));
        let last = Sample::default();
        let mut watch = Self { text: text.into(), subject, lane_types, place, owner, naming, last };
        watch.last = watch.sample(debugger)?;
        if watch.last.inputs == Some(Inputs::default()) {
            let what = if watch.last.is_read() { "a constant" } else { &watch.last.text };
            bail!("{text} is {what}, so there is nothing to watch");
        }
        let taken = slots(&debugger.breakpoints, debugger.process(focus)).len();
        watch.last.slots.take_if(|wanted| taken + wanted.len() > WATCH_SLOTS);
        if kind != WatchKind::Write && debugger.debuggee.target().description().watch_slots == 0 {
            bail!("reads can only be watched with debug registers, and this target has none");
        }
        if kind != WatchKind::Write && !watch.is_hardware() {
            bail!(
                "reads can only be watched with the CPU's {WATCH_SLOTS} debug registers of 8 \
                 bytes each, and those that are free do not cover {text}"
            );
        }
        Ok(watch)
    }

    pub fn kind(&self) -> WatchKind {
        self.subject.kind
    }

    pub fn is_hardware(&self) -> bool {
        self.last.slots.is_some()
    }

    pub fn is_local(&self) -> bool {
        self.owner.is_some()
    }

    /// Whether its text means the same in another run: it has no local variable, no address and no
    /// register or value of the debugger's.
    pub fn names_globals(&self) -> bool {
        !(self.is_local()
            || self.subject.is_by_location
            || self.text.contains("0x")
            || self.text.contains('$'))
    }

    pub(in crate::debugger) fn forget_process(&mut self) {
        self.place = None;
    }

    /// The frame whose variables it uses, if it uses any and that frame still exists.
    fn frame(&self, debuggee: &Debuggee) -> Option<Frame> {
        find_call(debuggee, self.place?.1, &self.owner.as_ref()?.frame)
    }

    fn sample(&self, debugger: &mut Debugger) -> Result<Sample> {
        let process = self.place.map_or(debugger.process(None), |place| place.0);
        let frame = match self.place {
            Some(_) if self.is_local() => self.frame(&debugger.debuggee),
            Some((_, thread)) => {
                let frame = debugger.debuggee.frame(thread, 0).ok();
                frame.map(|frame| self.naming.applied_to(frame, &debugger.debuggee))
            }
            None => None,
        };
        let format = debugger.options.format;
        debugger.values.held_lane_types = Some(self.lane_types.clone());
        let mut evaluator =
            Evaluator::new(debugger, process, frame).without_locals(!self.is_local());
        let sample = self.subject.sample(&mut evaluator, format, &self.last);
        debugger.values.held_lane_types = None;
        sample
    }
}

fn watches(breakpoints: &Breakpoints) -> impl Iterator<Item = (u32, &Watch)> {
    let is_enabled = |number| breakpoints.get(number).is_ok_and(|breakpoint| breakpoint.enabled);
    let copies = breakpoints.inherited_watches.iter().map(|(key, watch)| (key.0, watch));
    breakpoints
        .enabled_without_location()
        .filter_map(|breakpoint| Some((breakpoint.number, breakpoint.watch()?)))
        .chain(copies.filter(move |copy| is_enabled(copy.0)))
}

/// Gives a forked child its parent's hardware watchpoints on static and heap memory.
pub(in crate::debugger) fn inherit(
    breakpoints: &mut Breakpoints,
    parent: ProcessId,
    child: ProcessId,
) {
    let place = Some((child, ThreadId(child.0)));
    let copies: Vec<_> = watches_in(breakpoints, parent)
        .filter(|(_, watch)| !watch.is_local() && watch.is_hardware())
        .map(|(number, watch)| ((number, child), Watch { place, ..watch.clone() }))
        .collect();
    breakpoints.inherited_watches.extend(copies);
}

fn watches_in(
    breakpoints: &Breakpoints,
    process: ProcessId,
) -> impl Iterator<Item = (u32, &Watch)> {
    watches(breakpoints)
        .filter(move |(_, watch)| watch.place.is_some_and(|place| place.0 == process))
}

/// The debug registers of `process`, each with the watchpoint that it serves.
pub(in crate::debugger) fn slots(
    breakpoints: &Breakpoints,
    process: ProcessId,
) -> Vec<(u32, HardwareWatch)> {
    let mut all = Vec::new();
    for (number, watch) in watches_in(breakpoints, process) {
        let fitting =
            watch.last.slots.iter().filter(|slots| all.len() + slots.len() <= WATCH_SLOTS);
        all.extend(fitting.flatten().map(|&slot| (number, slot)).collect::<Vec<_>>());
    }
    all
}

/// The watchpoints of `process` that have no debug registers, and the thread that each was set in.
pub(in crate::debugger) fn stepped(
    breakpoints: &Breakpoints,
    process: ProcessId,
) -> Vec<(u32, ThreadId)> {
    let served = slots(breakpoints, process);
    let needs_steps = |number: u32, watch: &Watch| {
        watch
            .last
            .slots
            .as_ref()
            .is_none_or(|slots| !slots.is_empty() && served.iter().all(|slot| slot.0 != number))
    };
    let unserved =
        watches_in(breakpoints, process).filter(|&(number, watch)| needs_steps(number, watch));
    unserved.filter_map(|(number, watch)| Some((number, watch.place?.1))).collect()
}

/// `None` if `process` has no such watchpoints. Else what they depend on, if that is known.
pub(in crate::debugger) fn unserved_inputs(
    breakpoints: &Breakpoints,
    process: ProcessId,
) -> Option<Option<Inputs>> {
    let numbers = Some(stepped(breakpoints, process)).filter(|all| !all.is_empty())?;
    let mut unserved =
        watches_in(breakpoints, process).filter(|watch| numbers.iter().any(|it| it.0 == watch.0));
    Some(unserved.try_fold(Inputs::default(), |mut all, (_, watch)| {
        let Inputs { memory, registers, thread } = watch.last.inputs.clone()?;
        all.thread.zip(thread).is_none_or(|(first, second)| first == second).then_some(())?;
        all.memory.extend(memory);
        all.registers.extend(registers);
        Some(Inputs { thread: all.thread.or(thread), ..all })
    }))
}

/// Where the calls end whose variables are watched.
pub(in crate::debugger) fn exit_traps(debugger: &Debugger, process: ProcessId) -> Vec<Address> {
    let owners = watches_in(&debugger.breakpoints, process).filter_map(|it| it.1.owner.as_ref());
    let call = |owner: &Owner| owner.call.filter(|_| debugger.debuggee.timeline().is_some());
    owners.flat_map(|owner| [owner.exit, call(owner)]).flatten().collect()
}

fn store(debugger: &mut Debugger, number: u32, new: Watch) {
    let breakpoints = &mut debugger.breakpoints;
    let copy =
        new.place.and_then(|place| breakpoints.inherited_watches.get_mut(&(number, place.0)));
    let watch = match copy {
        Some(copy) => copy,
        None => {
            match breakpoints.get_for_counting(number).map(|breakpoint| &mut breakpoint.trigger) {
                Ok(Trigger::Watch(watch)) => watch,
                _ => return,
            }
        }
    };
    let moved = watch.last.slots != new.last.slots;
    *watch = new;
    breakpoints.armed.take_if(|_| moved);
}

/// Looks afresh at each watched value: the user may have changed it, or it may be newly loaded.
pub(in crate::debugger) fn resample(debugger: &mut Debugger, only_waiting: bool) {
    let due =
        watches(&debugger.breakpoints).filter(|(_, watch)| watch.place.is_none() || !only_waiting);
    for (number, mut watch) in
        due.map(|(number, watch)| (number, watch.clone())).collect::<Vec<_>>()
    {
        let first = || debugger.debuggee.target().threads().first().map(|it| (it.process, it.id));
        watch.place = watch.place.or_else(first);
        if let Ok(sample) = watch.sample(debugger) {
            store(debugger, number, Watch { last: sample, ..watch });
        }
    }
}

/// Unbinds the watches of a process that has exec'd. They bind again if the new program has them.
pub(in crate::debugger) fn unbind_in(debugger: &mut Debugger, process: ProcessId) {
    for (number, watch) in
        watches_in(&debugger.breakpoints, process).map(|(n, w)| (n, w.clone())).collect::<Vec<_>>()
    {
        match watch.is_local() {
            true => drop(debugger.breakpoints.remove(number)),
            false => store(debugger, number, Watch { place: None, ..watch }),
        }
    }
}

fn ended(debugger: &mut Debugger, number: u32) -> Option<Hit> {
    debugger.breakpoints.remove(number).ok()?;
    let detail = Detail::WatchpointEnded;
    Some(Hit {
        number,
        temporary: false,
        detail,
        lanes: Vec::new(),
        condition_error: None,
        commands: Vec::new(),
    })
}

/// Deletes the watches whose frame `thread` has just returned from.
pub(in crate::debugger) fn end_scopes(
    debugger: &mut Debugger,
    thread: ThreadId,
    pc: Address,
) -> Vec<Hit> {
    let has_returned = |watch: &Watch| {
        let stack =
            || Some(Address(debugger.debuggee.target().general_state(thread).ok()?[General::Rsp]));
        watch.place.is_some_and(|place| place.1 == thread)
            && watch.owner.as_ref().is_some_and(|owner| {
                [owner.exit, owner.call].contains(&Some(pc)) && stack() >= owner.frame.cfa
            })
    };
    let over: Vec<_> = watches(&debugger.breakpoints)
        .filter(|(_, watch)| has_returned(watch))
        .map(|w| w.0)
        .collect();
    over.into_iter().filter_map(|number| ended(debugger, number)).collect()
}

/// Deletes the watches whose frame does not exist at the moment that the user has moved to.
pub(in crate::debugger) fn end_absent_scopes(debugger: &mut Debugger) {
    let is_absent = |watch: &Watch| watch.is_local() && watch.frame(&debugger.debuggee).is_none();
    let absent = watches(&debugger.breakpoints).filter(|(_, watch)| is_absent(watch));
    for number in absent.map(|(number, _)| number).collect::<Vec<_>>() {
        if debugger.breakpoints.remove(number).is_ok() {
            debugger.notify(format!("Watchpoint {number} deleted: its call is not running here."));
        }
    }
}

impl Debugger {
    /// The watchpoints that stop `thread`, given the debug registers that `fired`.
    pub(in crate::debugger) fn watch_hits(
        &mut self,
        thread: ThreadId,
        process: ProcessId,
        fired: u8,
    ) -> Result<Vec<Hit>> {
        let slots = slots(&self.breakpoints, process).into_iter().enumerate();
        let fired: Vec<_> =
            slots.filter(|(index, _)| fired >> index & 1 == 1).map(|slot| slot.1).collect();
        let mut due: Vec<_> = fired
            .iter()
            .map(|slot| slot.0)
            .chain(stepped(&self.breakpoints, process).iter().map(|w| w.0))
            .collect();
        due.sort_unstable();
        due.dedup();
        let mut hits = Vec::new();
        for number in due {
            let was_touched = fired.iter().any(|slot| slot.0 == number && slot.1.reads_too);
            hits.extend(self.watch_hit(number, thread, process, was_touched)?);
        }
        Ok(hits)
    }

    fn watch_hit(
        &mut self,
        number: u32,
        thread: ThreadId,
        process: ProcessId,
        was_touched: bool,
    ) -> Result<Option<Hit>> {
        let found = watches_in(&self.breakpoints, process).find(|watch| watch.0 == number);
        let Some(old) = found.map(|watch| watch.1.clone()) else { return Ok(None) };
        if old.is_local() && old.place.is_some_and(|place| place.1 != thread) {
            // The owner's frame can only be found while it stands still.
            self.debuggee.control()?.stop()?;
        }
        if let Some(owner) = old.owner.clone().filter(|_| old.frame(&self.debuggee).is_none()) {
            let same_call = |frame: &Frame| frame.call.cfa >= owner.frame.cfa;
            let call = old.place.and_then(|place| self.debuggee.find_frame(place.1, same_call));
            let is_gone = call.is_none_or(|call| call.call.cfa != owner.frame.cfa);
            return Ok(is_gone.then(|| ended(self, number)).flatten());
        }
        // Outside its block a variable is not there to be read.
        let Ok(new) = old.sample(self) else { return Ok(None) };
        let has_changed = new.differs_from(&old.last);
        // This decodes the function, so it waits for a hit whose condition holds.
        let memory = new.memory.clone();
        let touch = |debugger: &Self| debugger.last_touch(thread, process, memory.clone()?);
        store(self, number, Watch { last: new.clone(), ..old.clone() });
        let is_hit = match old.kind() {
            WatchKind::Write => has_changed,
            WatchKind::Read => was_touched && !has_changed && touch(self).is_none_or(|it| it.reads),
            WatchKind::Access => was_touched || has_changed,
        };
        if !is_hit {
            return Ok(None);
        }
        let scope = Scope { debuggee: &self.debuggee, process, frame: None };
        let [old_text, new_text] =
            old.last.change_to(&new, &mut Renderer::new(scope, self.options.format));
        let detail = Detail::Watchpoint {
            access: old.kind(),
            hardware: old.is_hardware(),
            expression: old.text,
            old: has_changed.then_some(old_text),
            new: new_text,
            instruction: None,
        };
        let Some(mut hit) = self.count_hit(number, thread, process, detail)? else {
            return Ok(None);
        };
        if let Some(touch) = touch(self).filter(|touch| !touch.lanes.is_empty())
            && let Detail::Watchpoint { instruction, .. } = &mut hit.detail
        {
            (*instruction, hit.lanes) = (Some(touch.mnemonic), touch.lanes);
        }
        Ok(Some(hit))
    }

    /// How the instruction that has just run touched `memory`, if that can be told.
    fn last_touch(
        &self,
        thread: ThreadId,
        process: ProcessId,
        memory: Range<Address>,
    ) -> Option<Touch> {
        let recorded = self.debuggee.before_last_move(thread);
        let is_recorded = recorded.is_some();
        let cpu = recorded.or_else(|| self.debuggee.target().cpu_state(thread).ok())?;
        let pc = Address(cpu.general[General::Rip]);
        // A watch can fire in the middle of a gather or scatter, with the pc still on it.
        let here =
            self.debuggee.instruction_at(process, pc).filter(|it| is_recorded || it.is_vsib());
        let before = self.debuggee.instruction_before(process, pc).filter(|_| !is_recorded);
        before.into_iter().chain(here).find_map(|instruction| {
            memory_operands(&instruction, &cpu)?.into_iter().find_map(|operand| {
                // A gather or scatter clears the mask bit of each lane that it has done.
                let touching = operand.lanes.iter().enumerate().filter(|(_, lane)| {
                    let start = Address(lane.address);
                    lane.enabled != (operand.shape == Shape::Indexed && !is_recorded)
                        && start < memory.end
                        && memory.start < start + operand.element_size
                });
                let mut lanes: Vec<_> = touching.map(|lane| lane.0).collect();
                lanes.first()?;
                lanes.retain(|_| operand.shape != Shape::Scalar);
                Some(Touch { mnemonic: mnemonic(&instruction), reads: operand.reads, lanes })
            })
        })
    }
}

struct Touch {
    mnemonic: String,
    reads: bool,
    lanes: Vec<usize>,
}
