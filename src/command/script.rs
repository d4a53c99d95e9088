//! Running lines: one at a time, in blocks that close with `end`, from files and at breakpoints.

use std::collections::BTreeMap;
use std::path::Path;

use super::table::{self, Command, Repeat};
use super::{Reply, first_word, required, words};
use crate::error::bail;
use crate::source::SourceText;
use crate::{Error, Output, Result, Session};

const DEEPEST_NESTING: usize = 100;
/// A command that calls itself could double its arguments at each level.
const LONGEST_EXPANSION: usize = 1 << 20;
const BLOCK_COMMANDS: [&str; 4] = ["commands", "define", "if", "while"];

pub const COMMANDS: &[Command] = &[
    Command::new("source FILE", "Run the commands in a file, up to the first that fails", source),
    Command::new(
        "define NAME",
        "Make a command of the lines up to `end`; they may use $arg0, $arg1... and $argc",
        define,
    ),
    Command::new(
        "if EXPR",
        "Run the lines up to `else` or `end` if the expression is true",
        run_if,
    ),
    Command::new(
        "while EXPR",
        "Run the lines up to `end` for as long as the expression is true",
        run_while,
    ),
];

/// The state of command input.
#[derive(Default)]
pub struct Script {
    block: Block,
    defined: BTreeMap<String, String>,
    /// What an empty line does.
    repeat: Option<String>,
    /// The commands of the breakpoints at the last stop, until they are run.
    pub(super) after_stop: Option<Vec<String>>,
    is_after_stop: bool,
    nesting: usize,
    pub(super) has_quit: bool,
}

/// Gathers lines until they make a whole command. A block's body follows its first line.
#[derive(Default)]
struct Block {
    text: String,
    depth: usize,
}

impl Block {
    fn add(&mut self, line: &str) -> Option<String> {
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if line.is_empty() || line.starts_with('#') {
            return None;
        }
        if Command::of_line(line).is_some_and(|command| BLOCK_COMMANDS.contains(&command.name())) {
            self.depth += 1;
        } else if line == "end" && self.depth > 0 {
            self.depth -= 1;
            if self.depth == 0 {
                return Some(std::mem::take(&mut self.text));
            }
        } else if self.depth == 0 {
            return Some(line.into());
        }
        self.text += line;
        self.text.push('\n');
        None
    }
}

/// The whole commands in a block's body.
pub(super) fn statements(body: &str) -> Vec<String> {
    let mut block = Block::default();
    body.lines().filter_map(|line| block.add(line)).collect()
}

/// The arguments on the first line of a block, and its body.
pub(super) fn split_block(arguments: &str) -> (&str, &str) {
    arguments.split_once('\n').map_or((arguments, ""), |(head, body)| (head.trim(), body))
}

impl Session {
    /// Runs a line, or keeps it if it is part of a block. Returns whether all worked. The replies
    /// go to the listener.
    pub fn execute(&mut self, line: &str) -> bool {
        line.split('\n').fold(true, |ok, line| {
            ok & self.script.block.add(line).is_none_or(|whole| self.run_statement(&whole))
        })
    }

    /// Like [`Self::execute`] for a line that was typed, where an empty one repeats.
    pub fn execute_typed(&mut self, line: &str) -> bool {
        self.interrupter.reset();
        match self.script.repeat.clone().filter(|_| line.trim().is_empty() && !self.is_in_block()) {
            Some(repeated) => self.execute(&repeated),
            None => self.execute(line),
        }
    }

    /// Runs a command that the session cannot start without. Its failure is returned, and does not
    /// go to the listener.
    pub fn execute_or_fail(&mut self, command: &str) -> Result<()> {
        let result = Ok(self.dispatch(command)?);
        self.conclude(command, result);
        Ok(())
    }

    /// Runs a file of commands. It gets a reply of its own only if it fails.
    pub fn execute_script(&mut self, path: &Path) -> bool {
        let failure = self.execute_file(path).err();
        failure.is_none_or(|error| self.conclude(&format!("source {}", path.display()), Err(error)))
    }

    /// Whether the next line belongs to a block that is still open.
    pub fn is_in_block(&self) -> bool {
        self.script.block.depth > 0
    }

    /// Forgets the lines of a block that is still open.
    pub fn abandon_block(&mut self) {
        self.script.block = Block::default();
    }

    /// Whether lanedb is to exit, so that no more commands run.
    pub fn has_quit(&self) -> bool {
        self.script.has_quit || self.interrupter.is_closing()
    }

    /// Runs a file's commands up to the first that fails.
    fn execute_file(&mut self, path: &Path) -> Result<()> {
        let text = SourceText::read(path)?;
        let (mut block, mut joined) = (Block::default(), String::new());
        // The added line ends a last one that has a backslash.
        for (number, line) in (1..).zip(text.lines.iter().chain([&String::new()])) {
            if let Some(start) = line.trim_end().strip_suffix('\\') {
                joined += start;
            } else if let Some(statement) = block.add(&(std::mem::take(&mut joined) + line))
                && !self.interrupter.check().map(|()| self.run_statement(&statement))?
            {
                bail!("{}:{number}: the script stops at the command that failed", path.display());
            }
        }
        if block.depth > 0 {
            bail!("{}: \"{}\" has no end", path.display(), split_block(&block.text).0);
        }
        Ok(())
    }

    /// Runs one command, and then those of the breakpoints that it ran into.
    pub(super) fn run_statement(&mut self, statement: &str) -> bool {
        // As in gdb, a breakpoint's commands end with the first that lets the program run.
        if self.has_quit() || self.script.is_after_stop && self.script.after_stop.is_some() {
            return true;
        }
        let result = self.dispatch(statement);
        self.conclude(statement, result)
    }

    fn conclude(&mut self, statement: &str, result: Result<Reply>) -> bool {
        let mut ok = result.is_ok();
        self.emit(Output::Reply { command: split_block(statement).0.into(), result });
        if !std::mem::replace(&mut self.script.is_after_stop, true) {
            let repeat = self.script.repeat.take();
            while let Some(commands) = self.script.after_stop.take() {
                ok &= commands.iter().all(|command| self.run_statement(command));
            }
            (self.script.is_after_stop, self.script.repeat) = (false, repeat);
        }
        ok
    }

    /// Every command that runs another comes through here, so this is where nesting is limited.
    pub(super) fn dispatch(&mut self, statement: &str) -> Result<Reply> {
        if self.script.nesting >= DEEPEST_NESTING {
            bail!("commands are nested deeper than the limit of {DEEPEST_NESTING}");
        }
        self.script.nesting += 1;
        let result = self.run_command(statement);
        self.script.nesting -= 1;
        result
    }

    fn run_command(&mut self, statement: &str) -> Result<Reply> {
        self.notice_rebuild();
        let (name, rest) = first_word(statement);
        if let Some(body) = self.script.defined.get(name) {
            self.run_body(&statements(&with_arguments(body, rest)?))?;
            self.script.repeat = Some(statement.into());
            return Ok(Reply::NOTHING);
        }
        let (command, arguments) =
            table::parse(statement).inspect_err(|_| self.script.repeat = None)?;
        let result = (command.run)(self, &arguments);
        let result = self.unless_disconnected(result);
        self.script.repeat = match command.repeat {
            Repeat::Same => Some(statement.into()),
            Repeat::Onwards if result.is_ok() => Some(command.name().into()),
            _ => None,
        };
        result
    }

    fn run_body(&mut self, body: &[String]) -> Result<()> {
        self.interrupter.check()?;
        match body.iter().all(|statement| self.run_statement(statement)) {
            true => Ok(()),
            false => Err(Error::Message("the block stops at the command that failed".into())),
        }
    }

    fn is_true(&mut self, text: &str) -> Result<bool> {
        let mut evaluator = self.evaluator();
        let expression = evaluator.parse(required(text, "a condition")?)?;
        Ok(evaluator.condition(&expression)?.is_some())
    }
}

fn with_arguments(body: &str, arguments: &str) -> Result<String> {
    let (words, mut pieces) = (words(arguments), body.split("$arg"));
    let mut text = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let index = piece[..piece.len() - rest.len()].parse::<usize>().ok();
        match (index.and_then(|index| words.get(index)), piece.strip_prefix('c')) {
            (Some(word), _) => text.extend([word, rest]),
            (_, Some(rest)) => text.extend([&words.len().to_string(), rest]),
            _ => text.extend(["$arg", piece]),
        }
        if text.len() > body.len() + LONGEST_EXPANSION {
            bail!("the arguments expand past the limit of {} MiB", LONGEST_EXPANSION >> 20);
        }
    }
    Ok(text)
}

fn source(session: &mut Session, arguments: &str) -> Result<Reply> {
    session
        .execute_file(&super::path(required(arguments, "the file to run")?))
        .map(|()| Reply::NOTHING)
}

fn define(session: &mut Session, arguments: &str) -> Result<Reply> {
    let (name, body) = split_block(arguments);
    if table::names().any(|known| known.0 == name) || name.contains(' ') {
        bail!("\"{name}\" cannot be defined: choose one word that is not a built-in command");
    }
    session.script.defined.insert(required(name, "the new command's name")?.into(), body.into());
    Ok(Reply::NOTHING)
}

fn run_if(session: &mut Session, arguments: &str) -> Result<Reply> {
    let (condition, body) = split_block(arguments);
    let statements = statements(body);
    let branch = statements
        .split(|statement| statement == "else")
        .nth(usize::from(!session.is_true(condition)?));
    session.run_body(branch.unwrap_or_default()).map(|()| Reply::NOTHING)
}

fn run_while(session: &mut Session, arguments: &str) -> Result<Reply> {
    let (condition, body) = split_block(arguments);
    let body = statements(body);
    while !session.has_quit()
        && session.script.after_stop.is_none()
        && session.is_true(condition)?
    {
        session.run_body(&body)?;
    }
    Ok(Reply::NOTHING)
}
