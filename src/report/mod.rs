//! Reports of crashes: made without a user, stored as files, and grouped.

mod barrier;
mod caught;
mod origin;
mod site;
mod store;
mod triage;

use std::path::Path;

pub use barrier::RankBarrier;
pub use caught::CaughtSites;
use lanedb_arch::register::General;
pub use origin::Cpu;
use serde::Serialize;
pub use site::Site;
pub use store::{Envelope, FORMAT_VERSION, save};
pub use triage::{Group, StoredFrame, StoredReport, Triage, triage};

use crate::debugger::{Focus, Reason};
use crate::diagnose::Cause;
use crate::target::Exit;
use crate::tracer::{Death, Scene, Suspect};
use crate::view::{Diagnosis, FrameView};
use crate::{Address, Debugger, ProcessId, Result, ThreadId, view};

/// A stack that has overflowed has far more.
const MOST_FRAMES: usize = 64;
/// How many calls deep a fault's handler may be when it ends the program.
const DEEPEST_HANDLER: usize = 256;

/// What a report is about.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Crash,
    /// An instruction that `--catch` has caught.
    Caught,
}

/// The answer to `why`, with all that someone who was not there needs besides.
#[derive(Debug, Serialize)]
pub struct Report {
    pub version: u32,
    pub kind: Kind,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// How often a caught instruction has raised its exception, or made its overrun. The report is of the first time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The text of the line that the diagnosis names.
    pub source: Option<String>,
    pub site: Option<Site>,
    /// The pc, if it is in no file. The site is then that of a caller.
    #[serde(skip)]
    pub in_generated_code: Option<Address>,
    pub stack: Vec<FrameView>,
    pub more_frames: bool,
    /// Why the stack ends early.
    pub stack_problem: Option<String>,
    pub program: Option<String>,
    pub pid: ProcessId,
    pub tid: ThreadId,
    pub thread_name: Option<String>,
    /// How the process ended, which after a handler need not be by the fault's signal.
    pub exit: Option<Exit>,
    pub rank: Option<u64>,
    /// Unknown for a core.
    pub host: Option<String>,
    pub cpu: Option<Cpu>,
}

impl Report {
    pub fn is_overrun(&self) -> bool {
        matches!(self.diagnosis.finding.cause, Cause::Overrun | Cause::Freed)
    }
}

/// Explains a death. `None` if no fault is to blame for it.
pub fn report_death(debugger: &mut Debugger, death: Death) -> Result<Option<Report>> {
    let unfinished = death.suspects.into_iter().find_map(|it| unfinished_fault(debugger, it));
    let Some(scene) = unfinished.or(death.crash) else { return Ok(None) };
    let rank = origin::rank(&scene.environment()).or_else(origin::own_rank);
    let reason = scene.signal.map_or(Reason::Arrived, Reason::from);
    let thread = debugger.open_snapshot(Box::new(scene), reason)?;
    let emulated = debugger.debuggee().target().description().instrumentation.cpu;
    let (exit, host, cpu) = (Some(death.exit), origin::host(), Cpu::seen(emulated));
    Ok(Some(Report { exit, rank, host, cpu, ..report_on_target(debugger, thread)? }))
}

fn report_core(debugger: &mut Debugger, path: &Path) -> Result<Report> {
    let thread = debugger.open_core(path)?.thread;
    let rank = origin::rank(&origin::environment_on_stack(
        debugger.debuggee(),
        debugger.process(debugger.event_focus()),
    ));
    let report = report_on_target(debugger, thread);
    debugger.flush_warnings();
    Ok(Report { rank, ..report? })
}

/// The first of a thread's faults whose handler has not been left. A handler that returns
/// with a signal pending leaves the thread at the very instruction.
fn unfinished_fault(debugger: &mut Debugger, Suspect { now, faults }: Suspect) -> Option<Scene> {
    let is_signalled_now = now.signal.is_some_and(|info| !info.is_fault());
    let thread = debugger.open_snapshot(Box::new(now), Reason::Arrived).ok()?;
    let calls =
        (0..DEEPEST_HANDLER).map_while(|at| debugger.debuggee().call_frame(thread, at).ok()?);
    let interrupted: Vec<_> = (calls.enumerate())
        .filter(|(at, call)| call.interrupted_context.is_some() || *at == 0 && is_signalled_now)
        .map(|(_, call)| (call.pc, call.stack_pointer()))
        .collect();
    let place = |fault: &Scene| {
        (Address(fault.general[General::Rip]), Some(Address(fault.general[General::Rsp])))
    };
    // The same instruction may have faulted before, on other data, and been dealt with.
    let first = interrupted.iter().rev().find(|&&at| faults.iter().any(|it| place(it) == at))?;
    faults.into_iter().rfind(|fault| place(fault) == *first)
}

/// Reports on a target that has just been opened. Its sources may lie beside its program.
fn report_on_target(debugger: &mut Debugger, thread: ThreadId) -> Result<Report> {
    let main = debugger.modules(Some(Focus::innermost(thread))).main();
    debugger.sources.program_folder =
        main.and_then(|it| Some(it.image.path().parent()?.to_owned()));
    crash_report(debugger, thread)
}

/// What can be told from the target alone.
pub fn crash_report(debugger: &Debugger, thread: ThreadId) -> Result<Report> {
    let process = debugger.process(Some(Focus::innermost(thread)));
    let main = debugger.debuggee().modules(process).main();
    let diagnosis = view::why(debugger, thread)?;
    let mut frames = debugger.debuggee().frames(thread, 0..MOST_FRAMES + 1)?;
    let more_frames = frames.len() > MOST_FRAMES;
    frames.truncate(MOST_FRAMES);
    let stack: Vec<_> =
        frames.iter().map(|it| view::frame_view(debugger, it).classified(debugger, it)).collect();
    let is_named = |view: &FrameView| (&view.file, view.line) == (&diagnosis.file, diagnosis.line);
    let named = frames.iter().zip(&stack).find(|(_, view)| is_named(view));
    Ok(Report {
        version: FORMAT_VERSION,
        kind: Kind::Crash,
        count: None,
        source: named
            .and_then(|(frame, _)| view::numbered_line(debugger, frame.source.as_ref()?).text),
        site: Site::find(debugger.debuggee(), &frames, &diagnosis),
        in_generated_code: site::in_generated_code(debugger.debuggee(), &frames),
        stack_problem: debugger.debuggee().stack_problem(thread).filter(|_| !more_frames),
        program: main.map(|main| main.image.path().to_string_lossy().into()),
        pid: process,
        tid: thread,
        thread_name: debugger.debuggee().target().system().thread_name(thread),
        exit: None,
        rank: None,
        host: None,
        cpu: None,
        diagnosis,
        stack,
        more_frames,
    })
}
