//! The commands that a user makes: definitions, hooks and aliases.

use std::collections::BTreeMap;

use super::script::split_block;
use super::table::{self, Command};
use super::{Reply, first_word, required, words};
use crate::error::{bail, error};
use crate::{Result, Session};

/// A command that calls itself could double its arguments at each level.
const LONGEST_EXPANSION: usize = 1 << 20;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "define NAME",
        "Make a command of the lines up to `end`; they may use $arg0, $arg1... and $argc. hook-NAME runs before a command, hookpost-NAME after it, and hook-stop at each stop",
        define,
    ),
    Command::new(
        "document NAME",
        "Make the lines up to `end` the help of a defined command",
        document,
    ),
    Command::new("dont-repeat", "In a definition: an empty line is not to repeat it", |_, _| {
        Ok(Reply::NOTHING)
    }),
    Command::new(
        "alias NAME = COMMAND",
        "Give another name to a command, with any first arguments",
        alias,
    ),
    Command::new("show user [NAME]", "Show the defined commands, or one", show),
];

#[derive(Default)]
pub struct Definitions {
    bodies: BTreeMap<String, String>,
    pub help: BTreeMap<String, String>,
    aliases: BTreeMap<String, String>,
}

impl Definitions {
    /// The lines that `statement` runs, if it is a defined command.
    pub fn body_of(&self, statement: &str) -> Option<Result<String>> {
        let (name, arguments) = first_word(statement);
        Some(with_arguments(self.bodies.get(name)?, arguments))
    }

    pub fn unaliased(&self, statement: &str) -> Option<String> {
        let (name, rest) =
            statement.split_at(statement.find([' ', '\t', '/']).unwrap_or(statement.len()));
        Some(format!("{}{rest}", self.aliases.get(name)?))
    }

    /// `name`, if that is defined.
    pub fn hook(&self, name: String) -> Option<String> {
        self.bodies.contains_key(&name).then_some(name)
    }

    /// The commands to run before and after `statement`.
    pub fn hooks_of(&self, statement: &str) -> [Option<String>; 2] {
        if !self.bodies.keys().any(|name| name.starts_with("hook")) {
            return [None, None];
        }
        let typed = first_word(statement).0;
        let built_in = Command::of_line(statement).filter(|_| !self.bodies.contains_key(typed));
        let name = built_in.map_or(typed, |command| command.name());
        ["hook", "hookpost"].map(|when| self.hook(format!("{when}-{name}")))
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

fn is_built_in(name: &str) -> bool {
    table::names().any(|known| known.0 == name)
}

fn new_name(name: &str) -> Result<String> {
    if is_built_in(name) || name.contains(' ') {
        bail!("\"{name}\" cannot be defined: choose one word that is not a built-in command");
    }
    required(name, "the new command's name").map(String::from)
}

fn define(session: &mut Session, arguments: &str) -> Result<Reply> {
    let (name, body) = split_block(arguments);
    // The panes' keys rely on the built-in commands, and the rest of a script should still run.
    if is_built_in(name) {
        session.notify(format!("warning: \"{name}\" is built in, and stays as it is"));
        return Ok(Reply::NOTHING);
    }
    session.script.definitions.bodies.insert(new_name(name)?, body.into());
    session.script.definitions.aliases.remove(name);
    Ok(Reply::NOTHING)
}

fn document(session: &mut Session, arguments: &str) -> Result<Reply> {
    let ((name, text), definitions) = (split_block(arguments), &mut session.script.definitions);
    if definitions.bodies.contains_key(name) {
        definitions.help.insert(name.into(), text.trim_end().into());
    } else if !is_built_in(name) {
        bail!("no command \"{name}\" has been defined");
    }
    Ok(Reply::NOTHING)
}

fn alias(session: &mut Session, arguments: &str) -> Result<Reply> {
    let text = arguments.trim_start_matches("-a ").trim_start_matches("-- ");
    let (name, command) = text
        .split_once('=')
        .ok_or_else(|| error!("give a name and a command: alias ll = info locals"))?;
    let command = required(command.trim(), "a command")?;
    session.script.definitions.aliases.insert(new_name(name.trim())?, command.into());
    Ok(Reply::NOTHING)
}

fn show(session: &mut Session, name: &str) -> Result<Reply> {
    let chosen =
        session.script.definitions.bodies.iter().filter(|it| name.is_empty() || it.0 == name);
    let text: String = chosen.map(|(name, body)| format!("define {name}\n{body}end\n")).collect();
    if text.is_empty() && !name.is_empty() {
        bail!("no command \"{name}\" has been defined");
    }
    Ok(Reply::Printed { text })
}
