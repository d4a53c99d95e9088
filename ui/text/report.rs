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

/// One line for an instruction that `--catch` has caught.
pub fn caught(report: &Report) -> String {
    let (why, count) = (&report.diagnosis, report.count.unwrap_or(1));
    let rank = report.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    let instruction =
        why.instruction.as_ref().map_or("an instruction", |instruction| &instruction.mnemonic);
    let times = if count == 1 { "1 time".into() } else { format!("{count} times, first") };
    harmless(&format!(
        "lanedb: {rank}{instruction} in {}, {times}: {}\n",
        place(&why.function, &why.file, why.line),
        why.finding.summary
    ))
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
