//! Signals, real-time ones included, and what the kernel says about one.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::{Address, ProcessId};

/// A signal number from 1 to 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signal(pub i32);

impl Signal {
    pub const INT: Self = Self(libc::SIGINT);
    pub const ILL: Self = Self(libc::SIGILL);
    pub const TRAP: Self = Self(libc::SIGTRAP);
    pub const ABRT: Self = Self(libc::SIGABRT);
    pub const BUS: Self = Self(libc::SIGBUS);
    pub const FPE: Self = Self(libc::SIGFPE);
    pub const KILL: Self = Self(libc::SIGKILL);
    pub const SEGV: Self = Self(libc::SIGSEGV);

    /// The signals that an instruction can raise.
    pub const FAULTS: [Self; 6] =
        [Self::ILL, Self::TRAP, Self::BUS, Self::FPE, Self::SEGV, Self(libc::SIGSYS)];

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=64).map(Self)
    }

    /// Reads `SIGUSR1`, `usr1`, `SIG34`, `SIGRTMIN+2` or `10`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_uppercase();
        let name = text.strip_prefix("SIG").unwrap_or(&text);
        let relative = |prefix: &str, base: i32| match name.strip_prefix(prefix)? {
            "" => Some(base),
            offset => base.checked_add(offset.parse().ok()?),
        };
        let number = (name.parse().ok())
            .or_else(|| relative("RTMIN", libc::SIGRTMIN()))
            .or_else(|| relative("RTMAX", libc::SIGRTMAX()));
        Self::all().find(|signal| Some(signal.0) == number || signal.to_string()[3..] == *name)
    }

    /// Whether it means that the program has gone wrong, as opposed to being told something.
    pub fn is_crash(self) -> bool {
        self == Self::ABRT || Self::FAULTS.contains(&self)
    }

    /// The C library's words for it, such as "Segmentation fault".
    pub fn description(self) -> String {
        if self.0 >= 32 {
            return format!("Real-time event {}", self.0);
        }
        // SAFETY: strsignal returns a terminated string that lasts until this thread's next call.
        unsafe { std::ffi::CStr::from_ptr(libc::strsignal(self.0)) }.to_string_lossy().into_owned()
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match nix::sys::signal::Signal::try_from(self.0) {
            Ok(signal) => f.pad(signal.as_str()),
            Err(_) => f.pad(&format!("SIG{}", self.0)),
        }
    }
}

impl Serialize for Signal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A set of signals, in the kernel's representation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    /// This set and every signal that is not a fault.
    pub fn with_all_but_faults(self) -> Self {
        Self(self.0 | !Self::from_iter(Signal::FAULTS).0)
    }

    pub fn contains(self, signal: Signal) -> bool {
        (1..=64).contains(&signal.0) && self.0 >> (signal.0 - 1) & 1 == 1
    }
}

impl FromIterator<Signal> for SignalSet {
    fn from_iter<I: IntoIterator<Item = Signal>>(signals: I) -> Self {
        Self(signals.into_iter().fold(0, |bits, signal| bits | 1 << (signal.0 - 1)))
    }
}

/// The kernel's `siginfo_t`, kept whole so that a signal can be delivered later as it came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalInfo(pub [u64; 16]);

impl SignalInfo {
    /// The code of faults that come with no address, and of signals from a terminal.
    pub const FROM_KERNEL: i32 = libc::SI_KERNEL;

    pub fn new(signal: Signal, code: i32, address_or_sender: u64) -> Self {
        let mut words = [0; 16];
        words[..3].copy_from_slice(&[signal.0 as u64, code as u32 as u64, address_or_sender]);
        Self(words)
    }

    pub fn signal(&self) -> Signal {
        Signal(self.0[0] as i32)
    }

    pub fn code(&self) -> i32 {
        self.0[1] as i32
    }

    /// Whether the CPU raised it at an instruction, as opposed to someone sending it.
    pub fn is_fault(&self) -> bool {
        self.code() > 0 && Signal::FAULTS.contains(&self.signal())
    }

    /// `si_addr`, where the kernel filled it in.
    pub fn address(&self) -> Option<Address> {
        (self.is_fault() && self.code() != Self::FROM_KERNEL).then_some(Address(self.0[2]))
    }

    /// Replaces `si_addr`.
    pub fn set_address(&mut self, address: Address) {
        self.0[2] = address.0;
    }

    /// The process that sent it with `kill` or `raise`.
    pub fn sender(&self) -> Option<ProcessId> {
        let is_sent = matches!(self.code(), libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE);
        is_sent.then_some(ProcessId(self.0[2] as i32))
    }
}
