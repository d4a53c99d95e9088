//! The table of commands, which drives parsing, abbreviations, completion and help.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::{
    Reply, breakpoints, code, cores, data, general, processes, running, script, settings, stack,
    variables,
};
use crate::error::{bail, suggestion};
use crate::{Result, Session};

/// One command.
pub struct Command {
    /// The name, of one or more words, then its arguments: `info registers [REGISTER...]`.
    pub usage: &'static str,
    /// Other names, and gdb's abbreviations where a prefix alone would be ambiguous.
    pub aliases: &'static [&'static str],
    pub help: &'static str,
    pub(super) repeat: Repeat,
    pub(super) run: fn(&mut Session, &str) -> Result<Reply>,
}

/// What an empty line after a command does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeat {
    Nothing,
    Same,
    /// The command without its arguments, which goes on from where it ended.
    Onwards,
}

impl Command {
    pub(super) const fn new(
        usage: &'static str,
        help: &'static str,
        run: fn(&mut Session, &str) -> Result<Reply>,
    ) -> Self {
        Self { usage, aliases: &[], help, repeat: Repeat::Nothing, run }
    }

    pub(super) const fn or(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub(super) const fn repeats(self, repeat: Repeat) -> Self {
        Self { repeat, ..self }
    }

    /// The built-in command that `line` would run.
    pub fn of_line(line: &str) -> Option<&'static Self> {
        parse(line).ok().map(|(command, _)| command)
    }

    /// The usage up to its first argument.
    pub fn name(&self) -> &'static str {
        let is_literal = |c: char| c.is_ascii_lowercase() || "-_ ".contains(c);
        self.usage[..self.usage.find(|c| !is_literal(c)).unwrap_or(self.usage.len())].trim_end()
    }
}

/// Commands that belong together.
pub struct Topic {
    pub name: &'static str,
    pub commands: &'static [Command],
}

pub const TOPICS: &[Topic] = &[
    Topic { name: "data", commands: data::COMMANDS },
    Topic { name: "variables", commands: variables::COMMANDS },
    Topic { name: "running", commands: running::COMMANDS },
    Topic { name: "recording", commands: super::recording::COMMANDS },
    Topic { name: "breakpoints", commands: breakpoints::COMMANDS },
    Topic { name: "catchpoints", commands: super::catchpoints::COMMANDS },
    Topic { name: "results", commands: super::wrong_results::COMMANDS },
    Topic { name: "stack", commands: stack::COMMANDS },
    Topic { name: "code", commands: code::COMMANDS },
    Topic { name: "files", commands: super::files::COMMANDS },
    Topic { name: "processes", commands: processes::COMMANDS },
    Topic { name: "cores", commands: cores::COMMANDS },
    Topic { name: "remote", commands: super::remote::COMMANDS },
    Topic { name: "settings", commands: settings::COMMANDS },
    Topic { name: "scripts", commands: script::COMMANDS },
    Topic { name: "definitions", commands: super::definitions::COMMANDS },
    Topic { name: "dumps", commands: super::dumps::COMMANDS },
    Topic { name: "host", commands: super::host::COMMANDS },
    Topic { name: "general", commands: general::COMMANDS },
];

pub(super) fn all() -> impl Iterator<Item = &'static Command> {
    TOPICS.iter().flat_map(|topic| topic.commands)
}

/// Each name of each command.
pub(super) fn names() -> impl Iterator<Item = (&'static str, &'static Command)> {
    static NAMES: LazyLock<Vec<(&str, &Command)>> = LazyLock::new(|| {
        let names = |command: &'static Command| {
            command.aliases.iter().copied().chain([command.name()]).map(move |name| (name, command))
        };
        all().flat_map(names).collect()
    });
    NAMES.iter().copied()
}

/// How far the start of a line matches a set of names of several words.
pub(super) struct Match<'a, T> {
    /// What the longest whole name stands for, and the text after that name.
    pub found: Option<(T, &'a str)>,
    /// The words that matched, spelled out, and the word after them that did not.
    pub matched: String,
    pub stuck_at: &'a str,
    /// The words that could have stood there.
    pub expected: Vec<&'static str>,
}

/// Matches word by word. A word may be cut short for as long as it means one thing.
pub(super) fn match_words<'a, T: Copy>(
    line: &'a str,
    names: impl Iterator<Item = (&'static str, T)>,
) -> Match<'a, T> {
    let mut candidates: Vec<_> = names.collect();
    let mut result =
        Match { found: None, matched: String::new(), stuck_at: "", expected: Vec::new() };
    let mut rest = line.trim_start();
    loop {
        let length = rest
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_')
            .unwrap_or(rest.len());
        // `p-1` and `up-1` are commands with arguments.
        let is_sign =
            |&at: &usize| at > 0 && rest[at + 1..].starts_with(|c: char| !c.is_alphabetic());
        let length = rest[..length].match_indices('-').map(|m| m.0).find(is_sign).unwrap_or(length);
        let typed = &rest[..length];
        let head = |name: &'static str| name.split(' ').next().unwrap_or(name);
        let heads_after = |start: &str| {
            let fitting = candidates.iter().filter(|candidate| candidate.0.starts_with(start));
            BTreeSet::from_iter(fitting.map(|candidate| head(candidate.0)))
        };
        let mut fitting = heads_after(typed).into_iter().filter(|_| !typed.is_empty());
        // If one word starts all the others, as `reg` might `registers`, it is the one meant.
        let shortest = fitting.next().filter(|first| {
            *first == typed
                || fitting.all(|other| other.starts_with(first) && other.len() == first.len() + 1)
        });
        let Some(word) = shortest else {
            return Match { stuck_at: typed, expected: Vec::from_iter(heads_after("")), ..result };
        };
        rest = rest[length..].trim_start_matches([' ', '\t']);
        result.matched = format!("{} {word}", result.matched).trim_start().into();
        candidates.retain(|candidate| candidate.0.starts_with(word) && head(candidate.0) == word);
        result.found = candidates
            .iter()
            .find(|candidate| candidate.0 == word)
            .map(|c| (c.1, rest))
            .or(result.found);
        candidates = candidates
            .into_iter()
            .filter_map(|(name, meaning)| Some((name.split_once(' ')?.1, meaning)))
            .collect();
    }
}

impl<'a, T> Match<'a, T> {
    /// The match, or an error that says what could be meant. `noun` is "command" or "setting".
    pub fn or_explain(self, noun: &str) -> Result<(T, &'a str)> {
        let Self { found, matched, stuck_at, expected } = self;
        let similar: Vec<_> =
            expected.iter().copied().filter(|word| word.starts_with(stuck_at)).collect();
        let typed = format!("{matched} {stuck_at}");
        match found {
            Some(found) => Ok(found),
            None if stuck_at.is_empty() && !matched.is_empty() => {
                bail!("\"{matched}\" must be followed by one of: {}", expected.join(", "))
            }
            None if !stuck_at.is_empty() && similar.len() > 1 => {
                bail!("ambiguous {noun} \"{}\": {}", typed.trim(), similar.join(", "))
            }
            None => bail!(
                "unknown {noun} \"{}\"{}",
                typed.trim(),
                Some(suggestion(stuck_at, expected))
                    .filter(|s| !s.is_empty())
                    .unwrap_or("; try \"help\"".into())
            ),
        }
    }
}

/// gdb's short forms of words that only start commands.
pub(super) fn expand_group(line: &str) -> String {
    match super::first_word(line) {
        ("i" | "inf", rest) => format!("info {rest}"),
        ("t", rest) => format!("thread {rest}"),
        _ if let Some(rest) = line.trim_start().strip_prefix('!') => format!("shell {rest}"),
        _ if let Some(rest) = line.trim_start().strip_prefix('|') => format!("pipe {rest}"),
        _ => line.into(),
    }
}

/// The command that `line` starts with, and its arguments.
pub(super) fn parse(line: &str) -> Result<(&'static Command, String)> {
    let line = expand_group(line);
    let found = match_words(&line, names());
    if found.matched.is_empty() && found.stuck_at.is_empty() {
        bail!("unknown command \"{}\"; try \"help\"", super::first_word(&line).0);
    }
    let (command, arguments) = found.or_explain("command")?;
    if command.usage == command.name() && !arguments.trim().is_empty() {
        bail!("\"{}\" takes no argument such as \"{}\"", command.name(), arguments.trim());
    }
    Ok((command, arguments.trim_end_matches([' ', '\t']).into()))
}
