//! Unwinding code that has no call frame information.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

use super::frame::{CALLEE_SAVED, RBP, Recovered};
use super::prologue::{PROLOGUE_BYTES, Prologue, still_to_pop};
use super::{CallFrame, StackEnd, code_at, signal};
use crate::Address;
use crate::symbols::Modules;
use crate::target::Memory;

/// How much of the stack is searched for a return address.
const SCAN_BYTES: usize = 16 << 10;
const LONGEST_CALL: usize = 8;
const RET: u8 = 0xc3;

/// What a frame seems to look like.
#[derive(Clone)]
pub(super) struct Layout {
    /// The canonical frame address.
    pub cfa: Address,
    /// The registers that lie below the return address.
    pushed: Vec<u16>,
    /// Whether the caller's other registers are still in place.
    is_untouched: bool,
}

impl Layout {
    /// A frame that has nothing but `pushed` between `top` and its return address.
    fn of_pushes(top: Address, pushed: Vec<u16>) -> Self {
        Self { cfa: top + 8 * (pushed.len() as u64 + 1), pushed, is_untouched: true }
    }

    pub fn caller(&self, frame: &CallFrame, memory: &dyn Memory) -> Result<CallFrame, StackEnd> {
        // rbp is part of the guess: without it no caller with a frame pointer could be unwound.
        let kept: &[u16] = if self.is_untouched { &CALLEE_SAVED } else { &[RBP] };
        let mut caller = frame.caller(Recovered::load(self.cfa - 8, memory), self.cfa, kept)?;
        for (&number, place) in self.pushed.iter().zip(2..) {
            if CALLEE_SAVED.contains(&number) {
                caller.set_register(number, Recovered::load(self.cfa - 8 * place, memory));
            }
        }
        caller.guessed = true;
        Ok(caller)
    }
}

pub(super) struct Guesser<'a> {
    pub frame: &'a CallFrame,
    pub modules: &'a Modules,
    pub memory: &'a dyn Memory,
}

impl Guesser<'_> {
    pub fn layout(&self) -> Result<Layout, StackEnd> {
        let (frame, pc) = (self.frame, self.frame.pc);
        let top =
            frame.stack_pointer().ok_or_else(|| StackEnd::corrupt("the stack pointer is lost"))?;
        let start = self.modules.symbol_at(frame.lookup_pc()).map(|symbol| symbol.address);
        if self.modules.main().is_some_and(|main| main.entry() == start.unwrap_or(pc)) {
            return Err(StackEnd::Outermost);
        }
        let read = |start| Some(Prologue::read(&self.code::<PROLOGUE_BYTES>(start)?, start, pc));
        let Prologue { pushed, below_frame_pointer, is_all } =
            start.and_then(read).unwrap_or_default();
        let opcode = self.code(pc);
        if frame.is_return_address {
            if opcode.is_none() {
                return Err(StackEnd::Corrupt(format!(
                    "the return address {pc} is not in any code"
                )));
            }
        } else if opcode.is_none() || start == Some(pc) || opcode == Some([RET]) {
            return Ok(Layout::of_pushes(top, Vec::new()));
        } else if is_all {
            return Ok(Layout::of_pushes(top, pushed));
        } else if let Some(rest) = self.code::<PROLOGUE_BYTES>(pc).and_then(|it| still_to_pop(&it))
        {
            return Ok(Layout::of_pushes(top, rest));
        } else if pushed.is_empty() && self.holds_return_address(top) {
            return Ok(Layout { cfa: top + 8, pushed, is_untouched: false });
        }
        let layout =
            |cfa, pushed: &[u16]| Layout { cfa, pushed: pushed.into(), is_untouched: false };
        let scanned = || Some(layout(self.scan(top, start)?, &pushed));
        let linked = || match below_frame_pointer {
            Some(count) => Some(layout(self.follow_frame_pointer(top, count)?, &pushed)),
            None => Some(layout(self.follow_frame_pointer(top, 1)?, &[RBP])),
        };
        // In a function that sets up no frame pointer, rbp is some caller's and would skip frames.
        let layout = if start.is_some() && below_frame_pointer.is_none() {
            scanned().or_else(linked)
        } else {
            linked().or_else(scanned)
        };
        layout.ok_or_else(|| {
            StackEnd::Corrupt(format!(
                "no unwind information for {pc}, and no return address on the stack"
            ))
        })
    }

    fn code<const N: usize>(&self, address: Address) -> Option<[u8; N]> {
        code_at(address, self.modules, self.memory)
    }

    /// The canonical frame address, if `words` lie between rbp and the return address.
    fn follow_frame_pointer(&self, top: Address, words: u64) -> Option<Address> {
        let base = Address(self.frame.registers.get(RBP)?);
        let slot = base + 8 * words;
        (base >= top && base.0.is_multiple_of(8) && self.holds_return_address(slot))
            .then_some(slot + 8)
    }

    fn holds_return_address(&self, slot: Address) -> bool {
        self.memory.read_u64(slot).map(Address).is_ok_and(|word| {
            self.modules.at(word).is_none_or(|module| module.is_code(word))
                && (self.call_before(word).is_some()
                    || signal::is_trampoline(word, self.modules, self.memory))
        })
    }

    /// Finds the nearest word that follows a call. Finished calls leave such words behind, so
    /// one that cannot have entered the function at `start` is taken only if there is no other.
    fn scan(&self, top: Address, start: Option<Address>) -> Option<Address> {
        let stack = self.memory.read_up_to(top, SCAN_BYTES);
        let words = stack.as_chunks().0.iter().map(|word| Address(u64::from_le_bytes(*word)));
        let mut calls = words.zip(1..).filter_map(|(word, count)| {
            self.modules.at(word).filter(|module| module.is_code(word))?;
            Some((self.call_before(word)?, top + 8 * count))
        });
        let first = calls.clone().next();
        calls.find(|(call, _)| self.may_enter(call, start)).or(first).map(|(_, cfa)| cfa)
    }

    fn may_enter(&self, call: &Instruction, start: Option<Address>) -> bool {
        if !call.is_call_near() {
            return true;
        }
        let target = Address(call.near_branch_target());
        let module = self.modules.at(target);
        let is_stub = module
            .and_then(|it| it.section_at(target))
            .is_some_and(|(name, _)| name.starts_with(".plt"));
        // A function that has unwind information is not the one in question.
        is_stub
            || start
                .map_or_else(|| self.modules.code_range(target).is_none(), |start| start == target)
    }

    /// The call instruction that ends at `address`, if the bytes can be read as one.
    fn call_before(&self, address: Address) -> Option<Instruction> {
        let code = self.code::<LONGEST_CALL>(address - LONGEST_CALL as u64)?;
        // A direct call, of five bytes, is the likeliest and the least ambiguous.
        [5, 2, 3, 4, 6, 7, 8].into_iter().find_map(|length| {
            let (bytes, ip) = (&code[LONGEST_CALL - length..], address - length as u64);
            let instruction = Decoder::with_ip(64, bytes, ip.0, DecoderOptions::NONE).decode();
            let is_call = instruction.is_call_near()
                || instruction.flow_control() == FlowControl::IndirectCall;
            (is_call && instruction.len() == length).then_some(instruction)
        })
    }
}
