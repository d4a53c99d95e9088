//! Commands about the machine that lanedb runs on: its shell, its folder and its files.

use std::io::Read;
use std::process::{Command as Process, Stdio};

use super::table::Command;
use super::{Reply, path, required, words};
use crate::error::{Context, bail};
use crate::target::Memory;
use crate::{Result, Session};

/// More output than this is cut off, which also ends a command that never stops writing.
const MOST_OUTPUT: u64 = 16 << 20;
const CHUNK: u64 = 1 << 20;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "shell LINE",
        "Run a shell command that needs no input, and show its output; also !LINE",
        shell,
    ),
    Command::new("make [ARGS]", "Run make", |session, arguments| {
        shell(session, &format!("make {arguments}"))
    }),
    Command::new(
        "cd FOLDER",
        "Change lanedb's folder, and that of programs started later",
        change_folder,
    ),
    Command::new("pwd", "Show lanedb's folder", |_, _| {
        Ok(Reply::message(format!(
            "Working directory {}.",
            std::env::current_dir().context("cannot tell the folder")?.display()
        )))
    }),
    Command::new(
        "save breakpoints FILE",
        "Write the breakpoints, displays and lane types as a script for `source`",
        |session, file| {
            let file = path(required(file, "the file to write")?);
            let script: String =
                session.setup_commands().concat().into_iter().map(|line| line + "\n").collect();
            std::fs::write(&file, script).context(format!("cannot write {}", file.display()))?;
            Ok(Reply::message(format!("Saved to file '{}'.", file.display())))
        },
    ),
    Command::new("dump memory FILE START END", "Write the bytes of memory to a file", dump)
        .or(&["dump binary memory"]),
];

fn shell(session: &mut Session, line: &str) -> Result<Reply> {
    let failure = "cannot run the shell";
    let (reader, writer) = std::io::pipe().context(failure)?;
    let mut command = Process::new("/bin/sh");
    command.arg("-c").arg(required(line, "a shell command")?).stdin(Stdio::null());
    let mut child = command
        .stdout(writer.try_clone().context(failure)?)
        .stderr(writer)
        .spawn()
        .context(failure)?;
    drop(command);
    let mut output = Vec::new();
    reader.take(MOST_OUTPUT).read_to_end(&mut output).context(failure)?;
    let status = child.wait().context(failure)?.code().unwrap_or(-1);
    session.values.set(
        "_shell_exitcode",
        crate::value::Value::integer(crate::types::Type::int(), status.into()),
    );
    Ok(Reply::Printed { text: String::from_utf8_lossy(&output).into() })
}

fn change_folder(session: &mut Session, folder: &str) -> Result<Reply> {
    let folder = path(required(folder, "a folder")?);
    std::env::set_current_dir(&folder).context(format!("cannot change to {}", folder.display()))?;
    session.sources.forget();
    session.dispatch("pwd")
}

fn dump(session: &mut Session, arguments: &str) -> Result<Reply> {
    let file = words(arguments).first().copied().unwrap_or_default();
    let range = arguments.trim_start()[file.len()..].trim_start();
    let mut evaluator = session.evaluator();
    let [start, end] = evaluator.split_list(range)[..] else {
        bail!("give a file, a start and an end: dump memory out.bin table table+100")
    };
    let (start, end) = (evaluator.address(start)?, evaluator.address(end)?);
    if end < start {
        bail!("the range ends before it starts");
    }
    // The old file stays until the new one is whole.
    let (file, failure) = (path(file), format!("cannot write {file}"));
    let mut written = tempfile::NamedTempFile::new_in(
        file.parent().filter(|folder| folder.is_dir()).unwrap_or(".".as_ref()),
    )
    .context(&failure)?;
    for offset in (0..end - start).step_by(CHUNK as usize) {
        session.interrupter.check()?;
        let mut bytes = vec![0; CHUNK.min(end - start - offset) as usize];
        session.debuggee.memory(session.process()).read_exact(start + offset, &mut bytes)?;
        std::io::Write::write_all(&mut written, &bytes).context(&failure)?;
    }
    written.persist(file).context(&failure)?;
    Ok(Reply::NOTHING)
}
