//! The one command layer. Keys, typed lines and scripts all come through [`Session::execute`].
//!
//! Each file here has the commands of one topic, and their rows of the table.

mod breakpoints;
mod catchpoints;
mod code;
mod cores;
mod data;
mod definitions;
mod diversion;
mod dumps;
mod examine;
mod files;
mod find;
mod formats;
mod gdb_settings;
mod general;
mod host;
mod processes;
mod recording;
mod remote;
mod reply;
mod running;
mod script;
mod settings;
mod skip;
mod stack;
mod table;
mod variables;
mod wrong_results;

pub use diversion::Diversion;
pub use processes::find_process;
pub use reply::{Layout, MemoryRow, Reply, Table};
pub(crate) use script::Script;
pub(crate) use settings::Settings;
pub use settings::descriptions as setting_descriptions;
pub use table::{Command, TOPICS, Topic};

use crate::error::error;
use crate::{Result, Session};

/// Splits off the first word.
fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Splits at spaces that are not in quotes. As in gdb, the quotes stay.
fn words(arguments: &str) -> Vec<&str> {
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
fn required<'a>(text: &'a str, what: &str) -> Result<&'a str> {
    Some(text)
        .filter(|text| !text.is_empty())
        .ok_or_else(|| error!("an argument is missing: {what}"))
}

fn pattern(text: &str) -> Result<regex_lite::Regex> {
    regex_lite::Regex::new(text)
        .map_err(|cause| error!("\"{text}\" is not a regular expression: {cause}"))
}

/// A count that is 1 if left out.
fn count(session: &mut Session, text: &str) -> Result<u64> {
    if text.is_empty() {
        return Ok(1);
    }
    u64::try_from(session.evaluator().integer(text)?)
        .map_err(|_| error!("the count {text} is negative"))
}

/// The numbers in a list such as `1 3-5 $bpnum` that `existing` holds, or all of those if it is
/// empty. A number given by itself is kept even if it does not exist, to be named in an error.
fn numbers(session: &mut Session, text: &str, existing: &[u32]) -> Result<Vec<u32>> {
    let mut numbers = if text.is_empty() { existing.to_vec() } else { Vec::new() };
    for word in text.split([' ', '\t', ',']).filter(|word| !word.is_empty()) {
        let mut number = |text: &str| {
            let value = if text.starts_with('$') {
                session.evaluator().integer(text).ok()
            } else {
                text.parse().ok()
            };
            value
                .and_then(|value| u32::try_from(value).ok())
                .ok_or_else(|| error!("\"{word}\" is not a number or a range"))
        };
        match word.split_once('-') {
            Some((first, last)) => {
                let range = number(first)?..=number(last)?;
                numbers.extend(existing.iter().filter(|number| range.contains(number)));
            }
            None => numbers.push(number(word)?),
        }
    }
    Ok(numbers)
}

/// A path as typed: whole, or in quotes, and with `~` for the home folder.
fn path(text: &str) -> std::path::PathBuf {
    let quoted =
        shlex::split(text).filter(|words| words.len() == 1).and_then(|mut words| words.pop());
    let path = std::path::PathBuf::from(quoted.unwrap_or(text.into()));
    path.strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map_or(path.clone(), |(rest, home)| home.join(rest))
}
