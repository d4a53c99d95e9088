//! Running a program again, to record the last stretch before its fault or its caught exception.
//!
//! One run counts the arrivals at a few landmarks: the faulting instruction and the functions on
//! its stack. The next goes at full speed to the last arrival at each and records from there. If
//! the next landmark is then too far off, that recording is dropped and the program runs on to it.

use lanedb_arch::register::General;
use lanedb_arch::state::GeneralState;

use super::{Breakpoints, Catch, Detail, FloatCatch, Location, Reason, Stop, Trigger};
use crate::error::bail;
use crate::{Address, Result, Session};

/// How many of the innermost calls give a landmark.
const CALLS: usize = 4;
const FRAMES: usize = 64;
/// How many arrivals before its last the faulting instruction is a landmark too.
const EARLIER_TURNS: [u64; 3] = [0, 8, 256];
/// How many instructions are recorded on the way from one landmark to the next.
const PATIENCE: u64 = 40_000;

/// A fault, as far as it is compared between runs.
struct Fault {
    /// The signal, or what was caught.
    event: String,
    thread_number: u32,
    registers: GeneralState,
}

impl Fault {
    fn pc(&self) -> Address {
        Address(self.registers[General::Rip])
    }

    /// How `other`, the end of a later run, differs.
    fn difference(&self, other: Option<&Self>) -> Option<String> {
        let Some(other) = other else { return Some("it did not fault".into()) };
        if (&other.event, other.pc()) != (&self.event, self.pc()) {
            let (event, pc) = (&other.event, other.pc());
            return Some(format!("it got {event} at {pc}, not {} at {}", self.event, self.pc()));
        }
        if other.thread_number != self.thread_number {
            return Some(format!("the fault came in thread {}", other.thread_number));
        }
        let changed =
            General::INTEGER.into_iter().filter(|&r| self.registers[r] != other.registers[r]);
        let names: Vec<_> =
            changed.map(|r| lanedb_arch::register::Register::from(r).to_string()).collect();
        (!names.is_empty())
            .then(|| format!("the fault is the same, with other values in {}", names.join(", ")))
    }
}

/// The `catch nan` or `catch fp` that the program stands at.
struct Caught {
    number: u32,
    catch: FloatCatch,
    condition: Option<String>,
    hits: u64,
}

impl Session {
    fn caught(&self) -> Option<Caught> {
        let Reason::Hit { hits } = &self.stop.as_ref()?.reason else { return None };
        hits.iter().find_map(|hit| {
            let Detail::Float { catch } = hit.detail else { return None };
            let catchpoint = self.breakpoints.get(hit.number).ok();
            let condition = catchpoint.and_then(|it| it.condition()).map(String::from);
            Some(Caught {
                number: hit.number,
                catch,
                condition,
                hits: catchpoint.map_or(1, |it| it.hits),
            })
        })
    }

    fn fault(&self) -> Option<Fault> {
        let Stop { thread, reason } = self.stop.clone()?;
        let event = match reason {
            Reason::Signal { signal, .. } if signal.is_crash() => signal.to_string(),
            _ => format!("a catch of {}", reason.float_catch()?),
        };
        let target = self.debuggee.target();
        let (thread_number, registers) =
            (target.thread(thread)?.number, target.general_state(thread).ok()?);
        Some(Fault { event, thread_number, registers })
    }

    /// Returns the stop that the last run ends with, and how that run differs from the first.
    pub(crate) fn rerun(&mut self) -> Result<(Stop, Option<String>)> {
        let Some(fault) = self.fault() else {
            bail!("the program does not stand at a fault, so there is nothing to run up to")
        };
        if self.debuggee.target().is_attached() || !self.debuggee.is_live() {
            bail!("only a program that lanedb has started can be run again");
        }
        if self.launch.randomize_addresses {
            bail!("a rerun needs the same addresses; `set disable-randomization on` and run again");
        }
        let (thread, process) = (self.thread()?, self.process());
        let modules = self.debuggee.modules(process);
        let frames = self.debuggee.frames(thread, 0..FRAMES)?;
        // A library's functions, such as raise and abort, would use up the places.
        let entries = frames.iter().filter_map(|frame| {
            let is_own = frame.depth <= 1 && !self.debuggee.is_in_runtime(frame);
            Some(modules.code_range(frame.call.lookup_pc()).filter(|_| is_own)?.start)
        });
        let mut landmarks: Vec<_> = entries.take(CALLS).chain([fault.pc()]).collect();
        landmarks.sort_unstable();
        landmarks.dedup();
        let has_threads = self.debuggee.target().threads().len() > 1;
        let only = has_threads.then(|| format!("$_thread == {}", fault.thread_number));

        let caught = self.caught();
        self.rest();
        let users = std::mem::take(&mut self.breakpoints);
        self.breakpoints.ignored_sites.clone_from(&users.ignored_sites);
        let result = self.count_and_record(&fault, caught.as_ref(), &landmarks, only);
        self.breakpoints = users;
        self.breakpoints.reset_hits();
        let mut stop = result?;
        if let (Some(caught), Reason::Hit { hits }) = (caught, &mut stop.reason) {
            hits.retain(|hit| matches!(hit.detail, Detail::Float { .. }));
            hits.iter_mut().for_each(|hit| hit.number = caught.number);
            if let Ok(catchpoint) = self.breakpoints.tally(caught.number) {
                catchpoint.hits = caught.hits;
            }
            self.stop = Some(stop.clone());
        }
        Ok((stop, fault.difference(self.fault().as_ref())))
    }

    /// Starts the program with no breakpoint but the catchpoint, which waits for the same hit.
    fn start_afresh(&mut self, caught: Option<&Caught>) -> Result<()> {
        let ignored_sites = std::mem::take(&mut self.breakpoints.ignored_sites);
        self.breakpoints = Breakpoints::default();
        self.breakpoints.ignored_sites = ignored_sites;
        self.start_program("")?;
        if let Some(caught) = caught {
            let catchpoint = self.breakpoints.add(Trigger::Event(Catch::Float(caught.catch)));
            catchpoint.ignore_count = caught.hits.saturating_sub(1);
            catchpoint.set_condition(caught.condition.clone());
        }
        Ok(())
    }

    fn add_landmark(
        &mut self,
        address: Address,
        passes: u64,
        only: &Option<String>,
    ) -> Result<u32> {
        let location = Location::parse(self, &format!("*{address}"))?;
        let breakpoint = self.breakpoints.add(Trigger::Code(location));
        (breakpoint.ignore_count, breakpoint.temporary) = (passes, true);
        breakpoint.set_condition(only.clone());
        Ok(breakpoint.number)
    }

    fn count_and_record(
        &mut self,
        fault: &Fault,
        caught: Option<&Caught>,
        landmarks: &[Address],
        only: Option<String>,
    ) -> Result<Stop> {
        self.notify("Running the program again, to count its way to the fault.".into());
        self.start_afresh(caught)?;
        let numbers = landmarks.iter().map(|&address| self.add_landmark(address, u64::MAX, &only));
        let numbers = numbers.collect::<Result<Vec<_>>>()?;
        let stop = self.run_past_signals(None)?;
        if self.fault().is_none_or(|again| again.pc() != fault.pc()) {
            return Ok(stop);
        }
        let counts = numbers.iter().map(|&number| Ok(self.breakpoints.get(number)?.hits));
        let counts = counts.collect::<Result<Vec<_>>>()?;

        self.notify("Running it once more, to record the last stretch.".into());
        self.start_afresh(caught)?;
        for (&address, count) in landmarks.iter().zip(counts) {
            let turns = if address == fault.pc() { &EARLIER_TURNS[..] } else { &[0] };
            for passes in turns.iter().filter_map(|turn| count.checked_sub(turn + 1)) {
                self.add_landmark(address, passes, &only)?;
            }
        }
        loop {
            let is_recording = self.debuggee.timeline().is_some();
            let stop = self.run_past_signals(is_recording.then_some(PATIENCE))?;
            let is_last = self.breakpoints.iter().all(|it| it.location().is_none());
            match stop.reason {
                Reason::Hit { .. } if stop.reason.float_catch().is_some() => return Ok(stop),
                Reason::Hit { .. } if !is_recording => self.start_recording()?,
                Reason::Hit { .. } => {}
                Reason::Stepped { .. } if is_last && only.is_none() => {}
                Reason::Stepped { .. } => self.stop_recording()?,
                _ => return Ok(stop),
            }
        }
    }

    /// Runs freely or for `steps`. Other signals go to the program, as they did the first time.
    fn run_past_signals(&mut self, steps: Option<u64>) -> Result<Stop> {
        loop {
            let stop = self.drive(false, |runner| match steps {
                Some(steps) => runner.step_instructions(steps, false),
                None => runner.run_freely(),
            })?;
            match stop.reason {
                Reason::Signal { signal, .. } if !signal.is_crash() => {}
                _ => return Ok(stop),
            }
        }
    }
}
