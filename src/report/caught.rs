//! What an unattended run has caught: each site once, with a count.

use lanedb_arch::decode::LONGEST_INSTRUCTION;
use lanedb_arch::register::General;
use lanedb_arch::translate::layout::Violation;
use rustc_hash::FxHashMap;

use super::{Kind, MOST_FRAMES, Report, Site, origin, report_on_target, site};
use crate::debugger::{Detail, Hit, Reason};
use crate::diagnose::FloatCatch;
use crate::target::{Memory, ProcessMemory, Target};
use crate::tracer::{Scene, Verdict};
use crate::{Address, Debugger, ProcessId, Result, ThreadId};

/// The callers of a runtime's function are told apart this often. Then the rest go to the latest.
const MOST_STOPS_AT_SITE: u32 = 1000;
/// The tag of overruns that are suppressed.
const SUPPRESSED: usize = usize::MAX;

pub struct CaughtSites<F> {
    /// It is made when it is first needed, and then keeps the files that it has read.
    debugger: Option<Debugger>,
    new_debugger: F,
    /// In the order of their first time.
    reports: Vec<Report>,
    /// The report for each instruction that has raised an exception, with its bytes: generated code can be rewritten.
    exceptions: FxHashMap<(ProcessId, u64, Vec<u8>), usize>,
    /// How often each site of an overrun has stopped its process.
    stops: FxHashMap<(ProcessId, u64), u32>,
}

impl<F: Fn() -> Debugger> CaughtSites<F> {
    pub fn new(new_debugger: F) -> Self {
        let (debugger, reports, exceptions, stops) = Default::default();
        Self { debugger, new_debugger, reports, exceptions, stops }
    }

    /// Counts a trap, if it is one that is caught.
    pub fn count_exception(&mut self, scene: Scene, catch: FloatCatch) -> Option<()> {
        let (thread, process) = (scene.threads().first()?.id, scene.process());
        let (memory, pc) =
            (ProcessMemory { target: &scene, process, cache: None }, scene.general[General::Rip]);
        let lanes = catch.lanes(&scene, thread, &memory)?;
        let key = (process, pc, memory.read_up_to(Address(pc), LONGEST_INSTRUCTION));
        let tag = match self.exceptions.get(&key) {
            Some(&tag) => tag,
            None => {
                let (thread, rank) = self.open(scene, Detail::Float { catch }, lanes).ok()?;
                self.report_once(thread, rank, 0, false)?
            }
        };
        self.exceptions.insert(key, tag);
        self.add_repeats(tag, 1);
        Some(())
    }

    pub fn count_overrun(&mut self, scene: Scene, violation: Violation) -> Option<Verdict> {
        let stops = self.stops.entry((scene.process(), violation.site)).or_default();
        *stops += 1;
        let is_tiring = *stops >= MOST_STOPS_AT_SITE;
        let (thread, rank) = self.open(scene, Detail::Overrun { violation }, Vec::new()).ok()?;
        let blame = self.debugger.as_ref()?.blame(thread, violation);
        let tag = self.report_once(thread, rank, blame.call_index, true)?;
        self.add_repeats(tag, 1);
        (blame.is_sites_own || is_tiring).then_some(Verdict::Pass { tag })
    }

    /// Call this when an address may have come to mean other code.
    pub fn forget_addresses(&mut self) {
        self.exceptions.clear();
    }

    pub fn add_repeats(&mut self, tag: usize, count: u64) {
        if let Some(report) = self.reports.get_mut(tag) {
            *report.count.get_or_insert(0) += count;
        }
    }

    /// Returns the thread, and the rank of its process.
    fn open(
        &mut self,
        scene: Scene,
        detail: Detail,
        lanes: Vec<usize>,
    ) -> Result<(ThreadId, Option<u64>)> {
        let rank = origin::rank(&scene.environment()).or_else(origin::own_rank);
        let (condition_error, commands) = Default::default();
        let hit = Hit { number: 0, temporary: false, detail, lanes, condition_error, commands };
        let debugger = self.debugger.get_or_insert_with(&self.new_debugger);
        Ok((debugger.open_snapshot(Box::new(scene), Reason::Hit { hits: vec![hit] })?, rank))
    }

    /// Returns the tag of the report. Other processes of the same program have the same code at other
    /// addresses, and share it.
    fn report_once(
        &mut self,
        thread: ThreadId,
        rank: Option<u64>,
        blamed_call: usize,
        is_overrun: bool,
    ) -> Option<usize> {
        let debugger = self.debugger.as_mut()?;
        if debugger.is_ignored(thread, blamed_call) {
            return Some(SUPPRESSED);
        }
        let frames = debugger.debuggee().frames(thread, 0..MOST_FRAMES).ok()?;
        let site = Site::among(debugger.debuggee(), &frames, false);
        let generated = site::in_generated_code(debugger.debuggee(), &frames);
        let is_same = |it: &Report| {
            site.is_some()
                && (&it.site, it.in_generated_code) == (&site, generated)
                && it.is_overrun() == is_overrun
        };
        self.reports.iter().position(is_same).or_else(|| {
            let report = report_on_target(debugger, thread).ok()?;
            self.reports.push(Report { kind: Kind::Caught, rank, host: origin::host(), ..report });
            Some(self.reports.len() - 1)
        })
    }

    pub fn into_reports(self) -> Vec<Report> {
        self.reports
    }
}
