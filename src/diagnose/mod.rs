//! `why`: explaining a stop, lane by lane.

mod access;
mod hints;
mod memory;
mod object;

use lanedb_arch::access::memory_operands;
use lanedb_arch::state::CpuState;
use serde::Serialize;

use crate::control::Reason;
use crate::debuggee::{Debuggee, Frame};
use crate::error::error;
use crate::signal::{Signal, SignalInfo};
use crate::view::{InstructionView, LaneTable, file_name};
use crate::{Address, Result, Session};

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
    Bus,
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
    pub hints: Vec<String>,
}

impl Finding {
    fn new(cause: Cause, summary: String) -> Self {
        Self { cause, summary, ..Self::default() }
    }
}

/// The answer to `why`.
#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub signal: Option<Signal>,
    #[serde(flatten)]
    pub finding: Finding,
    /// The real function that holds the instruction.
    pub symbol: Option<String>,
    /// The innermost frame of the user's own code.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub instruction: Option<InstructionView>,
    #[serde(skip)]
    pub table: Option<LaneTable>,
}

/// An instruction and all that it would find.
struct Scene<'a> {
    debuggee: &'a Debuggee,
    frame: &'a Frame,
    cpu: CpuState,
    /// The fault that it has raised, if it has been tried.
    fault: Option<SignalInfo>,
}

impl Session {
    /// The signal that has stopped the selected thread, if one has.
    fn stop_signal(&self) -> Option<SignalInfo> {
        match self
            .stop
            .as_ref()
            .filter(|stop| self.thread().is_ok_and(|thread| thread == stop.thread))?
            .reason
        {
            Reason::Signal { info, .. } => Some(info),
            _ => None,
        }
    }

    /// Explains where the selected thread stands.
    pub fn why(&self) -> Result<Diagnosis> {
        let (debuggee, thread) = (&self.debuggee, self.thread()?);
        let frame = debuggee.frame(thread, 0)?;
        let signal = self.stop_signal();
        let finding = self.examine(&frame, signal)?;
        let modules = debuggee.modules(frame.process);
        let real_function = || Some(modules.scopes_at(frame.call.pc).first()?.name());
        let symbol =
            modules.symbol_at(frame.call.pc).map(|symbol| symbol.name()).or_else(real_function);
        let own = debuggee
            .find_frame(thread, |outer| outer.level >= frame.level && !outer.is_intrinsic())
            .unwrap_or(frame.clone());
        Ok(Diagnosis {
            signal: signal.map(|info| info.signal()),
            function: own.function.map(|function| function.name()).or(symbol.clone()),
            symbol,
            file: own.source.as_ref().map(|source| file_name(&source.file)),
            line: own.source.as_ref().map(|source| source.line),
            instruction: self.instruction_view(frame.process, frame.call.pc),
            table: self.operand_table(&frame, &finding.lanes),
            finding,
        })
    }

    /// The operands of the selected frame's instruction, with any bad lanes marked.
    pub(crate) fn current_lanes(&self) -> Result<Option<LaneTable>> {
        let frame = self.frame()?;
        let finding = self.examine(&frame, self.stop_signal().filter(|_| frame.call_index == 0))?;
        Ok(self.operand_table(&frame, &finding.lanes))
    }

    /// What the instruction at the pc of `frame` does wrong, or is about to.
    fn examine(&self, frame: &Frame, signal: Option<SignalInfo>) -> Result<Finding> {
        let debuggee = &self.debuggee;
        let cpu = debuggee
            .cpu_state(frame)?
            .ok_or_else(|| error!("frame {} has lost its registers", frame.level))?;
        let instruction = debuggee.instruction_at(frame.process, frame.call.pc);
        let scene = Scene { debuggee, frame, cpu, fault: signal.filter(SignalInfo::is_fault) };
        let operands =
            instruction.and_then(|instruction| memory_operands(&instruction, &scene.cpu));
        let finding = memory::examine(&scene, &operands.unwrap_or_default());
        Ok(match signal {
            Some(info) if !info.is_fault() => {
                let sender =
                    info.sender().map(|sender| format!(" by process {sender}")).unwrap_or_default();
                Finding::new(
                    Cause::Sent,
                    format!("{} was sent{sender}; no instruction is at fault", info.signal()),
                )
            }
            Some(info) if finding.cause == Cause::None => {
                let address =
                    info.address().map(|address| format!(" at {address}")).unwrap_or_default();
                Finding {
                    cause: Cause::Unknown,
                    summary: format!("{}{address}", info.signal().description()),
                    ..finding
                }
            }
            _ => finding,
        })
    }
}
