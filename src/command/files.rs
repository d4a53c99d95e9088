//! Where sources and debug information are looked for.

use std::path::{Path, PathBuf};

use super::table::Command;
use super::{Reply, path};
use crate::error::bail;
use crate::{Result, Session};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "directory [FOLDER[:FOLDER]...]",
        "Look for sources in these folders first; with none, forget the folders",
        directory,
    )
    .or(&["dir"]),
    Command::new(
        "unset substitute-path [FROM]",
        "Drop a rule of `set substitute-path`, or all",
        unset_substitution,
    ),
];

/// A list with `:` between its folders, made absolute.
fn folders(text: &str) -> Vec<PathBuf> {
    // gdb's names for the places that are always searched.
    let named = text.split(':').map(str::trim).filter(|it| !["", "$cdir", "$cwd"].contains(it));
    named.map(path).map(|folder| std::path::absolute(&folder).unwrap_or(folder)).collect()
}

fn shown(folders: &[PathBuf]) -> String {
    folders.iter().map(|folder| folder.to_string_lossy()).collect::<Vec<_>>().join(":")
}

fn warn_of_missing(session: &mut Session, folders: &[PathBuf]) {
    for folder in folders.iter().filter(|folder| !folder.is_dir()) {
        session.notify(format!("warning: {} is not a folder", folder.display()));
    }
}

fn directory(session: &mut Session, text: &str) -> Result<Reply> {
    let words = shlex::split(text).filter(|_| !path(text).is_dir());
    let mut all = folders(&words.map_or(text.into(), |words| words.join(":")));
    warn_of_missing(session, &all);
    if !text.is_empty() {
        session.sources.folders.retain(|folder| !all.contains(folder));
        all.append(&mut session.sources.folders);
    }
    session.sources.folders = all;
    session.sources.forget();
    Ok(Reply::message(format!("Source directories searched: {}", directories(session))))
}

pub(super) fn set_directories(session: &mut Session, text: &str) -> Result<()> {
    session.sources.folders.clear();
    directory(session, text).map(drop)
}

pub(super) fn directories(session: &Session) -> String {
    shown(&[session.sources.folders.as_slice(), &["$cdir".into(), "$cwd".into()]].concat())
}

pub(super) fn set_substitution(session: &mut Session, text: &str) -> Result<()> {
    let words = shlex::split(text).unwrap_or_default();
    let [from, to] = words.as_slice() else {
        bail!("give two paths: the start of those in the program, and what stands for it here");
    };
    if from.is_empty() {
        bail!("the path to be replaced is empty");
    }
    let rules = &mut session.sources.substitutions;
    rules.retain(|rule| rule.0 != Path::new(from));
    rules.push((from.into(), path(to)));
    session.sources.forget();
    Ok(())
}

pub(super) fn substitutions(session: &Session) -> String {
    let rules = session.sources.substitutions.iter();
    let rules = rules.map(|(from, to)| format!("{} -> {}", from.display(), to.display()));
    rules.collect::<Vec<_>>().join(", ")
}

fn unset_substitution(session: &mut Session, from: &str) -> Result<Reply> {
    let rules = &mut session.sources.substitutions;
    if !from.is_empty() && !rules.iter().any(|rule| rule.0 == path(from)) {
        bail!("there is no rule for \"{from}\"");
    }
    rules.retain(|rule| !from.is_empty() && rule.0 != path(from));
    session.sources.forget();
    Ok(Reply::NOTHING)
}

pub(super) fn set_debug_folders(session: &mut Session, text: &str) -> Result<()> {
    session.images.search().paths().debug_folders = folders(text);
    session.search_again()
}

pub(super) fn debug_folders(session: &Session) -> String {
    shown(&session.images.search().paths().debug_folders)
}

pub(super) fn set_library_folders(session: &mut Session, text: &str) -> Result<()> {
    session.images.search().paths().library_folders = folders(text);
    session.search_again()
}

pub(super) fn library_folders(session: &Session) -> String {
    shown(&session.images.search().paths().library_folders)
}

pub(super) fn set_sysroot(session: &mut Session, text: &str) -> Result<()> {
    // In gdb, `target:` means the files as the process sees them, which are always tried.
    let text = text.strip_prefix("target:").unwrap_or(text);
    let sysroot = std::path::absolute(path(text)).ok();
    warn_of_missing(session, sysroot.as_slice());
    session.images.search().paths().sysroot = sysroot;
    session.search_again()
}

pub(super) fn sysroot(session: &Session) -> String {
    shown(session.images.search().paths().sysroot.as_slice())
}

pub(super) fn set_debuginfod(session: &mut Session, enabled: bool) -> Result<()> {
    let debuginfod = &session.images.search().debuginfod;
    debuginfod.set_enabled(enabled);
    if debuginfod.is_enabled() { session.search_again() } else { Ok(()) }
}

pub(super) fn debuginfod(session: &Session) -> String {
    match &session.images.search().debuginfod {
        client if client.is_enabled() => format!("on, with {}", client.servers().join(" ")),
        client if client.servers().is_empty() => "off, as DEBUGINFOD_URLS is not set".into(),
        _ => "off".into(),
    }
}

impl Session {
    /// Looks again for what was not found under the old settings.
    fn search_again(&mut self) -> Result<()> {
        self.sources.forget();
        self.images.forget_incomplete();
        if self.selection.is_some() {
            self.debuggee.forget_symbols();
            self.breakpoints.changed();
        }
        match self.program.clone().filter(|program| program.path.is_file()) {
            Some(program) => self.open_program(&program.path),
            None => {
                self.debuggee.find_files_again(None);
                Ok(())
            }
        }
    }
}
