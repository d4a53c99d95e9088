//! `why`: explaining a stop, lane by lane.

mod abort;
mod access;
mod alignment;
mod arithmetic;
mod checked_heap;
mod fate;
mod first_fault;
mod float_catch;
mod heap;
mod hints;
mod illegal;
mod intrinsic;
mod jump;
mod memory;
mod object;
mod origin;
mod overflow;
mod overrun;
mod variable;

pub use checked_heap::BlockHistory;
pub use float_catch::FloatCatch;
use hints::{Hint, Support};
use iced_x86::Instruction;
use lanedb_arch::access::{MemoryOperand, memory_operands};
use lanedb_arch::operands::Operands;
use lanedb_arch::state::CpuState;
use lanedb_arch::translate::layout::Violation;
use object::{Extent, Object};
pub use origin::{Origin, OriginStep};
use serde::Serialize;

use crate::debuggee::{Debuggee, Frame};
use crate::error::error;
use crate::signal::{Signal, SignalInfo};
use crate::target::Memory;
use crate::unwind::CallFrame;
use crate::{Address, Interrupter, Result, ThreadId};

/// The user's own code is looked for no further up the stack than this.
pub(crate) const FARTHEST_CALLER: usize = 64;

/// The kind of fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The stop is no fault.
    #[default]
    None,
    Unmapped,
    Protection,
    NonCanonical,
    Misaligned,
    Bus,
    /// What `catch overrun` finds: an access outside its object, or to a block that has been freed.
    Overrun,
    Freed,
    FpException,
    IntegerDivision,
    IllegalInstruction,
    /// An instruction that only the kernel may run.
    Privileged,
    StackOverflow,
    BadJump,
    Abort,
    /// A breakpoint instruction of the program's own.
    Trap,
    /// A system call that a seccomp filter forbids.
    SystemCall,
    /// A signal that no instruction raised.
    Sent,
    /// A fault that lanedb cannot explain.
    Unknown,
}

/// What became of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LaneState {
    Ok,
    Off,
    /// Below the first bad lane of a gather or scatter, where the mask no longer tells.
    DoneOrOff,
    Fault,
}

/// The verdict on one lane.
#[derive(Clone, Debug, Serialize)]
pub struct LaneVerdict {
    pub lane: usize,
    pub state: LaneState,
    pub index: Option<i64>,
    pub address: Option<Address>,
    pub outside_object: Option<bool>,
    /// What is wrong with the lane, if anything.
    pub reason: Option<String>,
}

/// What the analysis of one kind of fault finds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub cause: Cause,
    pub summary: String,
    pub lanes: Vec<LaneVerdict>,
    /// What the access was meant for.
    pub object: Option<Extent>,
    /// Where the bad index has come from, if the code proves it.
    pub origin: Option<String>,
    /// At most two: the best supported explanation, then a remark that holds whichever is right.
    pub hints: Vec<String>,
    /// That of a heap block which has been overrun.
    #[serde(skip)]
    pub history: BlockHistory,
    /// Whether a run with emulation would get past it.
    #[serde(skip)]
    pub can_be_emulated: bool,
    #[serde(skip)]
    candidates: Vec<Hint>,
    /// The memory operand that is at fault.
    #[serde(skip)]
    operand: Option<MemoryOperand>,
}

impl Finding {
    fn new(cause: Cause, summary: String) -> Self {
        Self { cause, summary, ..Self::default() }
    }

    /// With the advice that goes with this kind of fault.
    fn with_hint(self, text: impl Into<String>) -> Self {
        self.with_hints([Hint::new(Support::Pattern, text)])
    }

    fn with_hints(mut self, hints: impl IntoIterator<Item = Hint>) -> Self {
        self.candidates.extend(hints);
        self.hints = hints::choose(&self.candidates);
        self
    }

    fn faulting_lanes(&self) -> impl Iterator<Item = usize> {
        self.lanes.iter().filter(|lane| lane.state == LaneState::Fault).map(|lane| lane.lane)
    }
}

/// An instruction, with the registers and the memory that it runs on.
struct FaultContext<'a> {
    debuggee: &'a Debuggee,
    frame: &'a Frame,
    cpu: CpuState,
    /// `None` if the code cannot be read or decoded.
    instruction: Option<Instruction>,
    /// `None` if the instruction has not run yet.
    fault: Option<SignalInfo>,
    /// Whether searches are worth their time that would be too slow for each step of a loop.
    is_thorough: bool,
}

impl<'a> FaultContext<'a> {
    fn new(debuggee: &'a Debuggee, frame: &'a Frame, fault: Option<SignalInfo>) -> Result<Self> {
        let cpu = debuggee
            .cpu_state(frame)?
            .ok_or_else(|| error!("frame {} has lost its registers", frame.level))?;
        Ok(Self {
            debuggee,
            frame,
            cpu,
            instruction: debuggee.instruction_at(frame.process, frame.call.pc),
            fault,
            is_thorough: fault.is_some(),
        })
    }

    /// For a fault that has been examined already, to ask what led to it.
    fn after_fault(
        debuggee: &'a Debuggee,
        frame: &'a Frame,
        signal: Option<Signal>,
    ) -> Result<Self> {
        Self::new(
            debuggee,
            frame,
            signal.map(|signal| SignalInfo::new(signal, SignalInfo::FROM_KERNEL, 0)),
        )
    }

    fn is_k1om(&self) -> bool {
        self.debuggee.architecture() == lanedb_arch::Architecture::K1om
    }

    /// Whether the instruction was in a file that has not been found.
    fn lacks_code(&self) -> bool {
        let memory = self.debuggee.memory(self.frame.process);
        self.debuggee.target().description().is_core()
            && memory.read_up_to(self.frame.call.pc, 1).is_empty()
    }

    fn word(&self, address: Address) -> Option<Address> {
        self.debuggee.memory(self.frame.process).read_u64(address).ok().map(Address)
    }

    /// The real calls on the stack, from this one outwards.
    fn calls(&self) -> impl Iterator<Item = CallFrame> {
        let call = |index| self.debuggee.call_frame(self.frame.thread, index).ok()?;
        (self.frame.call_index..).take(FARTHEST_CALLER).map_while(call)
    }

    /// How the unit that holds `pc` was compiled, as far as its compiler says.
    fn producer_at(&self, pc: Address) -> Option<String> {
        let scopes = self.debuggee.modules(self.frame.process).scopes_at(pc);
        scopes.first()?.die().producer().map(String::from)
    }

    fn with_operands<T>(&self, work: impl FnOnce(Operands) -> Option<T>) -> Option<T> {
        let memory = self.debuggee.memory(self.frame.process);
        let read = |address, buffer: &mut [u8]| memory.read_exact(Address(address), buffer).is_ok();
        work(Operands { instruction: self.instruction.as_ref()?, cpu: &self.cpu, memory: &read })
    }

    /// What the instruction has done wrong, or is about to. `None` if its registers and memory do
    /// not bear the fault out.
    fn examine(&self) -> Option<Finding> {
        let Some(fault) = self.fault else {
            let finding = memory::examine(self);
            return Some(
                arithmetic::examine(self)
                    .filter(|_| finding.cause == Cause::None)
                    .unwrap_or(finding),
            );
        };
        match fault.signal() {
            Signal::SEGV | Signal::BUS => jump::examine(self)
                .or_else(|| overflow::examine(self))
                .or_else(|| {
                    Some(memory::examine(self)).filter(|finding| finding.cause != Cause::None)
                })
                .or_else(|| illegal::privileged(self)),
            Signal::FPE => arithmetic::examine(self),
            Signal::ILL if !self.lacks_code() => Some(illegal::examine(self)),
            _ => None,
        }
    }

    /// What can be said of a fault from its siginfo alone.
    fn as_reported(&self, fault: SignalInfo) -> Finding {
        match fault.signal() {
            Signal::TRAP => Finding::new(
                Cause::Trap,
                "the program has run a breakpoint instruction of its own".into(),
            ),
            Signal(libc::SIGSYS) => {
                let call = syscalls::Sysno::new(fault.0[3] as u32 as usize)
                    .map_or("a system call", |call| call.name());
                Finding::new(Cause::SystemCall, format!("a seccomp filter forbids {call}"))
            }
            _ => memory::at_reported_address(self).unwrap_or_else(|| {
                let lack = match self.instruction {
                    Some(_) if self.cpu.vector.is_none() => "the vector registers were not saved",
                    Some(it)
                        if self.debuggee.target().description().is_remote()
                            && memory_operands(&it, &self.cpu).is_none() =>
                    {
                        "the stub does not send all the registers that the instruction uses"
                    }
                    Some(_) => "the instruction's operands do not explain it",
                    None if self.lacks_code() => {
                        "the core does not hold the instruction: name the program with `file \
                         PROGRAM`, or its libraries' folder with `set sysroot`"
                    }
                    None => "the instruction cannot be read or decoded",
                };
                let address =
                    fault.address().map(|address| format!(" at {address}")).unwrap_or_default();
                Finding::new(
                    Cause::Unknown,
                    format!("{}{address}; {lack}", fault.signal().description()),
                )
            }),
        }
    }
}

/// What a catchpoint has found wrong with the instruction that a thread stands at.
#[derive(Clone, Copy)]
pub enum Caught {
    Float(FloatCatch),
    Overrun(Violation),
}

/// A thread and the reason for its stop: what `why` and `origin` start from.
pub struct StoppedThread<'a> {
    pub debuggee: &'a Debuggee,
    pub interrupter: &'a Interrupter,
    pub thread: ThreadId,
    pub signal: Option<SignalInfo>,
    pub catch: Option<Caught>,
}

impl StoppedThread<'_> {
    /// Like [`Self::examine`], but thorough, and with what the code before and after the instruction adds.
    pub fn diagnose(&self) -> Result<(Frame, Option<Signal>, Finding)> {
        let (frame, signal, mut finding) = self.examine_with(true)?;
        if finding.cause == Cause::None {
            return Ok((frame, signal, finding));
        }
        let context = FaultContext::after_fault(self.debuggee, &frame, signal)?;
        finding.origin = context.origin_of_index(&finding, self.interrupter);
        let has_trail = finding.operand.is_some() || finding.cause == Cause::FpException;
        let trail = has_trail.then(|| self.origin(None, &frame).ok()).flatten();
        let hints = hints::from_code(&context, &finding, trail.as_ref());
        Ok((frame, signal, finding.with_hints(hints)))
    }

    /// What the instruction of any frame that has its registers has done wrong, or is about to.
    pub fn finding_in(&self, frame: &Frame) -> Result<Finding> {
        let (explained, _, finding) = self.examine()?;
        Ok(match explained.call_index == frame.call_index {
            true => finding,
            false => FaultContext::new(self.debuggee, frame, None)?.examine().unwrap_or_default(),
        })
    }

    /// The frame that the stop is about, its signal, and what is wrong there.
    fn examine(&self) -> Result<(Frame, Option<Signal>, Finding)> {
        self.examine_with(false)
    }

    fn examine_with(&self, is_thorough: bool) -> Result<(Frame, Option<Signal>, Finding)> {
        let (top, info) = (self.debuggee.frame(self.thread, 0)?, self.signal);
        let mut context =
            FaultContext::new(self.debuggee, &top, info.filter(SignalInfo::is_fault))?;
        context.is_thorough |= is_thorough;
        let finding = match info {
            None => match self.catch {
                Some(Caught::Float(catch)) => arithmetic::caught(&context, catch),
                Some(Caught::Overrun(violation)) => overrun::caught(&context, violation),
                None => context.examine().unwrap_or_default(),
            },
            Some(fault) if fault.is_fault() => {
                let finding = context.examine().unwrap_or_else(|| context.as_reported(fault));
                match first_fault::under_handler(&context, fault) {
                    Some((frame, first, earlier)) => {
                        let note = format!(
                            "This is in the handler of an earlier {first} in frame {}: {}.",
                            frame.level, earlier.summary
                        );
                        finding.with_hints([Hint::new(Support::Remark, note)])
                    }
                    None => finding,
                }
            }
            Some(sent) => match first_fault::behind(&context, sent) {
                Some((frame, first, finding)) => {
                    let note = format!(
                        "This is the first fault. The program's handler caught it, and then \
                         raised {}.",
                        sent.signal()
                    );
                    let finding = finding.with_hints([Hint::new(Support::Remark, note)]);
                    return Ok((frame, Some(first), finding));
                }
                None => abort::examine(&context, sent),
            },
        };
        Ok((top, info.map(|info| info.signal()), finding))
    }
}
