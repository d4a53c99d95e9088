//! Output that goes elsewhere than to the user: to a log, or into a pipe.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::Reply;
use super::settings::{ON_OFF, Setting, choice, choose};
use crate::error::Context;
use crate::{Output, Result, Session};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        name: "logging enabled",
        help: "off (default) or on: whether output is copied to a file",
        set: switch,
        get: state,
    },
    Setting { name: "logging", help: "The same as `logging enabled`", set: switch, get: state },
    Setting {
        name: "logging file",
        help: "The file that the next log goes to (gdb.txt)",
        set: |session, text| {
            super::required(text, "a file").map(|file| session.diversion.path = super::path(file))
        },
        get: |session| session.diversion.path.display().to_string(),
    },
    choice!(
        "logging overwrite",
        "off (default) or on: whether a log starts by emptying its file",
        diversion.overwrites,
        ON_OFF
    ),
    choice!(
        "logging redirect",
        "off (default) or on: whether all but errors goes to the log alone",
        diversion.redirects,
        ON_OFF
    ),
];

/// Where output goes besides the listener, or instead.
pub struct Diversion {
    /// How the interface words an output. Without it, logs and pipes stay empty.
    pub as_text: fn(&Output) -> String,
    path: PathBuf,
    overwrites: bool,
    redirects: bool,
    log: Option<File>,
    captured: Option<String>,
}

impl Default for Diversion {
    fn default() -> Self {
        let (overwrites, redirects, log, captured) = Default::default();
        Self {
            as_text: |_| String::new(),
            path: "gdb.txt".into(),
            overwrites,
            redirects,
            log,
            captured,
        }
    }
}

impl Diversion {
    /// Takes its copy of `output`, and returns what is left for the listener.
    pub(crate) fn pass(&mut self, output: Output) -> Vec<Output> {
        let is_for_listener = matches!(
            output,
            Output::Running
                | Output::Reply {
                    result: Err(_) | Ok(Reply::Quit { .. } | Reply::Layout { .. }),
                    ..
                }
        );
        if let Some(captured) = self.captured.as_mut().filter(|_| !is_for_listener) {
            *captured += &(self.as_text)(&output);
            return Vec::new();
        }
        let Some(log) = &mut self.log else { return vec![output] };
        if let Err(cause) = log.write_all((self.as_text)(&output).as_bytes()) {
            self.log = None;
            return vec![Output::Notice(format!("warning: the log ends here: {cause}")), output];
        }
        match output {
            _ if is_for_listener || !self.redirects => vec![output],
            Output::Reply { command, is_nested, .. } => {
                vec![Output::Reply { command, result: Ok(Reply::NOTHING), is_nested }]
            }
            _ => Vec::new(),
        }
    }
}

impl Session {
    /// Runs a command, and returns its output as text.
    pub(super) fn capture(&mut self, command: &str) -> Result<String> {
        let outer = self.diversion.captured.replace(String::new());
        let result = self.dispatch(command).map(|reply| self.emit_reply(command.into(), Ok(reply)));
        let captured = std::mem::replace(&mut self.diversion.captured, outer);
        result.map(|()| captured.unwrap_or_default())
    }
}

fn switch(session: &mut Session, text: &str) -> Result<()> {
    let Diversion { path, overwrites, log, .. } = &mut session.diversion;
    if !choose(text, &ON_OFF)? {
        *log = None;
    } else if log.is_none() {
        let file = File::options()
            .create(true)
            .write(true)
            .truncate(*overwrites)
            .append(!*overwrites)
            .open(&path);
        *log = Some(file.context(format!("cannot write {}", path.display()))?);
    }
    Ok(())
}

fn state(session: &Session) -> String {
    if session.diversion.log.is_some() { "on" } else { "off" }.into()
}
