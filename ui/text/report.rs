//! The report of an unattended run as text.

use std::path::Path;

use lanedb::report::Report;
use lanedb::target::Exit;

use super::{frames, harmless, stop};

/// Logs are read in windows of any width.
const WIDTH: usize = 120;

/// `f at a.c:5`.
pub fn place(function: &Option<String>, file: &Option<String>, line: Option<u32>) -> String {
    let source = file.as_ref().zip(line).map(|(file, line)| format!(" at {file}:{line}"));
    format!("{}{}", function.as_deref().unwrap_or("??"), source.unwrap_or_default())
}

fn subject(report: &Report) -> String {
    let mut facts = Vec::from_iter(report.rank.map(|rank| format!("rank {rank}")));
    facts.push(format!("process {}", report.pid));
    facts.extend((report.tid.0 != report.pid.0).then(|| format!("thread {}", report.tid)));
    facts.extend(report.host.as_ref().map(|host| format!("on {host}")));
    format!("{} ({})", report.program.as_deref().unwrap_or("the program"), facts.join(", "))
}

/// One line, for a report that has been stored at `path`.
pub fn brief(report: &Report, path: &Path) -> String {
    let why = &report.diagnosis;
    harmless(&format!(
        "lanedb: {} crashed in {}: {}{}; see {}\n",
        subject(report),
        place(&why.function, &why.file, why.line),
        why.signal.map(|signal| format!("{signal}: ")).unwrap_or_default(),
        why.finding.summary,
        path.display()
    ))
}

/// A line for an exception that `--catch` has caught, and a few for an overrun.
pub fn caught(report: &Report) -> String {
    let (why, count) = (&report.diagnosis, report.count.unwrap_or(1));
    let rank = report.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    let instruction =
        why.instruction.as_ref().map_or("an instruction", |instruction| &instruction.mnemonic);
    if report.is_overrun() {
        let times = if count == 1 { String::new() } else { format!(" ({count} times)") };
        let real = report.stack.iter().find(|frame| !frame.inlined);
        let is_own = real.is_some_and(|frame| !frame.is_library) || !why.finding.lanes.is_empty();
        let doer = if is_own { instruction } else { "called" };
        let lines = [format!("{doer} in {}", frames::chain(&report.stack))]
            .into_iter()
            .chain(stop::block_history(&why.block));
        let lines: String = lines.map(|line| format!("    {line}\n")).collect();
        return harmless(&format!("lanedb: {rank}{}{times}\n{lines}", why.finding.summary));
    }
    let times = if count == 1 { "1 time".into() } else { format!("{count} times, first") };
    let (place, summary) = (place_of_exception(report), &why.finding.summary);
    harmless(&format!("lanedb: {rank}{instruction} in {place}, {times}: {summary}\n"))
}

/// The diagnosis names the user's line, which need not hold the instruction, and may have no name.
fn place_of_exception(report: &Report) -> String {
    let why = &report.diagnosis;
    if let Some(pc) = report.in_generated_code {
        let caller = report.stack.iter().find(|frame| frame.function.is_some());
        let caller =
            caller.map(|it| format!(", called in {}", place(&it.function, &it.file, it.line)));
        return format!("generated code at {pc}{}", caller.unwrap_or_default());
    }
    let own = match report.site.as_ref().filter(|_| why.function.is_none()) {
        Some(site) => format!("{} at {}", site.module, site.address),
        None => place(&why.function, &why.file, why.line),
    };
    let named = report.stack.iter().position(|frame| frame.function == why.function);
    let calls = &report.stack[..named.unwrap_or(0)];
    match calls.iter().rfind(|frame| !frame.inlined) {
        Some(callee) => {
            format!("{}, called in {own}", callee.function.as_deref().unwrap_or("a library"))
        }
        None => own,
    }
}

pub fn whole(report: &Report) -> String {
    let why = &report.diagnosis;
    let mut text =
        format!("\nlanedb: {} crashed\n{}", subject(report), stop::why(why, true, WIDTH));
    if let Some((line, source)) = why.line.zip(report.source.as_ref()) {
        text += &format!("\nSource:\n{line}\t{source}\n");
    }
    text += "\nStack:\n";
    text +=
        &frames::backtrace(&report.stack, &[], report.more_frames, report.stack_problem.as_deref());
    text += "\n";
    text.extend(why.instruction.as_ref().map(|it| format!("Instruction bytes: {}\n", it.bytes)));
    text.extend(
        report.cpu.as_ref().map(|cpu| format!("CPU: {}: {}\n", cpu.model, cpu.features.join(" "))),
    );
    match report.exit {
        Some(Exit::Code(code)) => text += &format!("Its handler exited with status {code}.\n"),
        Some(Exit::Signal(signal)) if why.signal != Some(signal) => {
            text += &format!("It was ended by {signal} while in its handler.\n")
        }
        _ => {}
    }
    harmless(&text)
}
