//! Recording, and running backwards.

use super::table::{Command, Repeat};
use super::{Reply, count};
use crate::control::{Flow, Reason, Runner, Stop};
use crate::error::{bail, error};
use crate::record::Timeline;
use crate::{Result, Session};

const SMALLEST_RING: usize = 4 << 10;
const LARGEST_RING: usize = 2 << 30;

pub const COMMANDS: &[Command] = &[
    Command::new("record", "Record the selected thread from here on, to step backwards", record)
        .or(&["rec", "record full"]),
    Command::new("record stop", "Drop the recording and return to the present", stop),
    Command::new("record goto {begin | end | N}", "Show the start, the present or step N", go_to),
    Command::new(
        "record rerun",
        "At a fault or a caught NaN: run again and record the last stretch",
        rerun,
    ),
    Command::new("info record", "Show what is recorded, and where in it you are", info),
    Command::new("reverse-continue", "Run backwards to a breakpoint or a watchpoint", |s, _| {
        back(s, false, |runner| runner.run_backwards())
    })
    .or(&["rc"])
    .repeats(Repeat::Same),
    Command::new("reverse-step [N]", "Go back a line, into calls that have source", |s, n| {
        lines(s, n, true)
    })
    .or(&["rs"])
    .repeats(Repeat::Same),
    Command::new("reverse-next [N]", "Go back a line, over calls", |s, n| lines(s, n, false))
        .or(&["rn"])
        .repeats(Repeat::Same),
    Command::new("reverse-stepi [N]", "Go back one instruction", |s, n| instructions(s, n, false))
        .or(&["rsi"])
        .repeats(Repeat::Same),
    Command::new("reverse-nexti [N]", "Go back one instruction, over calls", |s, n| {
        instructions(s, n, true)
    })
    .or(&["rni"])
    .repeats(Repeat::Same),
    Command::new("reverse-finish", "Go back to where the selected frame was called", finish)
        .repeats(Repeat::Same),
];

impl Session {
    pub(crate) fn start_recording(&mut self) -> Result<()> {
        let (thread, interrupter) = (self.thread()?, self.interrupter.clone());
        self.debuggee.start_recording(thread, self.settings.ring_size, interrupter)?;
        self.breakpoints.changed();
        Ok(())
    }

    pub(crate) fn stop_recording(&mut self) -> Result<()> {
        self.debuggee.stop_recording()?;
        self.breakpoints.changed();
        Ok(())
    }

    fn timeline(&mut self) -> Result<Timeline> {
        Ok(self.debuggee.recording()?.timeline())
    }

    /// Shows the moment `back` steps before the present.
    fn travel(&mut self, back: u64) -> Result<Reply> {
        let (thread, process) = (self.timeline()?.thread, self.process());
        self.debuggee.recording()?.go_to(back);
        self.debuggee.doubt_modules(process);
        self.selection = Some(crate::session::Selection { thread, level: 0 });
        let held = self.debuggee.control()?.signal(thread).filter(|info| info.signal().is_crash());
        self.first_stop(held.map_or(Reason::Arrived, Reason::from))
    }
}

fn record(session: &mut Session, arguments: &str) -> Result<Reply> {
    if !arguments.is_empty() {
        bail!("\"{arguments}\" is not one of record's commands: stop, goto and rerun");
    }
    if session.debuggee.timeline().is_some() {
        bail!("a recording is being made already; `record stop` ends it");
    }
    session.start_recording()?;
    if session.debuggee.target().threads().len() == 1 {
        return Ok(Reply::NOTHING);
    }
    Ok(Reply::message(
        "Recording this thread. The others stand still, except while it waits for them; the \
         history then starts afresh.",
    ))
}

fn stop(session: &mut Session, _: &str) -> Result<Reply> {
    let is_past = session.timeline()?.back > 0;
    let present = is_past.then(|| session.travel(0)).transpose()?;
    session.stop_recording()?;
    Ok(match present {
        Some(Reply::Stop(view)) => {
            Reply::Stop(crate::view::StopView { recording: None, ..*view }.into())
        }
        _ => Reply::message("The recording has been dropped."),
    })
}

fn go_to(session: &mut Session, place: &str) -> Result<Reply> {
    let steps = session.timeline()?.steps;
    let step = match super::required(place, "begin, end or the number of a step")? {
        "begin" | "start" => 0,
        "end" => steps,
        number => count(session, number)?,
    };
    let back = steps.checked_sub(step);
    session.travel(back.ok_or_else(|| error!("the recording has only {steps} steps"))?)
}

fn rerun(session: &mut Session, _: &str) -> Result<Reply> {
    let (stop, difference): (Stop, _) = session.rerun()?;
    let steps = session.debuggee.timeline().map(|timeline| timeline.steps);
    let recorded = steps.map_or("Nothing was recorded.".into(), |steps| {
        format!("The last {steps} instructions are recorded.")
    });
    session.notify(match difference {
        _ if matches!(stop.reason, Reason::Interrupted) => "The rerun was interrupted.".into(),
        Some(difference) => format!("The rerun went differently: {difference}. {recorded}"),
        None => format!("The rerun came to the same fault. {recorded}"),
    });
    Ok(Reply::Stop(session.report(&stop, false).into()))
}

fn info(session: &mut Session, _: &str) -> Result<Reply> {
    let Some(Timeline { thread, steps, back, bytes, start, .. }) = session.debuggee.timeline()
    else {
        return Ok(Reply::message("Nothing is being recorded."));
    };
    let number = session.debuggee.target().thread(thread).map_or(0, |thread| thread.number);
    let place = match back {
        0 => "You are in the present.".into(),
        _ => format!("You are at step {}, {back} before the present.", steps - back),
    };
    Ok(Reply::message(format!(
        "Recording thread {number}: {steps} instructions in {bytes} bytes, of at most \
         {}.\n{place}\nThe history starts at step 0, because {start}.",
        ring_size(session)
    )))
}

fn back(
    session: &mut Session,
    with_instruction: bool,
    body: impl FnOnce(&mut Runner) -> Flow<Reason>,
) -> Result<Reply> {
    let thread = session.timeline()?.thread;
    if session.thread()? != thread {
        let number = session.debuggee.target().thread(thread).map_or(0, |thread| thread.number);
        bail!("only thread {number} is recorded; select it with `thread {number}`");
    }
    session.go_and_amend(true, with_instruction, body, |_, _| {})
}

fn lines(session: &mut Session, times: &str, enters_calls: bool) -> Result<Reply> {
    let times = count(session, times)?;
    back(session, false, |runner| runner.step_lines_back(times, enters_calls))
}

fn instructions(session: &mut Session, times: &str, over_calls: bool) -> Result<Reply> {
    let times = count(session, times)?;
    back(session, true, |runner| runner.step_instructions_back(times, over_calls))
}

fn finish(session: &mut Session, _: &str) -> Result<Reply> {
    let level = super::running::frame_to_finish(session)?.level;
    back(session, false, |runner| runner.finish_backwards(level))
}

const UNITS: [(&str, u32); 4] = [("G", 30), ("M", 20), ("K", 10), ("", 0)];

pub(super) fn set_ring_size(session: &mut Session, text: &str) -> Result<()> {
    let size = UNITS.iter().find_map(|(unit, shift)| {
        text.to_uppercase().strip_suffix(unit)?.parse::<usize>().ok()?.checked_mul(1 << shift)
    });
    let size = size.filter(|size| (SMALLEST_RING..=LARGEST_RING).contains(size));
    let size = size.ok_or_else(|| error!("\"{text}\" is not a size from 4K to 2G, such as 64M"))?;
    session.settings.ring_size = size;
    if let Ok(recording) = session.debuggee.recording() {
        recording.set_ring_size(size);
    }
    Ok(())
}

pub(super) fn ring_size(session: &Session) -> String {
    let size = session.settings.ring_size;
    let (unit, shift) =
        UNITS.into_iter().find(|u| size.trailing_zeros() >= u.1).unwrap_or_default();
    format!("{}{unit}", size >> shift)
}
