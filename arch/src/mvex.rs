//! Where Knights Corner's vector instructions differ in the lane model.
//!
//! They convert elements on their way from or to memory, so a lane may have fewer bytes there than
//! in its register. Every access must be aligned to its size in memory.

use iced_x86::{EncodingKind, Instruction, MemorySize, MvexRegMemConv, OpKind};

use crate::access::{LaneAccess, MemoryOperand, Shape};
use crate::decode::mnemonic;
use crate::footprint::{Footprint, Masking};

const VECTOR_SIZE: u64 = 64;
const CACHE_LINE: u64 = 64;

/// Instructions whose lanes may take any element of memory.
const READ_WHOLE: [&str; 5] = ["valign", "vperm", "vpshufd", "vfmadd233", "vpmadd233"];

pub(crate) fn is_mvex(instruction: &Instruction) -> bool {
    instruction.encoding() == EncodingKind::MVEX
}

/// What the memory operand would be without conversion or broadcast. The registers have such lanes.
pub(crate) fn unconverted(instruction: &Instruction) -> MemorySize {
    let mut plain = *instruction;
    plain.set_mvex_reg_mem_conv(MvexRegMemConv::MemConvNone);
    plain.memory_size()
}

/// The element in memory, if the instruction converts it.
pub(crate) fn converted_element(instruction: &Instruction) -> Option<MemorySize> {
    use MvexRegMemConv::*;
    let converts = matches!(
        instruction.mvex_reg_mem_conv(),
        MemConvFloat16 | MemConvUint8 | MemConvSint8 | MemConvUint16 | MemConvSint16
    );
    converts.then(|| instruction.memory_size().element_type())
}

/// 16, or 8 for doubles and quadwords.
pub(crate) fn lanes(instruction: &Instruction) -> u64 {
    VECTOR_SIZE / unconverted(instruction).element_size().max(4) as u64
}

/// Which half of an unaligned load or store this is. It takes a pair of instructions, and each
/// keeps to one cache line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Half {
    Low,
    High,
}

fn half(name: &str) -> Option<Half> {
    let rest = name.strip_prefix("vloadunpack").or_else(|| name.strip_prefix("vpackstore"))?;
    Some(if rest.starts_with('h') { Half::High } else { Half::Low })
}

pub(crate) fn footprint(instruction: &Instruction) -> Footprint {
    let (name, size) = (mnemonic(instruction), instruction.memory_size());
    let element_size = size.element_size().max(1) as u64;
    let elements = size.element_count().max(1) as u64;
    let lanes = match half(&name).is_some() || name.contains("broadcast") {
        true => lanes(instruction),
        false => unconverted(instruction).element_count().max(1) as u64,
    };
    let (shape, masking) = match () {
        _ if half(&name).is_some() => (Shape::Packed, Masking::Protects),
        _ if elements < lanes => (Shape::Broadcast, Masking::OnlySelects),
        _ => (Shape::Contiguous, Masking::OnlySelects),
    };
    let reads_whole = READ_WHOLE.iter().any(|prefix| name.starts_with(prefix));
    let masking = if reads_whole { Masking::Ignored } else { masking };
    Footprint { shape, element_size, elements, lanes, masking }
}

/// Keeps half of an unaligned load or store to its cache line. The high half is written with the
/// address of the low one plus 64, which the decoder has taken off again.
pub(crate) fn confine(instruction: &Instruction, operand: &mut MemoryOperand) {
    let Some(half) = half(&mnemonic(instruction)) else { return };
    let ahead = if half == Half::High { CACHE_LINE } else { 0 };
    let line = operand.origin.wrapping_add(ahead) & !(CACHE_LINE - 1);
    let is_masked_out = !operand.lanes.iter().any(|lane| lane.enabled);
    for lane in &mut operand.lanes {
        lane.enabled &= lane.address.wrapping_sub(line) < CACHE_LINE;
    }
    // The line is touched even if no element lies in it.
    if !is_masked_out && !operand.lanes.iter().any(|lane| lane.enabled) {
        operand.shape = Shape::Scalar;
        operand.lanes = vec![LaneAccess { enabled: true, address: line, index: None }];
    }
}

/// The reordering of a register operand within each group of four lanes.
pub struct Swizzle {
    pub register: iced_x86::Register,
    /// As in the instruction: the source of lane 3 first, with `a` for lane 0.
    pub pattern: &'static str,
}

impl Swizzle {
    pub fn of(instruction: &Instruction) -> Option<Self> {
        use MvexRegMemConv::*;
        let pattern = match instruction.mvex_reg_mem_conv() {
            RegSwizzleCdab => "cdab",
            RegSwizzleBadc => "badc",
            RegSwizzleDacb => "dacb",
            RegSwizzleAaaa => "aaaa",
            RegSwizzleBbbb => "bbbb",
            RegSwizzleCccc => "cccc",
            RegSwizzleDddd => "dddd",
            _ => return Option::None,
        };
        let last = (0..instruction.op_count())
            .rfind(|&operand| instruction.op_kind(operand) == OpKind::Register)?;
        Some(Self { register: instruction.op_register(last), pattern })
    }

    /// The lane of the register that `lane` of the instruction gets.
    pub fn source(&self, lane: usize) -> usize {
        lane / 4 * 4 + usize::from(self.pattern.as_bytes()[3 - lane % 4] - b'a')
    }
}
