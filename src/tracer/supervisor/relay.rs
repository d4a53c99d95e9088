//! lanedb stands where the program would, so signals that are meant for the program come here.
//! They are passed on, unless they went to a whole process group and the program has its own copy.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, raise};
use nix::unistd::{getpid, getsid};

use crate::signal::{Signal, SignalInfo, SignalSet};
use crate::tracer::attach::status;
use crate::tracer::sys;
use crate::{ProcessId, ThreadId};

/// How long before lanedb's copy of a group's signal the program's may have been seen.
const SAME_SENDING: Duration = Duration::from_millis(100);
const MOST_REMEMBERED: usize = 64;
const FIRST_QUEUED_SIGNAL: i32 = 32;
const TERMINAL_STOPS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
/// What a terminal sends to a process group.
const TERMINAL_KEYS: [i32; 3] = [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH];

/// A signal to lanedb, and whether the same one was then waiting for the program.
pub struct Received {
    info: SignalInfo,
    is_pending_there: bool,
}

/// A signal, as it came to lanedb, of which the program is still to get its one copy.
struct Expected {
    info: SignalInfo,
    is_passed_on: bool,
}

pub struct Relay {
    root: ThreadId,
    own_id: ProcessId,
    /// Signals from other processes that have reached a traced thread.
    delivered: VecDeque<(ThreadId, SignalInfo, Instant)>,
    on_the_way: VecDeque<Expected>,
    root_is_stopped: bool,
    /// The signal with which lanedb has been asked to stop.
    stop_request: Option<Signal>,
}

impl Relay {
    pub fn new(root: ThreadId) -> Self {
        Self {
            root,
            own_id: ProcessId(getpid().as_raw()),
            delivered: VecDeque::new(),
            on_the_way: VecDeque::new(),
            root_is_stopped: false,
            stop_request: None,
        }
    }

    /// Sleeps until a thread has changed state or a signal comes. The changes must be dealt with
    /// before [`Self::pass_on`]: the program's copy is either still pending now, or among them.
    pub fn wait(&self) -> Option<Received> {
        let info = sys::next_signal(&SigSet::all())?;
        let signal = info.signal();
        if signal.0 == libc::SIGCHLD && info.sender().is_none() {
            return None;
        }
        let is_pending = |pending| SignalSet(pending).contains(signal);
        // Real-time signals do not merge, so one that lanedb has sent does not count.
        let is_ours = |it: &Expected| it.is_passed_on && it.info.signal() == signal;
        let is_pending_there = (signal.0 < FIRST_QUEUED_SIGNAL
            || !self.on_the_way.iter().any(is_ours))
            && status(self.root).is_some_and(|about| is_pending(about.shdpnd));
        Some(Received { info, is_pending_there })
    }

    pub fn cut_next_wait_short(&self) {
        let _ = nix::sys::signal::kill(getpid(), nix::sys::signal::SIGCHLD);
    }

    pub fn pass_on(&mut self, Received { info, is_pending_there }: Received) {
        let signal = info.signal();
        if TERMINAL_STOPS.contains(&signal.0) {
            self.stop_request = Some(signal);
        } else if signal.0 == libc::SIGCONT {
            self.stop_request = None;
        }
        if self.take_delivered(info) || self.has_reached_program(info) {
            return;
        }
        self.on_the_way.retain(|it| it.info.signal() != signal || signal.0 >= FIRST_QUEUED_SIGNAL);
        remember(&mut self.on_the_way, Expected { info, is_passed_on: !is_pending_there });
        if !is_pending_there {
            sys::send_to_process(ProcessId(self.root.0), &info);
        }
    }

    fn take_delivered(&mut self, info: SignalInfo) -> bool {
        let is_copy = |(thread, seen, at): &(ThreadId, SignalInfo, Instant)| {
            (seen.signal(), seen.sender()) == (info.signal(), info.sender())
                && at.elapsed() < SAME_SENDING
                && (*thread == self.root
                    || status(*thread).is_some_and(|it| it.tgid == self.root.0))
        };
        let copy = self.delivered.iter().position(is_copy);
        copy.and_then(|index| self.delivered.remove(index)).is_some()
    }

    /// Whether the sender shows that the signal went to the group, or was not for the program.
    fn has_reached_program(&self, info: SignalInfo) -> bool {
        match (info.sender(), info.signal().0) {
            // lanedb's own, as when it writes to a broken pipe, or the program's to its group.
            (Some(sender), _) => sender == self.own_id || sender.0 == self.root.0,
            // A hangup goes to the leader of a session, and once that is gone to the group.
            (None, libc::SIGHUP | libc::SIGCONT) => getsid(None) != Ok(getpid()),
            (None, number) => TERMINAL_KEYS.contains(&number) || TERMINAL_STOPS.contains(&number),
        }
    }

    /// Notes a signal that `thread` is about to get. One that lanedb has passed on gets its
    /// true sender back.
    pub fn note_delivery(&mut self, thread: ThreadId, info: SignalInfo) -> SignalInfo {
        let Some(sender) = info.sender() else { return info };
        let is_it = |expected: &Expected| {
            let is_ours = expected.is_passed_on && sender == self.own_id;
            expected.info.signal() == info.signal()
                && (is_ours || expected.info.sender() == Some(sender))
        };
        let index = self.on_the_way.iter().position(is_it);
        match index.and_then(|index| self.on_the_way.remove(index)) {
            Some(Expected { info: original, .. }) if sender == self.own_id => {
                sys::set_signal_info(thread, &original).map_or(info, |()| original)
            }
            Some(_) => info,
            None => {
                remember(&mut self.delivered, (thread, info, Instant::now()));
                info
            }
        }
    }

    /// Notes that job control has stopped `thread`, or no longer does.
    pub fn note_stop(&mut self, thread: ThreadId, by: Option<Signal>) {
        if thread == self.root {
            self.root_is_stopped = by.is_some();
        }
    }

    /// After Ctrl-Z the shell waits for lanedb to stop. It does so once the program has.
    pub fn mirror_stop(&mut self) {
        let request = self.stop_request.take_if(|_| self.root_is_stopped);
        if let Some(signal) = request.and_then(|it| nix::sys::signal::Signal::try_from(it.0).ok()) {
            let only = SigSet::from(signal);
            let _ = (raise(signal), only.thread_unblock(), only.thread_block());
        }
    }
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    if latest.len() == MOST_REMEMBERED {
        latest.pop_front();
    }
    latest.push_back(item);
}
