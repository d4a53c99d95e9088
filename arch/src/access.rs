//! The lane model: for this instruction and these registers, which bytes does lane N read or
//! write, and is it enabled?

use iced_x86::{Instruction, InstructionInfoFactory, OpKind, Register as Iced, UsedMemory};

use crate::decode::reads_and_writes;
use crate::infer::index_type;
use crate::lane::sign_extend;
use crate::register::{General, Register};
use crate::state::CpuState;

/// How the lanes of an instruction map to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One access that belongs to no lane.
    Scalar,
    /// A gather or scatter: each lane has its own index.
    Indexed,
}

/// What one lane does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneAccess {
    pub enabled: bool,
    pub address: u64,
    /// The lane's signed value in the index register.
    pub index: Option<i64>,
}

/// One memory operand of an instruction, named or implied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryOperand {
    pub shape: Shape,
    pub reads: bool,
    pub writes: bool,
    /// The base register and its value.
    pub base: Option<(Register, u64)>,
    /// The address without any vector index: that of index 0, or of the first element.
    pub origin: u64,
    pub scale: u64,
    /// Bytes in each index of a gather or scatter, and otherwise 0.
    pub index_size: u64,
    /// Bytes that each lane accesses.
    pub element_size: u64,
    pub lanes: Vec<LaneAccess>,
}

/// The register that enables the lanes of `instruction`, if it is masked.
pub fn mask_register(instruction: &Instruction) -> Option<Register> {
    match instruction.op_mask() {
        Iced::None if instruction.is_vsib() => Register::from_decoded(instruction.op2_register()),
        mask => Register::from_decoded(mask),
    }
}

/// The enabled lanes of `instruction`, one bit each. In a vector mask, whose lanes have
/// `lane_size` bytes, only the sign bits count.
pub fn enabled_lanes(instruction: &Instruction, lane_size: usize, cpu: &CpuState) -> Option<u64> {
    match mask_register(instruction) {
        None => Some(u64::MAX),
        Some(mask @ Register::Mask(_)) => cpu.read_word(mask),
        Some(mask) => {
            let bytes = cpu.read(mask)?;
            let signs =
                bytes.chunks_exact(lane_size).map(|lane| u64::from(lane[lane_size - 1] >> 7));
            Some(signs.rev().fold(0, |bits, sign| bits << 1 | sign))
        }
    }
}

/// The memory operands of `instruction`, or `None` if a register that they depend on is unknown.
pub fn memory_operands(instruction: &Instruction, cpu: &CpuState) -> Option<Vec<MemoryOperand>> {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_memory().iter();
    used.filter(|memory| reads_and_writes(memory.access()) != (false, false))
        .map(|memory| operand(instruction, memory, cpu))
        .collect()
}

fn operand(
    instruction: &Instruction,
    memory: &UsedMemory,
    cpu: &CpuState,
) -> Option<MemoryOperand> {
    let (reads, writes) = reads_and_writes(memory.access());
    let origin = address(memory, 0, cpu)?;
    let base = Register::from_decoded(memory.base());
    let mut operand = MemoryOperand {
        shape: Shape::Scalar,
        reads,
        writes,
        base: base.and_then(|base| Some((base, cpu.read_word(base)?))),
        origin,
        scale: memory.scale().into(),
        index_size: memory.vsib_size().into(),
        element_size: memory.memory_size().size().max(instruction.memory_size().size()) as u64,
        lanes: vec![LaneAccess { enabled: true, address: origin, index: None }],
    };
    if instruction.is_vsib() {
        operand.shape = Shape::Indexed;
        operand.lanes = indexed_lanes(instruction, memory, cpu)?;
    }
    Some(operand)
}

/// The address of `memory` when its vector index, if it has one, is `index`.
fn address(memory: &UsedMemory, index: i64, cpu: &CpuState) -> Option<u64> {
    memory.try_virtual_address(0, |register, _, _| match register {
        Iced::FS => Some(cpu.general[General::FsBase]),
        Iced::GS => Some(cpu.general[General::GsBase]),
        _ if register.is_segment_register() => Some(0),
        _ if register.is_vector_register() => Some(index as u64),
        _ => cpu.read_word(Register::from_decoded(register)?),
    })
}

fn indexed_lanes(
    instruction: &Instruction,
    memory: &UsedMemory,
    cpu: &CpuState,
) -> Option<Vec<LaneAccess>> {
    let index_type = index_type(instruction)?;
    let indices = cpu.read(Register::from_decoded(memory.index())?)?;
    let element_size = instruction.memory_size().size();
    let data = match instruction.op0_kind() {
        OpKind::Register => instruction.op0_register(),
        _ => instruction.op1_register(),
    };
    let enabled = enabled_lanes(instruction, element_size, cpu)?;
    // With mixed widths, whichever register runs out first sets the number of lanes.
    let lanes = index_type.split(&indices).take(data.size() / element_size).enumerate();
    lanes
        .map(|(lane, bits)| {
            let index = sign_extend(bits, index_type.size());
            let address = address(memory, index, cpu)?;
            Some(LaneAccess { enabled: enabled >> lane & 1 == 1, address, index: Some(index) })
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::decode;
    use crate::state::{GeneralState, VectorState};

    /// The registers of a real crash, which serve where the CPU cannot run the instruction.
    fn saved_state() -> CpuState {
        let mut cpu = CpuState {
            general: GeneralState::default(),
            vector: Some(VectorState::initial(64).into()),
        };
        cpu.general[General::Rdx] = 0x7fff_f7fb_e000;
        let indices =
            [512, 528, 544, 560, 576, 592, 608, 624, 640, 656, 672, 1030, 704, 720, 736, -4];
        cpu.write(
            Register::Vector { number: 1, size: 64 },
            0,
            indices.map(i32::to_le_bytes).as_flattened(),
        )
        .unwrap();
        cpu.write(Register::Mask(2), 0, &[0x00, 0xf8]).unwrap();
        cpu
    }

    #[test]
    fn a_gather_has_an_address_and_a_mask_bit_for_each_lane() {
        // vpgatherdd zmm0{k2}, [rdx+zmm1*4]
        let gather = decode(&[0x62, 0xf2, 0x7d, 0x4a, 0x90, 0x04, 0x8a], 0).unwrap();
        let lanes = memory_operands(&gather, &saved_state()).unwrap().remove(0).lanes;
        assert_eq!(lanes.iter().position(|lane| lane.enabled), Some(11));
        assert_eq!(
            (lanes.len(), lanes[11].address, lanes[15].address),
            (16, 0x7fff_f7fb_f018, 0x7fff_f7fb_dff0)
        );
    }

    #[test]
    fn a_cpu_without_the_registers_gives_no_answer() {
        let gather = decode(&[0x62, 0xf2, 0x7d, 0x4a, 0x90, 0x04, 0x8a], 0).unwrap();
        let avx2 = CpuState { vector: Some(VectorState::initial(32).into()), ..saved_state() };
        assert_eq!(memory_operands(&gather, &avx2), None);
    }
}
