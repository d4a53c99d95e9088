//! The values that an instruction is about to work on.

use iced_x86::{Instruction, OpKind};

use super::access::memory_operands;
use crate::lane::little_endian;
use crate::x86::mvex::{self, Swizzle};
use crate::x86::registers::register::Register;
use crate::x86::registers::state::CpuState;

/// Fills a buffer from the program's memory, and says whether it could.
pub type ReadMemory<'a> = &'a dyn Fn(u64, &mut [u8]) -> bool;

/// An instruction, with the registers and memory as they are just before it runs.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub instruction: &'a Instruction,
    pub cpu: &'a CpuState,
    pub memory: ReadMemory<'a>,
}

impl Operands<'_> {
    /// The bytes of operand number `operand`. Memory comes as its lanes see it: a broadcast is
    /// repeated, an element is converted, and a disabled lane is zero. `None` if they are not known.
    pub fn bytes(&self, operand: u32) -> Option<Vec<u8>> {
        match self.instruction.op_kinds().nth(operand as usize)? {
            OpKind::Register => {
                self.cpu.read(Register::from_decoded(self.instruction.op_register(operand))?)
            }
            OpKind::Memory => {
                let memory = memory_operands(self.instruction, self.cpu)?.into_iter().next()?;
                let mut bytes = vec![0; memory.lanes.len() * memory.element_size as usize];
                let mut lanes =
                    memory.lanes.iter().zip(bytes.chunks_exact_mut(memory.element_size as usize));
                lanes
                    .all(|(lane, element)| !lane.enabled || (self.memory)(lane.address, element))
                    .then_some(())?;
                let Some(stored) = mvex::stored_lanes(self.instruction) else { return Some(bytes) };
                let widen =
                    |element| mvex::widened(self.instruction, stored, element).to_le_bytes();
                Some(stored.split(&bytes).flat_map(widen).collect())
            }
            _ => Some(self.instruction.try_immediate(operand).ok()?.to_le_bytes().into()),
        }
    }

    /// An operand cut into lanes of `size` bytes.
    pub fn lanes(&self, operand: u32, size: usize) -> Option<Vec<u64>> {
        Some(self.bytes(operand)?.chunks_exact(size).map(little_endian).collect())
    }

    /// The same after any swizzle, and so as the instruction computes with them.
    pub(crate) fn swizzled_lanes(&self, operand: u32, size: usize) -> Option<Vec<u64>> {
        let lanes = self.lanes(operand, size)?;
        let source = |lane| lanes.get(Swizzle::source_in(self.instruction, operand, lane)).copied();
        (0..lanes.len()).map(source).collect()
    }

    pub(crate) fn xmm0(&self) -> Option<Vec<u8>> {
        self.cpu.read(Register::Vector { number: 0, size: 16 })
    }

    pub fn is_memory(&self, operand: u32) -> bool {
        self.instruction.op_kind(operand) == OpKind::Memory
    }

    /// The size in bytes of an operand that is a register or memory, after any broadcast.
    pub(crate) fn size(&self, operand: u32) -> usize {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size(),
            _ if mvex::is_mvex(self.instruction) => 64,
            _ => self.instruction.op_code().memory_size().size(),
        }
    }

    /// The numbers of the operands that are not immediates.
    pub fn values(&self) -> Vec<u32> {
        let is_value = |&operand: &u32| {
            matches!(self.instruction.op_kind(operand), OpKind::Register | OpKind::Memory)
        };
        (0..self.instruction.op_count()).filter(is_value).collect()
    }
}
