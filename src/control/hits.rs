//! Deciding which breakpoints a thread has hit, and whether they stop it.

use super::{Catch, Detail, Hit, Trigger, watch};
use crate::expr::Evaluator;
use crate::target::{Event, Report};
use crate::{Address, Error, Output, ProcessId, Result, Session, ThreadId};

impl Session {
    /// The breakpoints that stop `thread`, which has come to `pc`.
    pub(super) fn hits_at(
        &mut self,
        thread: ThreadId,
        process: ProcessId,
        pc: Address,
    ) -> Result<Vec<Hit>> {
        let mut hits = watch::end_scopes(self, thread, pc);
        let Some(binding) = self.breakpoints.bindings.get(&process) else { return Ok(hits) };
        let sites = binding.sites.get(&pc).cloned().unwrap_or_default();
        if binding.loader_hooks.contains(&pc) {
            self.on_loader_hook(process, pc);
        }
        let mut shown_depth = None;
        for (number, site) in sites {
            let detail = match self.breakpoints.get(number).map(|breakpoint| &breakpoint.trigger) {
                Ok(Trigger::Runtime(_, event)) => Detail::Catchpoint { event: (*event).into() },
                _ => Detail::Breakpoint,
            };
            // The condition sees the variables of the function that the breakpoint is in.
            self.debuggee.set_shown_depth(thread, pc, site.depth.unwrap_or(usize::MAX));
            let hit = self.count_hit(number, thread, process, detail)?;
            shown_depth = shown_depth.or(hit.as_ref().map(|_| site.depth.unwrap_or(usize::MAX)));
            hits.extend(hit);
        }
        if let Some(depth) = shown_depth {
            self.debuggee.set_shown_depth(thread, pc, depth);
        }
        Ok(hits)
    }

    /// The catchpoints that stop at a system call, a fork or an exec.
    pub(super) fn catch_hits(&mut self, report: Report) -> Result<Vec<Hit>> {
        let describe = |catch: &Catch| match (catch, report.event) {
            (Catch::SystemCall(wanted), Event::SystemCall { number, result })
                if wanted.is_empty() || wanted.contains(&number) =>
            {
                let name = syscalls::Sysno::new(number as usize)
                    .map_or(number.to_string(), |call| call.name().into());
                Some(format!(
                    "{} syscall {name}",
                    if result.is_some() { "returned from" } else { "call to" }
                ))
            }
            (Catch::Fork, Event::Forked { child, shares_memory: false }) => {
                Some(format!("forked process {child}"))
            }
            (Catch::Vfork, Event::Forked { child, shares_memory: true }) => {
                Some(format!("vforked process {child}"))
            }
            (Catch::Exec, Event::Exec) => {
                let program = self.debuggee.modules(report.process).main();
                Some(format!(
                    "exec'd {}",
                    program.map_or("a program".into(), |p| p.image.path().to_string_lossy())
                ))
            }
            _ => None,
        };
        let caught =
            self.breakpoints.enabled().filter_map(|breakpoint| match &breakpoint.trigger {
                Trigger::Event(catch) if !self.family.is_leaving(report.process) => {
                    Some((breakpoint.number, describe(catch)?))
                }
                _ => None,
            });
        let mut hits = Vec::new();
        for (number, event) in caught.collect::<Vec<_>>() {
            hits.extend(self.count_hit(
                number,
                report.thread,
                report.process,
                Detail::Catchpoint { event },
            )?);
        }
        Ok(hits)
    }

    /// Applies a breakpoint's thread, condition and ignore count. Returns the hit if it stops.
    pub(super) fn count_hit(
        &mut self,
        number: u32,
        thread: ThreadId,
        process: ProcessId,
        detail: Detail,
    ) -> Result<Option<Hit>> {
        let Ok(breakpoint) = self.breakpoints.get(number) else { return Ok(None) };
        if breakpoint.thread.is_some_and(|only| only != thread) {
            return Ok(None);
        }
        let (lanes, condition_error) = match self.test_condition(number, thread, process) {
            Ok(None) => return Ok(None),
            Ok(Some(lanes)) => (lanes, None),
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            // A thread that was killed at the trap has nothing to test, and nothing to show.
            Err(_) if self.debuggee.target().vector_state(thread).is_err() => return Ok(None),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        self.recall_passes(number);
        let breakpoint = self.breakpoints.tally(number)?;
        breakpoint.hits += 1;
        if breakpoint.ignore_count > 0 && condition_error.is_none() {
            breakpoint.ignore_count -= 1;
            return Ok(None);
        }
        let (temporary, stops_left, commands) =
            (breakpoint.temporary, breakpoint.stops_left, breakpoint.commands.clone());
        if let (Trigger::Print(_, arguments), None) = (&breakpoint.trigger, &condition_error) {
            let arguments = arguments.clone();
            let frame = self.debuggee.frame(thread, 0).ok();
            let printed =
                crate::expr::printf(&mut Evaluator::new(self, process, frame), &arguments);
            self.emit(printed.map_or_else(
                |error| Output::Notice(format!("dprintf {number}: {error}")),
                Output::Printed,
            ));
            return Ok(None);
        }
        if temporary {
            self.breakpoints.remove(number)?;
        } else if let Some(stops) = stops_left {
            let breakpoint = self.breakpoints.get_mut(number)?;
            breakpoint.stops_left = (stops > 1).then(|| stops - 1);
            breakpoint.enabled = stops > 1;
        }
        Ok(Some(Hit { number, temporary, detail, lanes, condition_error, commands }))
    }

    fn test_condition(
        &mut self,
        number: u32,
        thread: ThreadId,
        process: ProcessId,
    ) -> Result<Option<Vec<usize>>> {
        let breakpoint = self.breakpoints.get(number)?;
        let Some(text) = breakpoint.condition() else { return Ok(Some(Vec::new())) };
        let frame = breakpoint.watch().and_then(|watch| watch.frame(&self.debuggee));
        let frame = frame.map_or_else(|| self.debuggee.frame(thread, 0), Ok)?;
        let pc = frame.call.pc;
        let parsed = breakpoint.parsed.get(&pc).cloned().ok_or_else(|| text.to_owned());
        let mut evaluator = Evaluator::new(self, process, Some(frame));
        let expression = parsed.or_else(|text| evaluator.parse(&text))?;
        let verdict = evaluator.condition(&expression);
        self.breakpoints.tally(number)?.parsed.insert(pc, expression);
        verdict
    }
}
