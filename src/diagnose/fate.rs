//! What the code after an instruction would do with some lanes of its result.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};
use lanedb_arch::access::{mask_register, memory_operands};
use lanedb_arch::dataflow::{Flow, Place, Spot, flow};
use lanedb_arch::decode::{branch_target, register_uses};
use lanedb_arch::lane::{LaneKind, LaneType};
use lanedb_arch::operands::Operands;
use lanedb_arch::register::Register;
use lanedb_arch::route::route;
use lanedb_arch::semantics::{Bitwise, Float, Integer, Operation, Reach, Routing, Semantics};

use super::FaultContext;
use crate::Address;
use crate::types::Type;

const MOST_INSTRUCTIONS: usize = 1000;
/// A struct of floats is returned in the low halves of xmm0 and xmm1.
const RETURNED_BYTES: usize = 8;

pub enum Fate {
    Used,
    /// On every path they are overwritten or left behind.
    Unused,
    /// A blend or a mask drops them. That is not certain if its choice has yet to be computed.
    Discarded {
        by: Instruction,
        is_certain: bool,
    },
    Unknown,
}

/// One way through the code.
#[derive(Clone)]
struct Path {
    pc: u64,
    /// Each lane that depends on the result: its register's number, and its first byte.
    lanes: Vec<(u8, usize)>,
    /// The registers that have been written, and whether with a mask.
    written: Vec<(Register, bool)>,
}

struct Walk<'a> {
    context: &'a FaultContext<'a>,
    lane_type: LaneType,
    discard: Option<(Instruction, bool)>,
}

/// The fate of the lanes of `size` bytes that start at `offsets` in `result`.
pub fn fate(context: &FaultContext, result: Register, offsets: &[usize], size: usize) -> Fate {
    let (Register::Vector { number, .. }, Some(instruction), Some(lane_type)) =
        (result, context.instruction, LaneType::new(LaneKind::Unsigned, size))
    else {
        return Fate::Unknown;
    };
    let lanes = offsets.iter().map(|&offset| (number, offset)).collect();
    let mut start = Path { pc: instruction.next_ip(), lanes, written: Vec::new() };
    start.note_writes(&instruction, false);
    let mut walk = Walk { context, lane_type, discard: None };
    match (walk.follow(start), walk.discard) {
        (Ok(()), None) => Fate::Unused,
        (Ok(()), Some((by, is_certain))) => Fate::Discarded { by, is_certain },
        // They may merely be left in a register at a call.
        (Err(Fate::Unknown), Some((by, _))) => Fate::Discarded { by, is_certain: false },
        (Err(fate), _) => fate,
    }
}

impl Path {
    fn note_writes(&mut self, instruction: &Instruction, is_mask: bool) {
        for used in register_uses(instruction).into_iter().filter(|used| used.writes) {
            self.written.retain(|(register, _)| !register.overlaps(used.register));
            self.written.push((used.register, is_mask));
        }
    }

    /// `None` if it still has the value that it had at the stop.
    fn holds_new_mask(&self, register: Register) -> Option<bool> {
        Some(self.written.iter().find(|written| written.0.overlaps(register))?.1)
    }

    fn is_in(&self, register: Register) -> bool {
        let Register::Vector { number, size } = register else { return false };
        self.lanes.iter().any(|lane| lane.0 == number && lane.1 < size.into())
    }
}

impl Walk<'_> {
    /// Succeeds if the lanes come to nothing on every path.
    fn follow(&mut self, start: Path) -> Result<(), Fate> {
        let (mut waiting, mut seen, mut unknown) = (vec![start], Vec::new(), Ok(()));
        while let Some(mut path) = waiting.pop() {
            let state = (path.pc, path.lanes.clone());
            if path.lanes.is_empty() || seen.contains(&state) {
                continue;
            }
            seen.push(state);
            let (debuggee, process) = (self.context.debuggee, self.context.frame.process);
            let instruction = debuggee
                .instruction_at(process, Address(path.pc))
                .filter(|_| seen.len() < MOST_INSTRUCTIONS)
                .ok_or(Fate::Unknown)?;
            path.pc = instruction.next_ip();
            match (instruction.flow_control(), branch_target(&instruction)) {
                (FlowControl::Next, _) => {
                    path.lanes = self.after(&instruction, &path)?;
                    path.note_writes(&instruction, self.makes_mask(&instruction, &path));
                    waiting.push(path);
                }
                (FlowControl::ConditionalBranch, Some(pc)) => {
                    waiting.extend([Path { pc, ..path.clone() }, path])
                }
                (FlowControl::UnconditionalBranch, Some(pc)) => waiting.push(Path { pc, ..path }),
                (FlowControl::Return, _) if !self.may_be_returned(&path, &instruction) => {}
                _ => unknown = Err(Fate::Unknown),
            }
        }
        unknown
    }

    fn may_be_returned(&self, path: &Path, at: &Instruction) -> bool {
        let modules = self.context.debuggee.modules(self.context.frame.process);
        let ty = modules.scopes_at(Address(at.ip())).first().map(|it| Type::of(it.die()));
        let bytes = match ty {
            Some(ty) if ty.alignment() < 16 => RETURNED_BYTES.min(ty.size() as usize),
            _ => usize::MAX,
        };
        path.lanes.iter().any(|&(number, offset)| number < 2 && offset < bytes)
    }

    /// The lanes that depend on the result after `instruction`.
    fn after(&mut self, instruction: &Instruction, path: &Path) -> Result<Vec<(u8, usize)>, Fate> {
        let uses = register_uses(instruction);
        let is_read = |register| path.is_in(register) && !is_only_merged(instruction, register);
        let reads = uses.iter().any(|used| used.reads && is_read(used.register));
        // Where a lane goes depends on registers alone.
        let operands = Operands { instruction, cpu: &self.context.cpu, memory: &|_, _| false };
        let (size, lane_type) = (self.lane_type.size(), self.lane_type);
        let in_register = |(number, offset): (u8, usize)| {
            let size = if offset < 16 { 16 } else { (offset + 1).next_power_of_two() as u8 };
            Spot::new(Place::Register(Register::Vector { number, size }, offset), lane_type)
        };
        let is_kept = |lane: &(u8, usize)| {
            let spot = in_register(*lane);
            !spot.is_in_result_of(instruction)
                || !instruction.is_vsib() && flow(operands, spot) == Some(Flow::Untouched)
        };
        let mut lanes: Vec<_> = path.lanes.iter().copied().filter(is_kept).collect();
        if !reads {
            return Ok(lanes);
        }
        let depends = |spot: &Spot| {
            let Place::Register(Register::Vector { number, .. }, start) = spot.place else {
                return false;
            };
            let end = start + spot.lane_type.size();
            path.lanes.iter().any(|it| it.0 == number && it.1 < end && start < it.1 + size)
        };
        // Indices are used, and those that have yet to be computed may take any lane.
        let selector =
            route(operands).and_then(|it| it.selector).map(|it| instruction.op_register(it));
        let indices =
            selector.filter(|_| Semantics::of(instruction).routing() != Some(Routing::BlendBySign));
        let indices = indices.or(instruction.is_vsib().then(|| instruction.memory_index()));
        if indices
            .and_then(Register::from_decoded)
            .is_some_and(|it| path.is_in(it) || path.holds_new_mask(it).is_some())
        {
            return Err(Fate::Used);
        }
        let chooser = self.chooser(instruction, path);
        match chooser {
            Some(chooser) if path.is_in(chooser) => return Err(Fate::Used),
            Some(chooser) if path.holds_new_mask(chooser).is_some() => {
                self.discard = Some((*instruction, false));
                let result = Register::from_decoded(instruction.op0_register());
                lanes.retain(|lane| !result.is_some_and(|it| it.overlaps(xmm(lane.0))));
                return Ok(lanes);
            }
            _ => {}
        }
        let receives = |spot: Spot| match flow(operands, spot) {
            Some(Flow::Copied(source)) => Ok(depends(&source)),
            Some(Flow::Computed(sources)) => {
                Ok(sources.iter().any(depends) && !self.is_cleared(instruction, chooser, spot))
            }
            Some(Flow::Untouched | Flow::Constant | Flow::Zeroed(_)) => Ok(false),
            _ => Err(Fate::Used),
        };
        let mut is_passed_on = false;
        match (instruction.op0_kind(), Register::from_decoded(instruction.op0_register())) {
            (_, Some(Register::Vector { number, size: width })) => {
                for offset in (0..width.into()).step_by(size) {
                    if receives(in_register((number, offset)))? {
                        is_passed_on = true;
                        lanes.push((number, offset));
                    }
                }
            }
            (OpKind::Memory, _) => {
                let stores = memory_operands(instruction, operands.cpu).ok_or(Fate::Used)?;
                for (start, length) in stores.iter().flat_map(|store| store.written()) {
                    for offset in (0..length).step_by(size) {
                        let place = Place::Memory(start.wrapping_add(offset));
                        if receives(Spot::new(place, lane_type))? {
                            return Err(Fate::Used);
                        }
                    }
                }
            }
            _ if reads_lowest_lane(instruction) && path.lanes.iter().all(|it| it.1 >= 8) => {}
            _ => return Err(Fate::Used),
        }
        // A scatter's values, and a comparison into the flags, leave no lane behind.
        let is_consumed = instruction.is_vsib() || instruction.rflags_modified() != 0;
        if is_consumed && !(reads_lowest_lane(instruction) && path.lanes.iter().all(|it| it.1 >= 8))
        {
            return Err(Fate::Used);
        }
        if chooser.is_some() && !is_passed_on {
            self.discard.get_or_insert((*instruction, true));
        }
        lanes.sort_unstable();
        lanes.dedup();
        Ok(lanes)
    }

    /// The register that chooses which lanes `instruction` lets through.
    fn chooser(&self, instruction: &Instruction, path: &Path) -> Option<Register> {
        let register = |operand| Register::from_decoded(instruction.op_register(operand));
        mask_register(instruction).or_else(|| match Semantics::of(instruction).operation {
            // SSE blends by xmm0, which is not among its operands.
            Operation::Move(Routing::BlendBySign) => register(3).or(Some(xmm(0))),
            Operation::Bitwise(Bitwise::And | Bitwise::AndNot) => {
                let last = instruction.op_count().checked_sub(1)?;
                let other = [last.checked_sub(1)?, last].into_iter().filter_map(register);
                other.filter(|&other| !path.is_in(other)).find(|&other| self.is_mask(other, path))
            }
            _ => None,
        })
    }

    /// Whether it is a comparison, or copies or combines masks.
    fn makes_mask(&self, instruction: &Instruction, path: &Path) -> bool {
        match Semantics::of(instruction).operation {
            Operation::Float(Float::Compare)
            | Operation::Integer(Integer::Equal | Integer::Greater | Integer::Compare) => true,
            Operation::Move(Routing::Copy) | Operation::Bitwise(_) => {
                let mut sources = register_uses(instruction).into_iter().filter(|it| it.reads);
                !instruction.op_kinds().any(|kind| kind == OpKind::Memory)
                    && sources.all(|it| !path.is_in(it.register) && self.is_mask(it.register, path))
            }
            _ => false,
        }
    }

    /// Whether each lane of `register` is all ones or all zeros.
    fn is_mask(&self, register: Register, path: &Path) -> bool {
        if let Some(is_mask) = path.holds_new_mask(register) {
            return is_mask;
        }
        let is_uniform =
            |lane: &[u8]| [0, 0xff].iter().any(|it| lane.iter().all(|byte| byte == it));
        let bytes = self.context.cpu.read(register);
        bytes.is_some_and(|bytes| bytes.chunks(self.lane_type.size()).all(is_uniform))
    }

    /// Whether an `and` with the mask `chooser` makes zero of `spot`.
    fn is_cleared(&self, instruction: &Instruction, chooser: Option<Register>, spot: Spot) -> bool {
        let (Some(mask @ Register::Vector { .. }), Place::Register(_, offset)) =
            (chooser, spot.place)
        else {
            return false;
        };
        let byte = self.context.cpu.read(mask).and_then(|bytes| bytes.get(offset).copied());
        let first = instruction.op_register(instruction.op_count().saturating_sub(2));
        let is_inverted = Semantics::of(instruction).operation
            == Operation::Bitwise(Bitwise::AndNot)
            && Register::from_decoded(first) == Some(mask);
        byte == Some(if is_inverted { 0xff } else { 0 })
    }
}

/// Whether `instruction` reads `register` only to leave parts of it as they are.
fn is_only_merged(instruction: &Instruction, register: Register) -> bool {
    let result = Register::from_decoded(instruction.op0_register());
    instruction.mnemonic() == Mnemonic::Vzeroupper
        || instruction.is_vsib() && result.is_some_and(|result| result.overlaps(register))
}

fn xmm(number: u8) -> Register {
    Register::Vector { number, size: 16 }
}

/// Whether it takes no more than the low eight bytes of its vectors.
fn reads_lowest_lane(instruction: &Instruction) -> bool {
    let semantics = Semantics::of(instruction);
    semantics.reach == Reach::Scalar || matches!(semantics.routing(), Some(Routing::Scalar { .. }))
}
