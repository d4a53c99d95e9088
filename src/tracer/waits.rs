//! Keeping a stop that only tracing causes from cutting a blocked system call short.
//!
//! Most calls start again by themselves. The rest are made to, and since that also starts their
//! time limit again, the limit is then kept here.

use std::time::{Duration, Instant};

use lanedb_arch::register::General;
use lanedb_arch::state::GeneralState;
use rustc_hash::FxHashMap;

use super::proc_files::ProcessFiles;
use crate::{Address, ThreadId};

/// Restart, unless a signal handler runs: then the program gets EINTR.
const ERESTARTNOHAND: i64 = -514;

/// Calls that fail with EINTR at any stop, and at a signal that an untraced program never sees.
#[rustfmt::skip]
const NEVER_RESTARTED: [i64; 18] = {
    use libc::*;
    [
        SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,
        SYS_semtimedop, SYS_io_getevents, SYS_accept, SYS_accept4, SYS_read, SYS_readv,
        SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg,
    ]
};

fn is_waiting_with(registers: &GeneralState, result: i64) -> bool {
    registers[General::Rax] as i64 == result
        && NEVER_RESTARTED.contains(&(registers[General::OrigRax] as i64))
}

/// The registers that keep an EINTR from a program that would not have seen it untraced. `None`
/// if the stop has made no system call fail.
pub fn uninterrupted(mut registers: GeneralState) -> Option<GeneralState> {
    let has_failed = is_waiting_with(&registers, (-libc::EINTR).into());
    registers[General::Rax] = ERESTARTNOHAND as u64;
    has_failed.then_some(registers)
}

/// The time limit among the arguments of a call, and the call's result once that has run out.
fn time_limit(thread: ThreadId, registers: &GeneralState) -> Option<(Duration, i32)> {
    let timespec = |pointer: General| {
        let mut words = [[0; 8]; 2];
        let length =
            ProcessFiles(thread).read(Address(registers[pointer]), words.as_flattened_mut());
        let [seconds, nanoseconds] = words.map(u64::from_le_bytes);
        Duration::from_secs(seconds)
            .checked_add(Duration::from_nanos(nanoseconds))
            .filter(|_| length == 16)
    };
    Some(match registers[General::OrigRax] as i64 {
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait => {
            (Duration::from_millis((registers[General::R10] as i32).try_into().ok()?), 0)
        }
        libc::SYS_epoll_pwait2 => (timespec(General::R10)?, 0),
        libc::SYS_io_getevents => (timespec(General::R8)?, 0),
        libc::SYS_rt_sigtimedwait => (timespec(General::Rdx)?, -libc::EAGAIN),
        libc::SYS_semtimedop => (timespec(General::R10)?, -libc::EAGAIN),
        _ => return None,
    })
}

/// The calls with a time limit that have been started again, and when that first happened.
#[derive(Default)]
pub struct Waits(FxHashMap<ThreadId, Instant>);

impl Waits {
    /// Call this at each pause, signal and system-call stop. Returns the registers to go on with,
    /// if they differ.
    pub fn on_stop(
        &mut self,
        thread: ThreadId,
        mut registers: GeneralState,
    ) -> Option<GeneralState> {
        let Some(restarting) = uninterrupted(registers) else {
            let goes_on = [ERESTARTNOHAND, (-libc::ENOSYS).into()];
            if !goes_on.into_iter().any(|result| is_waiting_with(&registers, result)) {
                self.forget(thread);
            }
            return None;
        };
        match time_limit(thread, &registers) {
            Some((limit, result))
                if self.0.entry(thread).or_insert_with(Instant::now).elapsed() >= limit =>
            {
                self.forget(thread);
                registers[General::Rax] = i64::from(result) as u64;
                Some(registers)
            }
            _ => Some(restarting),
        }
    }

    /// Whether the thread must stop at its system calls, so that the end of its wait is seen.
    pub fn is_timed(&self, thread: ThreadId) -> bool {
        self.0.contains_key(&thread)
    }

    pub fn forget(&mut self, thread: ThreadId) {
        self.0.remove(&thread);
    }
}
