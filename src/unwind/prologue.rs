//! The registers that a function pushes at its start and pops at its end, for code without call frame information.

use iced_x86::{Code, Decoder, DecoderOptions, Mnemonic, Register as Iced};
use lanedb_arch::register::Register;

use super::frame::RBP;
use crate::Address;

/// Enough for `endbr64`, six pushes and `mov rbp, rsp`.
pub(super) const PROLOGUE_BYTES: usize = 20;

/// What a function's first instructions have done by the time it gets to some pc.
#[derive(Default)]
pub(super) struct Prologue {
    /// By DWARF number, in the order in which they lie below the return address.
    pub pushed: Vec<u16>,
    /// How many were pushed when rbp took the stack pointer.
    pub below_frame_pointer: Option<u64>,
    /// Whether the function has run nothing else yet.
    pub is_all: bool,
}

impl Prologue {
    pub fn read(code: &[u8], start: Address, pc: Address) -> Self {
        let mut prologue = Self { is_all: start == pc, ..Self::default() };
        for instruction in Decoder::with_ip(64, code, start.0, DecoderOptions::NONE) {
            let operands = (instruction.op0_register(), instruction.op1_register());
            match instruction.code() {
                _ if instruction.next_ip() > pc.0 => break,
                Code::Endbr64 => {}
                Code::Push_r64 => prologue.pushed.extend(dwarf_number(operands.0)),
                _ if instruction.mnemonic() == Mnemonic::Mov
                    && operands == (Iced::RBP, Iced::RSP)
                    && prologue.pushed.contains(&RBP) =>
                {
                    prologue.below_frame_pointer = Some(prologue.pushed.len() as u64)
                }
                _ => break,
            }
            prologue.is_all = instruction.next_ip() == pc.0;
        }
        prologue
    }
}

/// If `code` only pops registers and returns: those, in the order in which they were pushed.
pub(super) fn still_to_pop(code: &[u8]) -> Option<Vec<u16>> {
    let mut pushed = Vec::new();
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        match instruction.code() {
            Code::Pop_r64 => pushed.insert(0, dwarf_number(instruction.op0_register())?),
            Code::VEX_Vzeroupper => {}
            Code::Retnq => return Some(pushed),
            _ => break,
        }
    }
    None
}

fn dwarf_number(register: Iced) -> Option<u16> {
    let Register::General { word, .. } = Register::from_decoded(register)? else { return None };
    word.dwarf_number()
}
