//! Running a recording backwards: by instructions, by lines, and out of calls.

use std::collections::BTreeSet;

use iced_x86::{Code, FlowControl, Instruction};
use lanedb_arch::register::General;

use crate::Address;
use crate::debuggee::Frame;
use crate::debugger::Reason;
use crate::debugger::execution::runner::{Arrival, Plan, RunResult, Runner};
use crate::debugger::execution::skip::Skipping;
use crate::record::Course;
use crate::symbols::{Function, SourceLine};
use crate::target::Memory;

/// The line that an address belongs to, for a step that does not look into every inlined call.
#[derive(PartialEq)]
struct Place {
    scopes: Vec<Function>,
    line: Option<SourceLine>,
}

/// One step back by a line.
struct ReverseStep {
    start: Place,
    enters_calls: bool,
    needs_source: bool,
}

impl Runner<'_> {
    fn go_back(&mut self, course: Course, single_step: bool) -> RunResult<()> {
        self.debugger.debuggee.recording()?.course = course;
        while self.follow(&Plan { single_step, ..Plan::default() })? != Arrival::Stepped {}
        Ok(())
    }

    /// Goes back to the instruction that made the call whose frame address is `call`.
    fn go_back_out_of(&mut self, call: Address) -> RunResult<()> {
        if !self.has_stepped_watch() {
            return self.go_back(Course::BackOutOf(call), false);
        }
        loop {
            self.go_back(Course::Back, true)?;
            if self.debugger.debuggee.target().general_state(self.thread)?[General::Rsp] >= call.0 {
                return Ok(());
            }
        }
    }

    /// Goes back for as long as the thread is in calls below `frame`, or in a signal handler.
    fn go_back_to_frame(&mut self, frame: Address) -> RunResult<()> {
        while let Some(deeper) = Some(self.frame_address()?).filter(|&now| now < frame) {
            self.go_back_out_of(deeper)?;
        }
        Ok(())
    }

    /// `reverse-continue`.
    pub fn run_backwards(&mut self) -> RunResult<Reason> {
        let single_step = self.has_stepped_watch();
        loop {
            self.go_back(Course::Back, single_step)?;
        }
    }

    /// `reverse-stepi` and `reverse-nexti`.
    pub fn step_instructions_back(&mut self, count: u64, over_calls: bool) -> RunResult<Reason> {
        let start = self.innermost_frame()?;
        for _ in 0..count {
            let frame = over_calls.then(|| self.frame_address()).transpose()?;
            self.go_back(Course::Back, true)?;
            self.go_back_to_frame(frame.unwrap_or_default())?;
        }
        self.stepped_from(&start)
    }

    /// `reverse-finish`: goes back to where the frame at `level` was called.
    pub fn finish_backwards(&mut self, level: usize) -> RunResult<Reason> {
        let frame = self.debugger.debuggee.frame(self.thread, level)?;
        let call = self.debugger.debuggee.call_frame(self.thread, frame.returning_call())?;
        let own = call.and_then(|call| call.cfa).map_or_else(|| self.frame_address(), Ok)?;
        if !frame.is_inlined() || frame.call.is_tail_call {
            return self.go_back_out_of(own).map(|()| Reason::Arrived);
        }
        let modules = self.debugger.debuggee.modules(self.process);
        loop {
            self.go_back_to_frame(own)?;
            let is_inside =
                |pc| modules.scopes_at(pc).get(frame.depth - 1) == frame.function.as_ref();
            if self.previous_pc()?.is_some_and(|(before, _)| !is_inside(before)) {
                self.debugger.debuggee.set_shown_depth(self.thread, self.pc()?, frame.depth - 1);
                return Ok(Reason::Arrived);
            }
            self.go_back(Course::Back, true)?;
        }
    }

    /// `reverse-step` and `reverse-next`: goes back to where a line began, `count` times.
    pub fn step_lines_back(&mut self, count: u64, enters_calls: bool) -> RunResult<Reason> {
        let start = self.innermost_frame()?;
        for _ in 0..count {
            let frame = self.innermost_frame()?;
            self.step_line_back(&frame, enters_calls)?;
        }
        self.stepped_from(&start)
    }

    fn step_line_back(&mut self, from: &Frame, enters_calls: bool) -> RunResult<()> {
        let modules = self.debugger.debuggee.modules(self.process);
        let mut scopes = modules.scopes_at(from.call.pc);
        scopes.truncate(from.depth);
        let start = Place { scopes, line: from.source.clone() };
        let step = ReverseStep { start, enters_calls, needs_source: self.has_source(from) };
        // From the middle of a line the step goes to its start. From there it goes to another.
        let mut left = self.line_begun(&step)?.map(|place| (place, from.call.cfa));
        let mut frame = self.frame_address()?;
        let mut visited = BTreeSet::new();
        loop {
            if visited.insert((self.pc()?, frame)) || self.has_stepped_watch() {
                self.go_back(Course::Back, true)?;
            } else {
                self.go_back_out_of_loop(&step, frame)?;
                visited.clear();
            }
            let is_entered = |this: &Self| {
                let scopes = modules.scopes_at(this.pc()?);
                RunResult::Ok(
                    enters_calls && scopes.first().is_some_and(|f| !this.passes(&step, f)),
                )
            };
            while self.frame_address()? < frame && !is_entered(self)? {
                self.go_back_out_of(self.frame_address()?)?;
            }
            frame = self.frame_address()?;
            left.take_if(|left| left.1 != Some(frame));
            let begun = self.line_begun(&step)?;
            if let Some(place) = begun.filter(|place| left.as_ref().is_none_or(|l| l.0 != *place)) {
                self.debugger.debuggee.set_shown_depth(self.thread, self.pc()?, place.scopes.len());
                return Ok(());
            }
        }
    }

    /// Goes back to where the thread came into the present line, which has a loop. If the step enters
    /// calls, it goes no further than to behind the last of those.
    fn go_back_out_of_loop(&mut self, step: &ReverseStep, frame: Address) -> RunResult<()> {
        let (pc, modules) = (self.pc()?, self.debugger.debuggee.modules(self.process));
        let here = self.place_of(step, pc);
        let Some(function) = here.scopes.first() else { return self.go_back(Course::Back, true) };
        let prologue = function.entry()..modules.after_prologue(function.entry());
        let (mut plan, architecture) =
            (Plan::default(), self.debugger.debuggee.target().description().architecture);
        for range in function.ranges() {
            let memory = self.debugger.debuggee.memory(self.process);
            let code = memory.read_up_to(range.start, (range.end - range.start) as usize);
            let leads_in = |it: &Instruction| {
                let (address, is_call) =
                    (Address(it.ip()), it.is_call_near() || it.is_call_near_indirect());
                address == function.entry()
                    || prologue.contains(&address)
                    || step.enters_calls && is_call
                    || self.place_of(step, address) != here
            };
            plan.traps.extend(
                architecture
                    .instructions(&code, range.start.0)
                    .filter(leads_in)
                    .map(|it| Address(it.ip())),
            );
        }
        loop {
            self.debugger.debuggee.recording()?.course = Course::Back;
            self.follow(&plan)?;
            self.go_back_to_frame(frame)?;
            if plan.traps.contains(&self.pc()?) {
                break;
            }
        }
        if self.pc()? == function.entry() && prologue.is_empty() {
            return Ok(());
        }
        self.debugger.debuggee.recording()?.course = Course::Forward;
        self.step_instructions(1, true).map(drop)
    }

    /// Whether the step keeps out of `function`.
    fn passes(&self, step: &ReverseStep, function: &Function) -> bool {
        let sources = step.needs_source.then_some(&self.debugger.sources);
        let skipping = Skipping { skips: &self.debugger.options.skips, sources };
        let modules = self.debugger.debuggee.modules(self.process);
        // A lambda has no declaration.
        let source =
            function.declared_at().or_else(|| Some(modules.line_at(function.entry())?.source));
        skipping.skips(&|| function.name(), source.as_ref())
    }

    fn place_of(&self, step: &ReverseStep, pc: Address) -> Place {
        let modules = self.debugger.debuggee.modules(self.process);
        let mut scopes = modules.scopes_at(pc);
        let is_hidden = |depth: &usize| {
            step.start.scopes.get(*depth) != Some(&scopes[*depth])
                && (!step.enters_calls || self.passes(step, &scopes[*depth]))
        };
        let line = match (1..scopes.len()).find(is_hidden) {
            Some(depth) => scopes.split_off(depth)[0].call_site(),
            None => modules.line_at(pc).map(|row| row.source),
        };
        Place { scopes, line }
    }

    /// The line whose first instruction is the next to run, if there is one.
    fn line_begun(&mut self, step: &ReverseStep) -> RunResult<Option<Place>> {
        let (pc, modules) = (self.pc()?, self.debugger.debuggee.modules(self.process));
        if !modules.line_at(pc).is_some_and(|row| row.is_statement && row.range.start == pc) {
            return Ok(None);
        }
        let place = self.place_of(step, pc);
        let Some(function) = place.scopes.first().filter(|f| !self.passes(step, f)) else {
            // A function that is being stepped counts even if it is one to skip.
            let is_own = place.scopes.first() == step.start.scopes.first();
            return Ok(Some(place).filter(|_| is_own));
        };
        let body = modules.after_prologue(function.entry());
        if (function.entry()..body).contains(&pc) {
            return Ok(None);
        }
        let Some((before, callee)) = self.previous_pc()? else { return Ok(Some(place)) };
        // A step forwards stops here too, at the end of a prologue or of a call that it has entered.
        let is_entered = |pc| modules.scopes_at(pc).first().is_some_and(|f| !self.passes(step, f));
        let has_changed_frame = (function.entry()..body).contains(&before)
            || step.enters_calls && callee.is_some_and(is_entered);
        let earlier = self.place_of(step, self.statement_before(before, function));
        Ok(Some(place).filter(|place| has_changed_frame || earlier != *place))
    }

    /// An address in the last statement that starts at or before `pc`. The optimiser puts
    /// instructions of other lines in between, which begin nothing.
    fn statement_before(&self, pc: Address, function: &Function) -> Address {
        let modules = self.debugger.debuggee.modules(self.process);
        let rows =
            std::iter::successors(modules.line_at(pc), |row| modules.line_at(row.range.start - 1));
        let mut own =
            rows.take_while(|row| function.ranges().iter().any(|it| it.contains(&row.range.start)));
        own.find(|row| row.is_statement).map_or(pc, |row| pc.min(row.range.end - 1))
    }

    /// An address in the instruction that this frame ran last. If that was a call, also where the
    /// called function returned from.
    fn previous_pc(&mut self) -> RunResult<Option<(Address, Option<Address>)>> {
        let Some(before) = self.debugger.debuggee.recording()?.previous_registers(self.thread)?
        else {
            return Ok(None);
        };
        let before = Address(before[General::Rip]);
        let instruction = self.debugger.debuggee.instruction_at(self.process, before);
        // A signal handler returns through a system call.
        let has_returned = instruction.is_some_and(|instruction| {
            instruction.flow_control() == FlowControl::Return || instruction.code() == Code::Syscall
        });
        Ok(Some(if has_returned { (self.pc()? - 1, Some(before)) } else { (before, None) }))
    }
}
