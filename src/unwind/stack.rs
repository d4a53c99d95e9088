//! The frames of one stopped thread.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::frame::RIP;
use super::guess::{Guesser, Layout};
use super::rules::Rules;
use super::{CallFrame, FrameRegisters, signal};
use crate::Address;
use crate::symbols::{Modules, UnwindRow};
use crate::target::Memory;

/// Why a stack has no more frames.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StackEnd {
    /// The thread started in the last frame.
    Outermost,
    /// The last frame's caller cannot be found, for this reason.
    Corrupt(String),
}

impl StackEnd {
    pub(super) fn corrupt(reason: &str) -> Self {
        Self::Corrupt(reason.into())
    }
}

/// What the code at one address says about its frame.
#[derive(Clone)]
enum Code {
    Described(Arc<UnwindRow>),
    SignalTrampoline,
    Unknown,
}

/// The way from the last frame to its caller.
#[derive(Clone)]
enum CallerRule {
    Rules(Arc<UnwindRow>),
    Signal,
    Guess(Layout),
    End(StackEnd),
}

/// A thread's call frames, innermost first, unwound as far as they have been asked for.
#[derive(Clone)]
pub struct Stack {
    frames: Vec<CallFrame>,
    /// `None` until the first frame has been examined.
    step: Option<CallerRule>,
    /// By pc and whether it is a return address. Deep stacks repeat few of them.
    code: FxHashMap<(Address, bool), Code>,
    /// The stack pointers of frames that lie no further out than their callees.
    stack_switches: FxHashSet<Option<Address>>,
}

impl Stack {
    /// The stack of a thread that stands at `pc`. Nothing is read yet.
    pub fn new(pc: Address, registers: FrameRegisters) -> Self {
        Self {
            frames: vec![CallFrame::new(pc, registers)],
            step: None,
            code: FxHashMap::default(),
            stack_switches: FxHashSet::default(),
        }
    }

    /// The frame `index` calls out from the innermost, or `None` past the end.
    pub fn frame(
        &mut self,
        index: usize,
        modules: &Modules,
        memory: &dyn Memory,
    ) -> Option<&CallFrame> {
        if self.step.is_none() {
            self.examine_last(modules, memory);
        }
        while self.frames.len() <= index && self.end().is_none() {
            match self.find_caller(memory) {
                Ok(caller) => {
                    self.frames.push(caller);
                    self.examine_last(modules, memory);
                }
                Err(end) => self.step = Some(CallerRule::End(end)),
            }
        }
        self.frames.get(index)
    }

    /// Why the stack ends, once unwinding has got there.
    pub fn end(&self) -> Option<&StackEnd> {
        match &self.step {
            Some(CallerRule::End(end)) => Some(end),
            _ => None,
        }
    }

    /// Completes the last frame and decides how to leave it.
    fn examine_last(&mut self, modules: &Modules, memory: &dyn Memory) {
        let Some(frame) = self.frames.last_mut() else { return };
        let code = self.code.entry((frame.pc, frame.is_return_address)).or_insert_with(|| {
            if signal::is_trampoline(frame.pc, modules, memory) {
                return Code::SignalTrampoline;
            }
            let pc = frame.lookup_pc();
            let row = modules.at(pc).and_then(|module| module.unwind_row(pc));
            row.map_or(Code::Unknown, |row| Code::Described(row.into()))
        });
        let (cfa, is_signal_trampoline, step) = match code {
            Code::Described(row) => (
                Rules { row, frame, memory }.cfa(),
                row.is_signal_trampoline,
                CallerRule::Rules(row.clone()),
            ),
            Code::SignalTrampoline => (signal::cfa(frame, memory), true, CallerRule::Signal),
            Code::Unknown if is_loader_entry(frame.lookup_pc(), modules) => {
                (None, false, CallerRule::End(StackEnd::Outermost))
            }
            Code::Unknown => match (Guesser { frame, modules, memory }).layout() {
                Ok(layout) => (Some(layout.cfa), false, CallerRule::Guess(layout)),
                Err(end) => (None, false, CallerRule::End(end)),
            },
        };
        frame.cfa = cfa;
        frame.is_signal_trampoline = is_signal_trampoline;
        // The kernel made up this return address: no call comes before it.
        frame.is_return_address &= !is_signal_trampoline;
        self.step = Some(step);
    }

    fn find_caller(&mut self, memory: &dyn Memory) -> Result<CallFrame, StackEnd> {
        let (Some(frame), Some(step)) = (self.frames.last(), &self.step) else {
            return Err(StackEnd::Outermost);
        };
        let caller = match step {
            CallerRule::Rules(row) => Rules { row, frame, memory }.caller(),
            CallerRule::Signal => signal::interrupted(frame, memory),
            CallerRule::Guess(layout) => layout.caller(frame, memory),
            CallerRule::End(end) => Err(end.clone()),
        }?;
        if caller.is_return_address && caller.pc == Address(0) {
            return Err(StackEnd::Outermost);
        }
        // Each ordinary step uses up stack, so the walk ends. A signal may come from another
        // stack, and a running function may be amid a longjmp or hold its return address in a
        // register; those steps are allowed once for each place.
        let (inner, outer) = (frame.stack_pointer(), caller.stack_pointer());
        if outer <= inner || caller.saved_at(RIP) < inner {
            if frame.is_return_address {
                return Err(StackEnd::corrupt("the caller's frame lies inside this one"));
            }
            if !self.stack_switches.insert(outer) {
                return Err(StackEnd::corrupt("the frames form a cycle"));
            }
        }
        Ok(caller)
    }
}

/// glibc's loader starts with code that nobody has called, and that has no information to say so.
fn is_loader_entry(pc: Address, modules: &Modules) -> bool {
    modules.at(pc).is_some_and(|module| pc == Address(module.image.entry().0) + module.bias)
        || modules.symbol_at(pc).is_some_and(|s| matches!(s.raw, "_start" | "_dl_start_user"))
}
