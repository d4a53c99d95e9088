//! Taking the text of a command apart.

use crate::Result;
use crate::error::{bail, error, suggestion};
use crate::signal::Signal;

use std::collections::BTreeSet;

/// Splits off the first word.
pub fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Splits at spaces that are not in quotes. As in gdb, the quotes stay.
pub fn words(arguments: &str) -> Vec<&str> {
    let (mut quote, mut is_escaped) = (None, false);
    let separates = |character: char| {
        match character {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '"' | '\'' if quote.is_none() => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ => return quote.is_none() && character.is_whitespace(),
        }
        false
    };
    arguments.split(separates).filter(|word| !word.is_empty()).collect()
}

/// `text`, unless it is empty.
pub fn required<'a>(text: &'a str, what: &str) -> Result<&'a str> {
    Some(text)
        .filter(|text| !text.is_empty())
        .ok_or_else(|| error!("an argument is missing: {what}"))
}

pub fn pattern(text: &str) -> Result<regex_lite::Regex> {
    regex_lite::Regex::new(text)
        .map_err(|cause| error!("\"{text}\" is not a regular expression: {cause}"))
}

/// A path as typed: whole, or in quotes, and with `~` for the home folder.
pub fn path(text: &str) -> std::path::PathBuf {
    let quoted =
        shlex::split(text).filter(|words| words.len() == 1).and_then(|mut words| words.pop());
    let path = std::path::PathBuf::from(quoted.unwrap_or(text.into()));
    path.strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map_or(path.clone(), |(rest, home)| home.join(rest))
}

pub fn parse_signal(name: &str) -> Result<Signal> {
    Signal::parse(name)
        .ok_or_else(|| error!("\"{name}\" is not a signal; `info signals` lists them"))
}

/// The arguments on the first line of a block, and its body.
pub fn split_block(arguments: &str) -> (&str, &str) {
    arguments.split_once('\n').map_or((arguments, ""), |(head, body)| (head.trim(), body))
}

/// Where the file's own name begins in a leading `/PATH:LINE`. Its folders may have any words.
fn end_of_folders(text: &str) -> Option<usize> {
    let (path, line) = text.trim_start_matches(['"', '\'']).split_once(':')?;
    let is_place = path.starts_with('/') && line.starts_with(|it: char| it.is_ascii_digit());
    is_place.then(|| path.rfind('/'))?
}

/// Splits `TEXT [thread N] [if EXPR]`. The clauses may come in either order.
pub fn split_clauses(text: &str) -> (&str, Option<&str>, Option<&str>) {
    let start = end_of_folders(text).unwrap_or(0);
    let keyword = |text: &str, word: &str, followers: &[char]| {
        let stands_alone = |&at: &usize| {
            at >= start
                && (at == 0 || text[..at].ends_with(' '))
                && text[at + word.len()..].starts_with(followers)
        };
        text.match_indices(word).map(|found| found.0).find(stands_alone)
    };
    let (text, condition) = keyword(text, "if", &[' ', '('])
        .map_or((text, None), |at| (&text[..at], Some(text[at + 2..].trim())));
    let (text, thread) = keyword(text, "thread", &[' '])
        .map_or((text, None), |at| (&text[..at], Some(text[at + 6..].trim())));
    let is_label = |word: &str| word.chars().all(|c| c.is_ascii_digit() || c == '.');
    let (condition, thread) = match condition.and_then(|it| it.rsplit_once(" thread ")) {
        Some((test, label)) if thread.is_none() && is_label(label) => (Some(test), Some(label)),
        _ => (condition, thread),
    };
    (text.trim(), thread, condition)
}

/// How far the start of a line matches a set of names of several words.
pub struct Match<'a, T> {
    /// What the longest whole name stands for, and the text after that name.
    pub found: Option<(T, &'a str)>,
    /// The words that matched, spelled out, and the word after them that did not.
    pub matched: String,
    pub stuck_at: &'a str,
    /// The words that could have stood there.
    pub expected: Vec<&'static str>,
}

/// Matches word by word. A word may be cut short for as long as it means one thing.
pub fn match_words<'a, T: Copy>(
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
pub fn expand_group(line: &str) -> String {
    match first_word(line) {
        ("i" | "inf", rest) => format!("info {rest}"),
        ("t", rest) => format!("thread {rest}"),
        _ if let Some(rest) = line.trim_start().strip_prefix('!') => format!("shell {rest}"),
        _ if let Some(rest) = line.trim_start().strip_prefix('|') => format!("pipe {rest}"),
        _ => line.into(),
    }
}
