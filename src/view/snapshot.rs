//! All that the panes show of a session at one moment. It can be sent to another thread, and
//! holds only those rows of long lists that are on the screen.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use lanedb_arch::decode::register_uses;
use lanedb_arch::register::{General, Register};

use super::{
    BreakpointView, FrameView, LaneTable, ListingLine, RegisterView, ThreadView, file_name,
};
use crate::control::Reason;
use crate::debuggee::{Code, Frame};
use crate::diagnose::Finding;
use crate::source::SourceText;
use crate::symbols::SourceLine;
use crate::{Address, Session};

/// The rows of each long list that an interface has a use for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    pub assembly: Range<usize>,
    pub registers: Range<usize>,
    pub stack: Range<usize>,
    pub threads: Range<usize>,
}

/// Parts of a long list.
#[derive(Clone, Debug)]
pub struct Rows<T> {
    /// The length of the list. For a stack, as far as it has been unwound.
    pub total: usize,
    /// The row that is selected, or where the program stands.
    pub current: Option<usize>,
    known: BTreeMap<usize, T>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { total: 0, current: None, known: BTreeMap::new() }
    }
}

impl<T> Rows<T> {
    /// Loads the `wanted` rows, and as many around the current one, to which the view may jump.
    fn load(
        total: usize,
        current: Option<usize>,
        wanted: &Range<usize>,
        load: impl Fn(Range<usize>) -> Vec<T>,
    ) -> Self {
        let reach = wanted.len() / 2;
        let near = current.map_or(0..0, |row| row.saturating_sub(reach)..row + reach);
        let before = near.start..near.end.min(wanted.start);
        let after = near.start.max(wanted.end)..near.end;
        let parts = [before, wanted.clone(), after].map(|part| part.start..part.end.min(total));
        let parts = parts.into_iter().filter(|part| !part.is_empty());
        Self {
            total,
            current,
            known: parts.flat_map(|part| part.clone().zip(load(part))).collect(),
        }
    }

    /// `None` for a row that was not asked for.
    pub fn get(&self, row: usize) -> Option<&T> {
        self.known.get(&row)
    }
}

/// A source file, and the line in it where the program stands or will start.
#[derive(Clone, Debug)]
pub struct SourceView {
    pub place: SourceLine,
    /// `None` if the file cannot be found.
    pub text: Option<Arc<SourceText>>,
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The name of the program's file.
    pub program: Option<String>,
    /// The selected frame. `None` if there is no process.
    pub frame: Option<FrameView>,
    /// Whether there is a process that would be killed if the session ended.
    pub is_launched: bool,
    pub has_crashed: bool,
    /// Whether the next command would go into a block that is still open.
    pub is_in_block: bool,
    pub source: Option<SourceView>,
    /// The function of the selected frame, or else the main function.
    pub assembly: Rows<ListingLine>,
    pub registers: Rows<RegisterView>,
    /// How many of the first registers are those that the current instruction uses.
    pub registers_in_use: usize,
    /// The operands of the current instruction, and what it does wrong.
    pub lanes: Option<LaneTable>,
    pub finding: Finding,
    pub stack: Rows<FrameView>,
    pub threads: Rows<ThreadView>,
    pub breakpoints: Vec<BreakpointView>,
}

impl Session {
    /// The work grows with what is `wanted`, not with the depth of the stack or the threads.
    pub fn snapshot(&mut self, wanted: &Wanted) -> Snapshot {
        let is_launched = self.debuggee.is_live() && !self.debuggee.target().is_attached();
        let common = Snapshot {
            program: self.program.as_ref().map(|program| file_name(&program.path)),
            is_launched,
            is_in_block: self.is_in_block(),
            breakpoints: self.breakpoint_views(),
            ..Snapshot::default()
        };
        match self.frame() {
            Ok(frame) => self.snapshot_at(&frame, wanted, common),
            Err(_) => self.snapshot_at_rest(wanted, common),
        }
    }

    fn snapshot_at(&self, frame: &Frame, wanted: &Wanted, common: Snapshot) -> Snapshot {
        let reason = self.stop.as_ref().map(|stop| &stop.reason);
        let (lanes, finding) = match (frame.call_index == 0).then(|| self.why()) {
            Some(Ok(why)) => (why.table, why.finding),
            _ => (self.current_lanes().ok().flatten(), Finding::default()),
        };
        let (registers, registers_in_use) = self.registers_by_use(frame);
        Snapshot {
            frame: Some(self.frame_view(frame)),
            has_crashed: matches!(reason, Some(Reason::Signal { signal, .. }) if signal.is_crash()),
            source: frame.source.clone().map(|place| self.source_view(place)),
            assembly: self.assembly_rows(frame.call.pc, &wanted.assembly),
            registers: Rows::load(registers.len(), Some(0), &wanted.registers, |rows| {
                self.register_views(frame, &registers[rows]).unwrap_or_default()
            }),
            registers_in_use,
            lanes,
            finding,
            stack: self.stack_rows(frame, &wanted.stack),
            threads: self.thread_rows(frame, &wanted.threads),
            ..common
        }
    }

    fn snapshot_at_rest(&self, wanted: &Wanted, common: Snapshot) -> Snapshot {
        let modules = self.debuggee.modules(self.process());
        let main = self.main_location().sites(&modules).into_iter().next();
        let start = main.as_ref().map(|site| site.address).or(modules.main().map(|m| m.entry()));
        Snapshot {
            source: main.and_then(|site| site.source).map(|place| self.source_view(place)),
            assembly: start.map(|at| self.assembly_rows(at, &wanted.assembly)).unwrap_or_default(),
            ..common
        }
    }

    fn source_view(&self, place: SourceLine) -> SourceView {
        SourceView { text: self.sources.get(&place.file), place }
    }

    fn assembly_rows(&self, pc: Address, wanted: &Range<usize>) -> Rows<ListingLine> {
        let code = self.debuggee.code_around(self.process(), pc);
        Rows::load(code.instructions.len(), code.index_of(pc), wanted, |rows| {
            let instructions = code.instructions[rows].to_vec();
            let part = Code { start: code.start, bytes: code.bytes.clone(), instructions };
            self.listing(self.process(), &part, true)
        })
    }

    /// The registers, with those of the current instruction first, and the number of those.
    fn registers_by_use(&self, frame: &Frame) -> (Vec<Register>, usize) {
        let is_segment = |word: &General| {
            use General::*;
            matches!(word, Cs | Ss | Ds | Es | Fs | Gs | FsBase | GsBase)
        };
        let general = General::LISTED.into_iter().filter(|word| !is_segment(word));
        let vector = self.debuggee.target().vector_state(frame.thread);
        let all = general.map(Register::from).chain(vector.iter().flat_map(|v| v.registers()));
        let instruction = self.debuggee.instruction_at(frame.process, frame.call.pc);
        let uses = instruction.as_ref().map(register_uses).unwrap_or_default();
        let (used, others): (Vec<_>, Vec<_>) =
            all.partition(|&register| uses.iter().any(|used| used.register.overlaps(register)));
        ([&used[..], &others].concat(), used.len())
    }

    fn stack_rows(&self, frame: &Frame, wanted: &Range<usize>) -> Rows<FrameView> {
        // Looking twice as far as is wanted takes a view to the end of any stack in a few steps.
        let (mut total, mut limit) = (frame.level + 1, 2 * wanted.end.max(frame.level + 1));
        while total < limit {
            let level = total.midpoint(limit);
            match self.debuggee.frame(frame.thread, level) {
                Ok(_) => total = level + 1,
                Err(_) => limit = level,
            }
        }
        Rows::load(total, Some(frame.level), wanted, |levels| {
            let frames = self.debuggee.frames(frame.thread, levels).unwrap_or_default();
            frames.iter().map(|frame| self.frame_view(frame)).collect()
        })
    }

    fn thread_rows(&self, frame: &Frame, wanted: &Range<usize>) -> Rows<ThreadView> {
        let threads = self.debuggee.target().threads();
        let current = threads.iter().position(|thread| thread.id == frame.thread);
        Rows::load(threads.len(), current, wanted, |rows| {
            threads[rows].iter().map(|&thread| self.thread_view(thread, true)).collect()
        })
    }
}
