//! What a stub says when the program has stopped, and its names for threads and signals.

use super::packet::{number, unhex};
use crate::signal::Signal;
use crate::target::Exit;
use crate::{Address, ProcessId, ThreadId};

/// The Linux signals that the protocol numbers from 1 on. It has some that Linux lacks.
#[rustfmt::skip]
const CLASSIC_SIGNALS: [i32; 32] = {
    use libc::*;
    [
        SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, 0, SIGFPE, SIGKILL, SIGBUS, SIGSEGV,
        SIGSYS, SIGPIPE, SIGALRM, SIGTERM, SIGURG, SIGSTOP, SIGTSTP, SIGCONT, SIGCHLD, SIGTTIN,
        SIGTTOU, SIGIO, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGWINCH, 0, SIGUSR1, SIGUSR2, SIGPWR,
    ]
};
const UNKNOWN_SIGNAL: u64 = 143;

/// The protocol's number for a signal. SIGSTKFLT has none.
pub(super) fn wire_number(signal: Signal) -> Option<u64> {
    Some(match signal.0 {
        32 => 77,
        33..=63 => signal.0 as u64 + 12,
        64 => 78,
        _ => CLASSIC_SIGNALS.iter().position(|&known| known == signal.0)? as u64 + 1,
    })
}

fn signal(wire: u64) -> Option<Signal> {
    let unnumbered = (wire == UNKNOWN_SIGNAL).then_some(Signal(libc::SIGSTKFLT));
    Signal::all().find(|&signal| wire_number(signal) == Some(wire)).or(unnumbered)
}

/// A thread as the stub names it. One that debugs a single process need not name that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ThreadName {
    pub process: Option<ProcessId>,
    pub thread: ThreadId,
}

fn id(digits: &[u8]) -> Option<i32> {
    number(digits)?.try_into().ok().filter(|&id| id > 0)
}

pub(super) fn split(bytes: &[u8], at: u8) -> (&[u8], &[u8]) {
    memchr::memchr(at, bytes).map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + 1..]))
}

impl ThreadName {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let Some(both) = text.strip_prefix(b"p") else {
            return Some(Self { process: None, thread: ThreadId(id(text)?) });
        };
        let (process, thread) = split(both, b'.');
        Some(Self { process: Some(ProcessId(id(process)?)), thread: ThreadId(id(thread)?) })
    }
}

/// Why a thread has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// It was merely halted.
    None,
    /// With SIGTRAP, this may also be a step or a breakpoint.
    Signal(Signal),
    /// It ran a breakpoint instruction, and has been put back before that.
    Breakpoint,
    Watch(Address),
    SystemCall {
        number: u64,
        returns: bool,
    },
    Fork {
        child: ThreadName,
        shares_memory: bool,
    },
    VforkDone,
    Exec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopReply {
    Stopped {
        thread: Option<ThreadName>,
        cause: Cause,
    },
    Ended {
        process: Option<ProcessId>,
        exit: Exit,
    },
    /// All threads that were set going have ended.
    NothingRuns,
    /// Text for the user. The program still runs.
    Output,
}

impl StopReply {
    pub fn parse(reply: &[u8]) -> Option<Self> {
        let (kind, rest) = reply.split_first()?;
        match kind {
            b'S' | b'T' => Self::parse_stop(rest),
            b'W' | b'X' => {
                let (status, process) = split(rest, b';');
                let exit = match kind {
                    b'W' => Exit::Code(u8::try_from(number(status)?).ok()?.into()),
                    _ => Exit::Signal(signal(number(status)?)?),
                };
                let process = process.strip_prefix(b"process:").and_then(id).map(ProcessId);
                Some(Self::Ended { process, exit })
            }
            b'N' if rest.is_empty() => Some(Self::NothingRuns),
            b'O' => unhex(rest).map(|_| Self::Output),
            _ => None,
        }
    }

    fn parse_stop(text: &[u8]) -> Option<Self> {
        let (wire, pairs) = text.split_at_checked(2)?;
        let mut cause = match number(wire)? {
            0 => Cause::None,
            wire => Cause::Signal(signal(wire)?),
        };
        let mut thread = None;
        for (key, value) in pairs.split(|&byte| byte == b';').map(|pair| split(pair, b':')) {
            match key {
                b"thread" => thread = Some(ThreadName::parse(value)?),
                b"swbreak" | b"hwbreak" => cause = Cause::Breakpoint,
                b"watch" | b"rwatch" | b"awatch" => cause = Cause::Watch(Address(number(value)?)),
                b"syscall_entry" | b"syscall_return" => {
                    let returns = key == b"syscall_return";
                    cause = Cause::SystemCall { number: number(value)?, returns };
                }
                b"fork" | b"vfork" => {
                    let child = ThreadName::parse(value).filter(|it| it.process.is_some())?;
                    cause = Cause::Fork { child, shares_memory: key == b"vfork" };
                }
                b"vforkdone" => cause = Cause::VforkDone,
                b"exec" => cause = Cause::Exec,
                b"library" | b"create" => cause = Cause::None,
                _ => {}
            }
        }
        Some(Self::Stopped { thread, cause })
    }
}
