//! How to get from any place in translated code to the state of a native run.

use super::layout::{Context, Frame};
use super::recording::{Kind, Tally};
use crate::x86::emulator::Deferred;
use crate::x86::registers::register::General;
use crate::x86::registers::state::GeneralState;

/// What a stretch of translated code is there for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// A fault here is the program's own.
    #[default]
    Program,
    /// A fault here is not.
    Check,
    /// The stubs that stop the thread: the code that it goes to has no translation, or its single step is
    /// over, or its code has changed, or it stands at an instruction that must run in its own place.
    Missing,
    Stepped,
    Stale,
    Native,
    /// The same, before an instruction that may touch guarded memory.
    Guarded,
}

/// Where the program's registers are, apart from the usual.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State(u16);

impl State {
    /// An instruction has written it, and the context is not up to date yet.
    pub const R10_IN_PLACE: Self = Self(1);
    pub const R11_IN_PLACE: Self = Self(1 << 1);
    pub const FLAGS_SAVED: Self = Self(1 << 2);
    pub const RAX_IN_R11: Self = Self(1 << 3);
    pub const RCX_IN_R10: Self = Self(1 << 4);
    pub const RSI_BORROWED: Self = Self(1 << 5);
    /// In an indirect branch the mark does not know the pc.
    pub const PC_IN_R10: Self = Self(1 << 6);
    pub const PC_IN_TARGET: Self = Self(1 << 7);
    /// `syscall` has put its own return address there.
    pub const RCX_IS_PC: Self = Self(1 << 8);
    pub const RCX_BORROWED: Self = Self(1 << 9);
    /// An emulated instruction is writing its results. The thread must run on to a mark without this.
    pub const COMMITTED: Self = Self(1 << 10);
    /// An emulated instruction may have touched its memory, and is not done.
    pub const ACCESSING: Self = Self(1 << 11);

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// Describes the code from its offset to that of the next mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub offset: u32,
    /// The program's next instruction, from the unit's entry.
    pub pc: i32,
    pub state: State,
    pub role: Role,
    pub deferred: Deferred,
    pub tally: Tally,
}

impl Mark {
    /// That of a thread which is looking for a landing.
    pub const SEARCHING: Self = Self {
        offset: 0,
        pc: 0,
        state: State::PC_IN_TARGET,
        role: Role::Program,
        deferred: Deferred { borrowed: 0, cleared: 0 },
        tally: Tally { pc: 0, left: 0, kind: Kind::Plain },
    };

    /// Whether the instruction that the tally is for is still to run.
    pub fn is_before_tallied(self) -> bool {
        self.fixed_pc(0).is_some() && self.pc == self.tally.pc
    }

    /// How many instructions have been counted and have not run.
    pub fn counted_ahead(self) -> u64 {
        self.tally.left.saturating_sub((!self.is_before_tallied()).into()).into()
    }

    /// Whether the next instruction may be half done.
    pub fn is_within_divisible(self) -> bool {
        self.tally.kind == Kind::Divisible && self.is_before_tallied()
    }

    /// The program's next instruction, unless an indirect branch is under way.
    pub fn fixed_pc(self, unit_entry: u64) -> Option<u64> {
        let is_branching = self.state.has(State::PC_IN_R10.with(State::PC_IN_TARGET));
        (!is_branching).then(|| unit_entry.wrapping_add_signed(self.pc.into()))
    }

    /// Turns the registers of a thread that stands here into the program's.
    pub fn recover(self, unit_entry: u64, context: &Context, registers: &mut GeneralState) {
        use General::*;
        let (found, has) = (*registers, |state| self.state.has(state));
        let target = if has(State::PC_IN_R10) { found[R10] } else { context.target };
        registers[Rip] = self.fixed_pc(unit_entry).unwrap_or(target);
        let moved = [
            (!has(State::R10_IN_PLACE), R10, context.r10),
            (!has(State::R11_IN_PLACE), R11, context.r11),
            (has(State::FLAGS_SAVED), Eflags, with_flags(found[Eflags], context.flags)),
            (has(State::RAX_IN_R11), Rax, found[R11]),
            (has(State::RCX_IN_R10), Rcx, found[R10]),
            (has(State::RCX_IS_PC), Rcx, registers[Rip]),
            (has(State::RSI_BORROWED), Rsi, context.borrowed),
            (has(State::RCX_BORROWED), Rcx, context.borrowed),
        ];
        for (_, register, value) in moved.into_iter().filter(|it| it.0) {
            registers[register] = value;
        }
    }
}

impl Frame {
    /// Turns the registers of a thread in the runtime into those with which it came there.
    pub fn recover(&self, context: &Context, registers: &mut GeneralState) {
        use General::*;
        let Self { rax, rcx, rdx, rsi, rdi, rbx, rbp, r8, r9, r12, r13, r14, r15, flags } = *self;
        let values = [rax, rcx, rdx, rsi, rdi, rbx, rbp, r8, r9, r12, r13, r14, r15];
        let names = [Rax, Rcx, Rdx, Rsi, Rdi, Rbx, Rbp, R8, R9, R12, R13, R14, R15];
        names.into_iter().zip(values).for_each(|(name, value)| registers[name] = value);
        registers[Eflags] = with_flags(registers[Eflags], flags);
        (registers[Rsp], registers[Rip], registers[OrigRax]) =
            (context.rsp, context.link, u64::MAX);
    }
}

/// `saved` is as `lahf; seto al` leaves ax.
fn with_flags(eflags: u64, saved: u64) -> u64 {
    const IN_AH: u64 = 0xd5;
    const OVERFLOW_BIT: u32 = 11;
    eflags & !(IN_AH | 1 << OVERFLOW_BIT) | saved >> 8 & IN_AH | (saved & 1) << OVERFLOW_BIT
}
