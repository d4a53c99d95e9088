//! Commands for threads, processes and signals.

use super::running::parse_signal;
use super::table::{Command, match_words};
use super::{Reply, first_word, required};
use crate::control::Reason;
use crate::error::{bail, error};
use crate::session::Selection;
use crate::signal::Signal;
use crate::target::{Backing, ThreadInfo};
use crate::tracer::{Tracer, running_processes};
use crate::{Error, Output, ProcessId, Result, Session};

pub const COMMANDS: &[Command] = &[
    Command::new("attach PID | NAME", "Take hold of a running process", attach),
    Command::new("detach", "Let the program go on without lanedb", detach),
    Command::new("info threads", "List the threads of all processes", threads),
    Command::new("thread [N]", "Select a thread: `2`, or `3.2` for thread 2 of inferior 3", thread),
    Command::new(
        "thread apply {all | N...} COMMAND",
        "Run a command in each of these threads",
        apply,
    ),
    Command::new("info inferiors", "List the processes", inferiors),
    Command::new("inferior [N]", "Select a process", inferior),
    Command::new("info proc mappings", "Show the memory map", mappings),
    Command::new("info sharedlibrary", "List the loaded libraries", libraries),
    Command::new(
        "handle SIGNAL... ACTION...",
        "Choose stop, print and pass for signals, or nostop, noprint and nopass; `all` is most signals",
        handle,
    ),
    Command::new("info signals [SIGNAL]", "Show how signals are handled", signals)
        .or(&["info handle"]),
];

impl Session {
    /// The thread that `2` or `3.2` names.
    pub(super) fn find_thread(&self, label: &str) -> Result<ThreadInfo> {
        let target = self.debuggee.target();
        let (process, number) = match label.split_once('.') {
            Some((inferior, number)) => (
                target.processes().iter().find(|p| inferior.parse() == Ok(p.number)).map(|p| p.id),
                number,
            ),
            None => (Some(self.process()), label),
        };
        let is_it = |thread: &ThreadInfo| {
            Some(thread.process) == process && number.parse() == Ok(thread.number)
        };
        target
            .threads()
            .into_iter()
            .find(is_it)
            .ok_or_else(|| error!("no thread {label}; `info threads` lists them"))
    }

    fn select_thread(&mut self, thread: ThreadInfo) -> Result<Reply> {
        self.selection = Some(Selection { thread: thread.id, level: 0 });
        match self.select_frame(0)? {
            Reply::Frame { frame, source, .. } => Ok(Reply::Frame {
                thread: Some(self.thread_view(thread, false).into()),
                frame,
                source,
            }),
            other => Ok(other),
        }
    }
}

/// The process with this id, or the only one with this name.
pub fn find_process(name: &str) -> Result<ProcessId> {
    if let Ok(id) = name.parse() {
        return Ok(ProcessId(id));
    }
    let named: Vec<_> = running_processes()
        .into_iter()
        .filter(|process| process.names.iter().any(|known| known == name))
        .collect();
    match &named[..] {
        [] => bail!("no process of yours is named \"{name}\"; check with `ps`, or give its id"),
        [only] => Ok(only.id),
        _ => bail!(
            "several processes are named \"{name}\"; give one id: {}",
            named.iter().map(|p| p.id.to_string()).collect::<Vec<_>>().join(", ")
        ),
    }
}

fn attach(session: &mut Session, name: &str) -> Result<Reply> {
    if session.debuggee.is_live() {
        bail!("a program is being debugged; `kill` or `detach` it first");
    }
    let tracer = Tracer::attach(
        find_process(required(name, "a process id or name")?)?,
        session.interrupter.clone(),
    )?;
    session.adopt(Box::new(tracer))?;
    let process = session.process();
    if let Some(program) =
        session.debuggee.modules(process).main().filter(|_| session.program.is_none())
    {
        // This serves a later `run`. A program that has been deleted can still be debugged now.
        let _ = session.open_program(program.image.path());
    }
    session.sources.root = Some(session.debuggee.target().root_folder(process));
    session.notify(format!("Attached to process {process}."));
    session.first_stop(Reason::Arrived)
}

fn detach(session: &mut Session, _: &str) -> Result<Reply> {
    session.debuggee.control()?;
    let processes = session.debuggee.target().processes();
    session.detach_all()?;
    let lines: Vec<_> = processes
        .iter()
        .map(|p| format!("[Inferior {} (process {}) detached]", p.number, p.id))
        .collect();
    Ok(Reply::message(lines.join("\n")))
}

fn threads(session: &mut Session, _: &str) -> Result<Reply> {
    Ok(Reply::Threads {
        threads: session
            .debuggee
            .target()
            .threads()
            .into_iter()
            .map(|thread| session.thread_view(thread, true))
            .collect(),
    })
}

fn thread(session: &mut Session, label: &str) -> Result<Reply> {
    let current = session.debuggee.target().thread(session.thread()?).ok_or(Error::NotRunning)?;
    if label.is_empty() {
        return Ok(Reply::message(format!(
            "[Current thread is {} (LWP {})]",
            session.thread_label(current),
            current.id
        )));
    }
    session.select_thread(session.find_thread(label)?)
}

fn apply(session: &mut Session, arguments: &str) -> Result<Reply> {
    let original = session.selection.ok_or(Error::NotRunning)?;
    let (mut threads, mut command, mut goes_on) = (Vec::new(), arguments, false);
    loop {
        let (word, rest) = first_word(command);
        match word
            .split_once('-')
            .and_then(|(first, last)| Some(first.parse::<u32>().ok()?..=last.parse().ok()?))
        {
            Some(range) => threads.extend(
                session
                    .debuggee
                    .target()
                    .threads()
                    .into_iter()
                    .filter(|t| t.process == session.process() && range.contains(&t.number)),
            ),
            None if word == "all" => {
                threads.extend(session.debuggee.target().threads().into_iter().rev())
            }
            None if word == "-ascending" => threads.reverse(),
            None if word == "-c" || word == "-s" => goes_on = true,
            None if word.starts_with(|c: char| c.is_ascii_digit()) => {
                threads.push(session.find_thread(word)?)
            }
            None => break,
        }
        command = rest;
    }
    if threads.is_empty() || command.is_empty() {
        bail!("give the threads and a command, as in: thread apply all bt");
    }
    let result = threads.into_iter().try_for_each(|thread| {
        session.interrupter.check()?;
        let view = session.thread_view(thread, false);
        session.selection = Some(Selection { thread: thread.id, level: 0 });
        session.notify(format!(
            "\nThread {} (LWP {} \"{}\"):",
            view.id,
            view.tid,
            view.name.unwrap_or_default()
        ));
        match session.dispatch(command) {
            Err(error) if !goes_on => return Err(error),
            result => session.emit(Output::Reply {
                command: format!("thread apply {} {command}", view.id),
                result,
            }),
        }
        Ok(())
    });
    let exists = session.debuggee.frame(original.thread, original.level).is_ok();
    session.selection = if exists {
        Some(original)
    } else {
        session.selection.filter(|s| session.debuggee.target().thread(s.thread).is_some())
    };
    result.map(|()| Reply::NOTHING)
}

fn inferiors(session: &mut Session, _: &str) -> Result<Reply> {
    let rows = session.debuggee.target().processes().into_iter().map(|process| {
        let program = session
            .debuggee
            .modules(process.id)
            .main()
            .map(|main| main.image.path().display().to_string());
        let mark = if process.id == session.process() { "*" } else { "" };
        vec![
            mark.into(),
            process.number.to_string(),
            format!("process {}", process.id),
            program.unwrap_or_default(),
        ]
    });
    Ok(Reply::table(&["Current", "Num", "Description", "Executable"], rows))
}

fn inferior(session: &mut Session, number: &str) -> Result<Reply> {
    let target = session.debuggee.target();
    let is_it = |p: &crate::target::ProcessInfo| {
        if number.is_empty() { p.id == session.process() } else { number.parse() == Ok(p.number) }
    };
    let process = target
        .processes()
        .into_iter()
        .find(is_it)
        .ok_or_else(|| error!("no inferior {number}; `info inferiors` lists them"))?;
    if number.is_empty() {
        return Ok(Reply::message(format!(
            "[Current inferior is {} (process {})]",
            process.number, process.id
        )));
    }
    let thread = target.threads().into_iter().find(|thread| thread.process == process.id);
    session.select_thread(thread.ok_or_else(|| error!("inferior {number} is ending"))?)
}

fn mappings(session: &mut Session, _: &str) -> Result<Reply> {
    session.thread()?;
    let mappings = session.debuggee.target().mappings(session.process());
    let rows = mappings.iter().map(|mapping| {
        let (start, end) = (mapping.range.start, mapping.range.end);
        let offset = if let Backing::File { offset, .. } = mapping.backing { offset } else { 0 };
        vec![
            start.to_string(),
            end.to_string(),
            format!("{:#x}", end - start),
            format!("{offset:#x}"),
            mapping.permissions.to_string(),
            mapping.backing.to_string(),
        ]
    });
    Ok(Reply::table(&["Start", "End", "Size", "Offset", "Perms", "File"], rows))
}

fn libraries(session: &mut Session, _: &str) -> Result<Reply> {
    let modules = session.debuggee.modules(session.process());
    let rows =
        modules.iter().skip(1).filter(|module| module.image.path().is_absolute()).map(|module| {
            let code = module.text_range().unwrap_or(module.range());
            let has_debug_info = if module.image.has_debug_info() { "yes" } else { "no" };
            vec![
                code.start.to_string(),
                code.end.to_string(),
                has_debug_info.into(),
                module.image.path().display().to_string(),
            ]
        });
    Ok(Reply::table(&["From", "To", "Debug info", "Library"], rows))
}

fn handle(session: &mut Session, arguments: &str) -> Result<Reply> {
    let actions = ["stop", "nostop", "print", "noprint", "pass", "nopass", "ignore", "noignore"];
    let (mut chosen, mut changes) = (Vec::new(), Vec::new());
    for word in required(arguments, "signals, and what to do with them")?.split_whitespace() {
        let range = word
            .split_once('-')
            .and_then(|(first, last)| Some(Signal::parse(first)?..=Signal::parse(last)?))
            .filter(|_| Signal::parse(word).is_none());
        match (match_words(word, actions.into_iter().map(|action| (action, action))).found, range) {
            (Some((action, "")), _) => changes.push(action),
            (_, Some(range)) => {
                chosen.extend(Signal::all().filter(|signal| range.contains(signal)))
            }
            // As in gdb, `all` leaves out the two that the debugger itself uses.
            _ if word == "all" => chosen.extend(
                Signal::all().filter(|signal| ![Signal::INT, Signal::TRAP].contains(signal)),
            ),
            _ => chosen.push(parse_signal(word)?),
        }
    }
    for (&signal, &action) in
        chosen.iter().flat_map(|signal| changes.iter().map(move |action| (signal, action)))
    {
        let handling = session.signals.get_mut(signal);
        match action {
            "stop" => (handling.stop, handling.print) = (true, true),
            "nostop" => handling.stop = false,
            "print" => handling.print = true,
            "noprint" => (handling.stop, handling.print) = (false, false),
            _ => handling.pass = matches!(action, "pass" | "noignore"),
        }
    }
    Ok(signal_table(session, chosen))
}

fn signals(session: &mut Session, name: &str) -> Result<Reply> {
    Ok(signal_table(
        session,
        if name.is_empty() { Signal::all().collect() } else { vec![parse_signal(name)?] },
    ))
}

fn signal_table(session: &Session, signals: Vec<Signal>) -> Reply {
    let rows = signals.into_iter().map(|signal| {
        let handling = session.signals.get(signal);
        let [stop, print, pass] = [handling.stop, handling.print, handling.pass]
            .map(|is_on| if is_on { "Yes" } else { "No" }.into());
        vec![signal.to_string(), stop, print, pass, signal.description()]
    });
    Reply::table(&["Signal", "Stop", "Print", "Pass", "Description"], rows)
}
