//! The same commands, as each debugger takes them.

use Debugger::{Gdb, Lanedb, Lldb};

use super::LANEDB;
use super::measure::Job;

#[derive(Clone, Copy, PartialEq)]
pub enum Debugger {
    Lanedb,
    Gdb,
    Lldb,
}

impl Debugger {
    /// A batch run. `target` is the program with its arguments, or flags for a core or a process.
    pub fn job(self, commands: &[&str], target: &[&str], expected: &str) -> Job {
        let (start, flag, before_program) = match self {
            Lanedb => (vec![LANEDB, "-nx", "--batch"], "-ex", "--args"),
            Gdb => (
                vec!["gdb", "-nx", "--batch", "-iex", "set breakpoint pending on"],
                "-ex",
                "--args",
            ),
            Lldb => (vec!["lldb", "-x", "-b"], "-o", "--"),
        };
        let mut words: Vec<String> = start.into_iter().map(String::from).collect();
        for command in commands {
            words.extend([
                flag.into(),
                if self == Lldb { in_lldb(command) } else { command.to_string() },
            ]);
            // After a crash, lldb runs only these.
            words.extend(
                (self == Lldb && *command != "run")
                    .then(|| ["-k".into(), in_lldb(command)])
                    .into_iter()
                    .flatten(),
            );
        }
        words.extend((self == Lldb).then(|| ["-k".into(), "quit".into()]).into_iter().flatten());
        words.extend((!target[0].starts_with('-')).then(|| before_program.into()));
        words.extend(target.iter().map(|word| word.to_string()));
        Job { words, expected: expected.into() }
    }
}

fn in_lldb(command: &str) -> String {
    match command.split_once(' ').unwrap_or((command, "")) {
        ("break", place) => match place.split_once(" if ") {
            Some((function, condition)) => format!("breakpoint set -n {function} -c '{condition}'"),
            None => format!("b {place}"),
        },
        ("info", "locals") => "frame variable".into(),
        ("print", "$zmm0") => "register read ymm0".into(),
        ("stepi", count) => format!("thread step-inst -c {count}"),
        ("thread", _) => "bt all".into(),
        ("set", setting) => match setting.split_once(' ') {
            Some(("environment", variable)) => format!("env {variable}"),
            Some((_, folders)) => {
                format!("settings set target.debug-file-search-paths {}", folders.replace(':', " "))
            }
            None => command.into(),
        },
        _ => command.into(),
    }
}
