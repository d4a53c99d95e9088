//! Debugging a program through a stub, such as gdbserver.

use super::table::Command;
use super::{Reply, required};
use crate::control::Reason;
use crate::error::{bail, error};
use crate::session::Selection;
use crate::target::{Remote, RemoteOptions};
use crate::{Result, Session};

pub const COMMANDS: &[Command] = &[Command::new(
    "target remote PLACE",
    "Debug through gdbserver or another stub, at HOST:PORT, a Unix socket, or | COMMAND",
    connect,
)];

fn connect(session: &mut Session, place: &str) -> Result<Reply> {
    let place = required(place.trim(), "HOST:PORT, a Unix socket, or | COMMAND")?;
    if session.debuggee.is_live() {
        bail!("a program is being debugged; `kill` or `detach` it first");
    }
    session.rest();
    session.breakpoints.reset_hits();
    session.images.search().forget_warnings();
    let named = session.program.as_ref().filter(|it| it.image.is_some() && !it.is_from_core);
    let options = RemoteOptions {
        program: named.map(|program| &*program.path),
        streams: &session.launch.streams,
        timeout: session.settings.remote_timeout,
        images: session.images.clone(),
        interrupter: session.interrupter.clone(),
    };
    let remote = Remote::connect(place, options)?;
    let (thread, signal) = remote.first_stop;
    session.adopt(Box::new(remote))?;
    session.selection = Some(Selection { thread, level: 0 });
    session.notify(format!("Remote debugging using {place}"));
    session.first_stop(signal.map_or(Reason::Arrived, Reason::from))
}

pub(super) fn set_timeout(session: &mut Session, text: &str) -> Result<()> {
    let seconds = text.parse().ok().filter(|seconds| (1..=86_400).contains(seconds));
    let seconds = seconds.ok_or_else(|| error!("give a number of seconds from 1 to 86400"))?;
    session.settings.remote_timeout = std::time::Duration::from_secs(seconds);
    Ok(())
}

impl Session {
    /// Fails if the program is remote. `action` completes "a remote program cannot".
    pub(super) fn check_not_remote(&self, action: &str) -> Result<()> {
        match self.debuggee.target().is_remote() {
            true => bail!("a remote program cannot {action}"),
            false => Ok(()),
        }
    }

    /// What a command has read over a lost connection cannot be trusted, so the loss is its result.
    pub(super) fn unless_disconnected(&mut self, result: Result<Reply>) -> Result<Reply> {
        let Some(failure) = self.debuggee.target().failure() else { return result };
        self.rest();
        self.stop = None;
        Err(failure)
    }
}
