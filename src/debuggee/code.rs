//! Decoding the program's code from true instruction boundaries.

use std::ops::Range;

use iced_x86::{Code as Form, FlowControl, Instruction, Register as Iced};
use lanedb_arch::decode::{LONGEST_INSTRUCTION, branch_target, register_uses};
use lanedb_arch::infer::{Evidence, register_type};
use lanedb_arch::register::{General, Register};
use lanedb_arch::state::CpuState;

use super::Debuggee;
use crate::target::Memory;
use crate::{Address, ProcessId};

/// How much is decoded after an address that no function is known to hold.
const UNKNOWN_CODE_BYTES: u64 = 160;
/// In a longer function, decoding starts from a line nearer to the address.
const FAR: u64 = 16 * 1024;

/// Consecutive instructions.
#[derive(Default)]
pub struct Code {
    pub start: Address,
    pub bytes: Vec<u8>,
    pub instructions: Vec<Instruction>,
}

impl Code {
    /// The position of the instruction that starts at `address`.
    pub fn index_of(&self, address: Address) -> Option<usize> {
        self.instructions.binary_search_by_key(&address.0, Instruction::ip).ok()
    }

    pub fn bytes_of(&self, instruction: &Instruction) -> &[u8] {
        &self.bytes[(Address(instruction.ip()) - self.start) as usize..][..instruction.len()]
    }

    /// The lane type of what vector register `number` holds when the thread is at `pc`.
    pub fn lane_type(&self, pc: Address, number: u8) -> Option<Evidence> {
        register_type(&self.instructions, self.index_of(pc)?, number)
    }
}

impl Debuggee {
    /// `None` if the address cannot be read or holds no known instruction.
    pub fn instruction_at(&self, process: ProcessId, address: Address) -> Option<Instruction> {
        let code = self.memory(process).read_up_to(address, LONGEST_INSTRUCTION);
        self.architecture().decode(&code, address.0)
    }

    /// The instructions that start in `range`. One starts at `boundary` whatever precedes it:
    /// there may be data among the code.
    pub fn code_in(
        &self,
        process: ProcessId,
        range: Range<Address>,
        boundary: Option<Address>,
    ) -> Code {
        // Another processor's code would read as x86 all the same.
        if self.modules(process).at(range.start).is_some_and(|it| it.image.architecture().is_none())
        {
            return Code { start: range.start, ..Code::default() };
        }
        let length = range.end.0.saturating_sub(range.start.0) as usize;
        let bytes = self.memory(process).read_up_to(range.start, length + LONGEST_INSTRUCTION);
        let split =
            boundary.filter(|at| range.contains(at)).map_or(0, |at| (at - range.start) as usize);
        let (before, after) = bytes.split_at(split.min(bytes.len()));
        let architecture = self.architecture();
        let all = architecture
            .instructions(before, range.start.0)
            .chain(architecture.instructions(after, (range.start + split as u64).0));
        let instructions = all.take_while(|instruction| instruction.ip() < range.end.0).collect();
        Code { start: range.start, bytes, instructions }
    }

    /// The whole function that holds `pc`. Where none is known, nothing says where earlier
    /// instructions start, so the range starts at `pc`.
    pub fn function_range(&self, process: ProcessId, pc: Address) -> Range<Address> {
        let range = self.modules(process).code_range(pc);
        range.unwrap_or(pc..Address(pc.0.saturating_add(UNKNOWN_CODE_BYTES)))
    }

    /// The function that holds `pc`, or the part of a long one that is near it.
    pub fn code_around(&self, process: ProcessId, pc: Address) -> Code {
        let mut range = self.function_range(process, pc);
        if pc - range.start > FAR {
            let line = self.modules(process).line_at(pc - FAR / 2);
            range.start = line.map_or(range.start, |line| line.range.start);
        }
        range.end = range.end.min(Address(pc.0.saturating_add(FAR)));
        self.code_in(process, range, Some(pc))
    }

    /// The instruction that ends at `pc`, where the function's start tells.
    pub fn instruction_before(&self, process: ProcessId, pc: Address) -> Option<Instruction> {
        let start = self.modules(process).code_range(pc - 1)?.start;
        let last = self.code_in(process, start..pc, None).instructions.pop();
        last.filter(|instruction| instruction.next_ip() == pc.0 && !instruction.is_invalid())
    }

    /// The call that has just returned, and the address that it passed in rdi, if the code before
    /// the call makes that from a register which the call has kept.
    pub fn first_argument_passed(
        &self,
        process: ProcessId,
        cpu: &CpuState,
    ) -> Option<(Instruction, Address)> {
        let word = |register| cpu.read_word(Register::from_decoded(register)?);
        let pc = Address(cpu.general[General::Rip]);
        let code = self.code_around(process, pc);
        let (call, before) = code.instructions[..code.index_of(pc)?].split_last()?;
        let writes = |instruction: &Instruction, register| {
            let register = Register::from_decoded(register);
            let uses = register_uses(instruction);
            uses.iter().any(|it| it.writes && register.is_some_and(|r| r.overlaps(it.register)))
        };
        let (setter, between) =
            before[before.iter().rposition(|it| writes(it, Iced::RDI))?..].split_first()?;
        let is_copy = setter.op1_register() != Iced::None;
        let base = if is_copy { setter.op1_register() } else { setter.memory_base() };
        let is_kept = matches!(base, Iced::RSP | Iced::RBP | Iced::RBX)
            || (Iced::R12..=Iced::R15).contains(&base);
        let is_straight =
            between.iter().all(|it| it.flow_control() == FlowControl::Next && !writes(it, base));
        let mut targets = code.instructions.iter().filter_map(branch_target);
        let is_joined = targets.any(|target| (setter.next_ip()..pc.0).contains(&target));
        if !is_kept || !is_straight || is_joined || setter.memory_index() != Iced::None {
            return None;
        }
        let address = Address(word(base)?.wrapping_add(setter.memory_displacement64()));
        let passed = match setter.code() {
            Form::Mov_r64_rm64 if !is_copy => Address(self.memory(process).read_u64(address).ok()?),
            Form::Lea_r64_m | Form::Mov_r64_rm64 | Form::Mov_rm64_r64 => address,
            _ => return None,
        };
        Some((*call, passed))
    }
}
