//! Stacks as the user sees them: each inlined call is a frame of its own.

use std::ops::Range;
use std::path::Path;

use lanedb_arch::register::General;
use rustc_hash::FxHashMap;

use super::Debuggee;
use crate::error::error;
use crate::symbols::{Function, Modules, SourceLine};
use crate::unwind::{CallFrame, FrameRegisters, Stack, StackEnd, tail_calls};
use crate::{Address, Error, ProcessId, Result, ThreadId};

#[rustfmt::skip]
const RUNTIME_LIBRARIES: [&str; 14] = [
    "[vdso]", "ld", "libc", "libm", "libmvec", "libpthread", "libgcc_s", "libstdc++", "libc++", "libc++abi",
    "libgfortran", "libgomp", "libomp", "libasan",
];

/// In a static program, only their names tell the C library's functions. gfortran's also start
/// with two underscores.
fn is_of_c_library(symbol: &str) -> bool {
    let plain =
        ["abort", "raise", "gsignal", "malloc", "malloc_printerr", "realloc", "free", "cfree"];
    let is_reserved = ["__", "_int_", "_IO_"].iter().any(|start| symbol.starts_with(start));
    plain.contains(&symbol) || is_reserved && !symbol.contains("_MOD_")
}

/// One function on a stack.
#[derive(Clone)]
pub struct Frame {
    /// 0 for the innermost.
    pub level: usize,
    pub thread: ThreadId,
    pub process: ProcessId,
    /// The real call that holds this frame, and its position among the real calls. A tail call
    /// has the position of its caller.
    pub call: CallFrame,
    pub call_index: usize,
    /// How many functions deep this frame is within that call: 1 for the real function, and 0
    /// where there is no debug information.
    pub depth: usize,
    pub function: Option<Function>,
    pub source: Option<SourceLine>,
    /// Whether the pc is where this frame's line starts, or stands for an inlined call.
    pub is_at_line_start: bool,
    /// Where names are looked up, if they keep the meaning that they had at another place.
    pub names_from: Option<Address>,
}

/// Tells one activation of a function from all others, for as long as it lasts.
#[derive(Clone, PartialEq, Eq)]
pub struct FrameId {
    pub cfa: Option<Address>,
    pub function: Option<Function>,
}

impl Frame {
    /// The address whose blocks decide what names mean.
    pub fn naming_pc(&self) -> Address {
        self.names_from.unwrap_or_else(|| self.call.lookup_pc())
    }

    pub fn id(&self) -> FrameId {
        FrameId { cfa: self.call.cfa, function: self.function.clone() }
    }

    pub fn is_inlined(&self) -> bool {
        self.depth > 1
    }

    /// The position of the real call whose return is this frame's.
    pub fn returning_call(&self) -> usize {
        self.call_index - usize::from(self.call.is_tail_call)
    }

    /// Whether this is the body of an intrinsic, which is no code of the user's.
    pub fn is_intrinsic(&self) -> bool {
        self.source.as_ref().is_some_and(SourceLine::is_intrinsic_header)
    }
}

/// The number of `scopes` that remain once the intrinsics inlined into them are left out.
pub fn without_intrinsics(scopes: &[Function]) -> usize {
    let is_users = |function: &Function| {
        !function.is_inlined() || !function.declared_at().is_some_and(|at| at.is_intrinsic_header())
    };
    let first_intrinsic = scopes.iter().position(|function| !is_users(function));
    first_intrinsic.unwrap_or(scopes.len())
}

/// Whether this is Rust's `main` or Fortran's `program`, which a C `main` calls.
fn is_main_program(frame: &Frame) -> bool {
    frame
        .function
        .as_ref()
        .is_some_and(|f| f.die().inherited_attr(gimli::DW_AT_main_subprogram).is_some())
}

/// gcc moves the unlikely parts of a function, such as its handlers, to a symbol of their own.
fn is_in_main(pc: Address, modules: &Modules) -> bool {
    modules.symbol_at(pc).is_some_and(|symbol| matches!(symbol.raw, "main" | "main.cold"))
}

pub(super) struct ThreadStack {
    process: ProcessId,
    calls: Stack,
    frames: Vec<Frame>,
    is_complete: bool,
    /// By return address and callee. Deep stacks repeat few of them.
    tail_calls: FxHashMap<(Address, Address), Vec<Address>>,
    /// The levels of the frames that a return address has given, which recursion gives again.
    levels_of: FxHashMap<Address, Range<usize>>,
}

impl Debuggee {
    /// The name of the frame's function, from debug information or else from a symbol.
    pub fn function_name(&self, frame: &Frame) -> Option<String> {
        let symbol = || Some(self.modules(frame.process).symbol_at(frame.call.lookup_pc())?.name());
        frame.function.as_ref().map(|function| function.name()).or_else(symbol)
    }

    /// Says how many of the functions at the thread's pc count as entered, until it moves. At the
    /// first instruction of an inlined call, that depends on how the thread got there.
    pub(crate) fn set_shown_depth(&mut self, thread: ThreadId, pc: Address, depth: usize) {
        self.shown_depths.insert(thread, (pc, depth));
        self.stacks.get_mut().remove(&thread);
    }

    fn with_stack<T>(
        &self,
        thread: ThreadId,
        work: impl FnOnce(&mut ThreadStack, &Modules) -> T,
    ) -> Result<T> {
        let known = self.stacks.borrow_mut().remove(&thread);
        let mut stack = known.map_or_else(|| self.new_stack(thread), Ok)?;
        let modules = self.modules(stack.process);
        let result = work(&mut stack, &modules);
        self.stacks.borrow_mut().insert(thread, stack);
        Ok(result)
    }

    fn new_stack(&self, thread: ThreadId) -> Result<ThreadStack> {
        let process = self.target.thread(thread).ok_or(Error::NotRunning)?.process;
        let state = self.target.general_state(thread)?;
        let registers = FrameRegisters::new(General::INTEGER.map(|register| state[register]));
        let calls = Stack::new(Address(state[General::Rip]), registers);
        let (frames, tail_calls, levels_of) = Default::default();
        Ok(ThreadStack { process, calls, frames, is_complete: false, tail_calls, levels_of })
    }

    /// The real call at `index`, without the work of finding its functions and lines.
    pub fn call_frame(&self, thread: ThreadId, index: usize) -> Result<Option<CallFrame>> {
        self.with_stack(thread, |stack, modules| {
            stack.calls.frame(index, modules, &self.memory(stack.process)).cloned()
        })
    }

    /// Unwinds until there are `count` frames, or no more, and shows them to `work`.
    fn with_frames<T>(
        &self,
        thread: ThreadId,
        count: usize,
        work: impl FnOnce(&[Frame]) -> T,
    ) -> Result<T> {
        self.with_stack(thread, |stack, modules| {
            while stack.frames.len() < count && !stack.is_complete {
                self.add_call(thread, stack, modules);
            }
            work(&stack.frames[..count.min(stack.frames.len())])
        })
    }

    /// How many frames the thread has, counted no further than `most`.
    pub fn depth(&self, thread: ThreadId, most: usize) -> Result<usize> {
        self.with_frames(thread, most, <[Frame]>::len)
    }

    /// The frames at `levels` that exist. The stack is unwound no further than that.
    pub fn frames(&self, thread: ThreadId, levels: Range<usize>) -> Result<Vec<Frame>> {
        self.with_frames(thread, levels.end, |frames| {
            frames.get(levels.start..).unwrap_or_default().to_vec()
        })
    }

    pub fn frame(&self, thread: ThreadId, level: usize) -> Result<Frame> {
        let frame =
            self.with_frames(thread, level.saturating_add(1), |frames| frames.get(level).cloned())?;
        frame.ok_or_else(|| error!(NotFound, "no frame at level {level}"))
    }

    /// A frame at `pc` of which nothing else is known, in which names can be looked up.
    pub fn imagined_frame(
        &self,
        process: ProcessId,
        pc: Address,
        depth: Option<usize>,
    ) -> Option<Frame> {
        let modules = self.modules(process);
        let call = Stack::new(pc, FrameRegisters::default())
            .frame(0, &modules, &self.memory(process))?
            .clone();
        let scopes = modules.scopes_at(pc);
        let depth = depth.map_or(usize::MAX, |depth| depth.max(1)).min(without_intrinsics(&scopes));
        let function = scopes[..depth].last().cloned();
        // As in a frame that has made a call, no register is saved.
        Some(Frame {
            level: 1,
            thread: ThreadId(0),
            process,
            call,
            call_index: 1,
            depth,
            function,
            source: None,
            is_at_line_start: false,
            names_from: None,
        })
    }

    /// The frames of a stack of which only the return addresses are left, in the process of `peer`.
    pub fn past_frames(&self, peer: &Frame, return_addresses: &[Address]) -> Vec<Frame> {
        let (modules, calls) =
            (self.modules(peer.process), Stack::new(Address(0), FrameRegisters::default()));
        let (process, (frames, tail_calls, levels_of)) = (peer.process, Default::default());
        let mut stack =
            ThreadStack { process, calls, frames, is_complete: true, tail_calls, levels_of };
        for (index, &pc) in return_addresses.iter().enumerate() {
            self.add_functions(peer.thread, &mut stack, &modules, &CallFrame::past(pc), index + 1);
        }
        let is_in_main =
            |frame: &Frame| is_in_main(frame.call.lookup_pc(), &modules) && !frame.is_inlined();
        let last =
            stack.frames.iter().position(|frame| is_main_program(frame) || is_in_main(frame));
        stack.frames.truncate(last.map_or(usize::MAX, |last| last + 1));
        stack.frames
    }

    /// Whether the frame is in the C library or a language's runtime, and so not the user's.
    pub fn is_in_runtime(&self, frame: &Frame) -> bool {
        let module = self.module_at(frame.process, frame.call.lookup_pc());
        let name = module.as_ref().and_then(|module| {
            module.image.path().file_name()?.to_str()?.split(['.', '-']).next().map(String::from)
        });
        let is_standard = |source: &SourceLine| {
            ["/rustc", "library"].iter().any(|root| source.file.starts_with(root))
                || is_standard_header(&source.file)
        };
        let is_linked_in = || {
            let symbol =
                module.as_ref().and_then(|module| module.symbol_at(frame.call.lookup_pc()));
            symbol.is_some_and(|symbol| is_of_c_library(symbol.raw) || symbol.is_standard())
        };
        name.is_some_and(|name| RUNTIME_LIBRARIES.contains(&&*name))
            || frame.source.as_ref().map_or_else(is_linked_in, is_standard)
    }

    /// The innermost frame for which `is_wanted` holds.
    pub fn find_frame(
        &self,
        thread: ThreadId,
        is_wanted: impl Fn(&Frame) -> bool,
    ) -> Option<Frame> {
        (0..).map_while(|level| self.frame(thread, level).ok()).find(is_wanted)
    }

    /// Why the stack could not be unwound further, if it has been unwound that far.
    pub fn stack_problem(&self, thread: ThreadId) -> Option<String> {
        let stacks = self.stacks.borrow();
        match stacks.get(&thread).filter(|stack| stack.is_complete)?.calls.end()? {
            StackEnd::Corrupt(reason) => Some(reason.clone()),
            StackEnd::Outermost => None,
        }
    }

    fn add_call(&self, thread: ThreadId, stack: &mut ThreadStack, modules: &Modules) {
        let process = stack.process;
        let call_index = stack.frames.last().map_or(0, |frame| frame.call_index + 1);
        let Some(call) = stack.calls.frame(call_index, modules, &self.memory(process)).cloned()
        else {
            stack.is_complete = true;
            return;
        };
        let callee = stack.frames.last().and_then(|frame| frame.function.clone());
        if let Some(entry) = callee.filter(|_| call.is_return_address).map(|f| f.entry()) {
            let find = || tail_calls(call.pc, entry, modules, &self.memory(process));
            for pc in stack.tail_calls.entry((call.pc, entry)).or_insert_with(find).clone() {
                self.add_functions(thread, stack, modules, &call.tail_call(pc), call_index);
            }
        }
        if let Some(levels) = stack.levels_of.get(&call.pc).filter(|_| call.is_return_address) {
            for earlier in levels.clone() {
                let Frame { depth, ref function, ref source, is_at_line_start, .. } =
                    stack.frames[earlier];
                let (level, call) = (stack.frames.len(), call.clone());
                let (function, source) = (function.clone(), source.clone());
                stack.frames.push(Frame {
                    level,
                    thread,
                    process,
                    call,
                    call_index,
                    depth,
                    function,
                    source,
                    is_at_line_start,
                    names_from: None,
                });
            }
            return;
        }
        let first = stack.frames.len();
        self.add_functions(thread, stack, modules, &call, call_index);
        // As in gdb, the runtime's start-up code below the main function is left out.
        if let Some(at) = stack.frames[first..].iter().position(is_main_program) {
            stack.frames.truncate(first + at + 1);
            stack.is_complete = true;
        } else if is_in_main(call.lookup_pc(), modules) {
            stack.is_complete = !self.is_called_by_program(stack, call_index, modules);
        } else if call.is_return_address {
            stack.levels_of.insert(call.pc, first..stack.frames.len());
        }
    }

    /// Adds a frame for the function of `call`, and for each that is inlined at its pc.
    fn add_functions(
        &self,
        thread: ThreadId,
        stack: &mut ThreadStack,
        modules: &Modules,
        call: &CallFrame,
        call_index: usize,
    ) {
        let (process, pc) = (stack.process, call.lookup_pc());
        let scopes = modules.scopes_at(pc);
        let row = modules.line_at(pc);
        let line = call.is_return_address.then(|| modules.at(pc)?.line_of_call(pc)).flatten();
        let line = line.or_else(|| Some(row.as_ref()?.source.clone()));
        let line = line.or_else(|| modules.at(pc)?.line_before(pc));
        // gcc leaves an intrinsic's line on code that it no longer counts as inlined.
        let is_stray = line.as_ref().is_some_and(SourceLine::is_intrinsic_header)
            && without_intrinsics(&scopes) == scopes.len();
        let own_line = || modules.at(pc)?.last_own_line(modules.code_range(pc)?.start..=pc);
        let line = is_stray.then(own_line).flatten().or(line);
        let shown = self.shown_depths.get(&thread).filter(|&&(at, _)| call_index == 0 && at == pc);
        let innermost =
            shown.map_or(scopes.len(), |shown| shown.1.max(1)).min(without_intrinsics(&scopes));
        for depth in (innermost.min(1)..=innermost).rev() {
            let inner_call = scopes.get(depth).filter(|_| depth > 0);
            let starts_row =
                row.as_ref().is_some_and(|row| row.range.start == call.pc && row.is_statement);
            stack.frames.push(Frame {
                level: stack.frames.len(),
                thread,
                process,
                call: call.clone(),
                call_index,
                depth,
                function: depth.checked_sub(1).map(|index| scopes[index].clone()),
                source: inner_call.map_or(line.clone(), Function::call_site),
                is_at_line_start: depth < innermost
                    || !call.is_return_address
                        && (starts_row || inner_call.is_some_and(|f| f.entry() == pc)),
                names_from: None,
            });
        }
    }

    fn is_called_by_program(
        &self,
        stack: &mut ThreadStack,
        index: usize,
        modules: &Modules,
    ) -> bool {
        let caller = stack.calls.frame(index + 1, modules, &self.memory(stack.process));
        caller.is_some_and(|caller| is_in_main(caller.lookup_pc(), modules))
    }
}

/// Whether it is a header of the C++ library. Each compiler has its own way there, such as clang's
/// `/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12`.
fn is_standard_header(file: &Path) -> bool {
    let ends = ["include/c++", "include/x86_64-linux-gnu/c++"];
    let is_version = |name: &str| name == "v1" || name.starts_with(|c: char| c.is_ascii_digit());
    file.ancestors().any(|folder| {
        folder.file_name().and_then(|it| it.to_str()).is_some_and(is_version)
            && folder.parent().is_some_and(|it| ends.iter().any(|end| it.ends_with(end)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn standard_headers_are_known_by_each_compilers_path() {
        let is_standard = |file| is_standard_header(Path::new(file));
        assert!(is_standard("/usr/include/c++/12/bits/stl_vector.h"));
        assert!(is_standard(
            "/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/array"
        ));
        assert!(is_standard("/usr/lib/llvm-19/bin/../include/c++/v1/vector"));
        assert!(!is_standard("/home/me/c++/12/main.cc"));
        assert!(!is_standard("/home/me/tool/include/c++/grid.h"));
    }
}
