//! One step back in the life of a value: what did this instruction make it from?

mod bits;
mod strings;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow::{self, Break, Continue};

use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind};

use super::access::{MemoryOperand, enabled_lanes, memory_operands};
use super::infer::evidence;
use super::links::{computed_from, sources};
use super::operands::Operands;
use super::route::{Source, route};
use crate::lane::{LaneKind, LaneType};
use crate::x86::decode::register_uses;
use crate::x86::mvex;
use crate::x86::registers::register::Register;
use crate::x86::semantics::{
    BLOCK, Bitwise, Float, Integer, Mask, Operation, Reach, Routing, Semantics,
};

/// The bytes in a lane that Knights Corner converts on its way from or to memory.
const CONVERTED_LANE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A byte of a register.
    Register(Register, usize),
    Memory(u64),
}

/// Where a value is, and how it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    pub place: Place,
    pub lane_type: LaneType,
    /// For a lane of a mask: which bit of the byte at `place` it is.
    pub bit: Option<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flow {
    /// The instruction leaves the value alone.
    Untouched,
    Copied(Spot),
    /// Zero, or a number in the instruction.
    Constant,
    Computed(Vec<Spot>),
    /// Zero, because this lane of the instruction's mask is off.
    Zeroed(Spot),
    /// From several lanes or parts, or in a way that is not modelled.
    Mixed,
}

/// Where a register starts in its whole register: 1 for ah, and mostly 0.
fn first_byte(register: Register) -> usize {
    if let Register::General { offset, .. } = register { offset.into() } else { 0 }
}

impl Spot {
    pub fn new(place: Place, lane_type: LaneType) -> Self {
        Self { place, lane_type, bit: None }
    }

    /// Bit number `number` of the mask that starts at `start`.
    pub fn of_bit(start: Place, number: usize) -> Self {
        let place = match start {
            Place::Register(register, byte) => Place::Register(register, byte + number / 8),
            Place::Memory(address) => Place::Memory(address.wrapping_add(number as u64 / 8)),
        };
        Self { place, lane_type: LaneType::U8, bit: Some((number % 8) as u8) }
    }

    /// Whether `instruction` may write the register that this is in.
    pub fn is_in_result_of(&self, instruction: &Instruction) -> bool {
        let Place::Register(register, _) = self.place else { return false };
        let uses = register_uses(instruction);
        uses.iter().any(|used| used.writes && used.register.overlaps(register))
    }
}

/// How the instruction gives `spot` its value. `None` if that depends on something unknown.
pub fn flow(operands: Operands, spot: Spot) -> Option<Flow> {
    let instruction = operands.instruction;
    let memory = || {
        let all = memory_operands(instruction, operands.cpu)?.into_iter();
        let goes_by_lines = mvex::is_mvex(instruction) && instruction.is_vsib();
        Some(
            all.map(|it| if goes_by_lines { it.in_one_execution() } else { it })
                .collect::<Vec<_>>(),
        )
    };
    let position = match spot.place {
        Place::Memory(address) if instruction.is_string_instruction() => {
            return strings::flow(operands, address, spot);
        }
        Place::Memory(address) => match mvex::stored_lanes(instruction) {
            Some(stored) => position_in_store(&memory()?, address, spot.lane_type.size())
                .map_continue(|offset| offset / stored.size() * CONVERTED_LANE),
            None => position_in_store(&memory()?, address, spot.lane_type.size()),
        },
        Place::Register(..) if !spot.is_in_result_of(instruction) => Break(Flow::Untouched),
        Place::Register(register, byte) => position_in_register(instruction, register, byte, spot),
    };
    let offset = match position {
        Continue(offset) => offset,
        Break(flow) => return Some(flow),
    };
    let memory = memory()?.into_iter().find(|operand| operand.reads);
    let value = Written { operands, semantics: Semantics::of(instruction), memory, spot, offset };
    let has_vector = (0..instruction.op_count())
        .any(|operand| instruction.op_register(operand).is_vector_register());
    let flow = match value.semantics.operation {
        Operation::Gather | Operation::Scatter => value.indexed(),
        Operation::Move(_) => value.routed().or(Some(Flow::Mixed)),
        Operation::Mask(operation) => value.of_mask(operation).or(Some(Flow::Mixed)),
        _ if has_vector || instruction.op0_register().is_k() => {
            value.computed().or(Some(Flow::Mixed))
        }
        _ => value.of_integer_bit().or_else(|| value.general()),
    }?;
    Some(if flow == Flow::Copied(spot) { Flow::Untouched } else { flow })
}

/// The byte of operand 0 at which a value starts, or its flow if that is clear without one.
type Position = ControlFlow<Flow, usize>;

fn position_in_store(operands: &[MemoryOperand], address: u64, size: usize) -> Position {
    let overlaps = |(start, length): (u64, u64)| {
        start < address.saturating_add(size as u64) && address < start.saturating_add(length)
    };
    let Some(store) = operands.iter().find(|operand| operand.written().any(overlaps)) else {
        return Break(Flow::Untouched);
    };
    // Of a scatter's lanes with one address, the last wins.
    let holds = |start: u64| address.wrapping_sub(start) < store.element_size;
    let Some(lane) = store.lanes.iter().rposition(|lane| lane.enabled && holds(lane.address))
    else {
        return Break(Flow::Mixed);
    };
    let within = address.wrapping_sub(store.lanes[lane].address);
    Continue(lane * store.element_size as usize + within as usize)
}

fn position_in_register(
    instruction: &Instruction,
    register: Register,
    byte: usize,
    spot: Spot,
) -> Position {
    let named = Register::from_decoded(instruction.op0_register());
    let Some(result) = named.filter(|result| result.overlaps(register)) else {
        return Break(match instruction.mnemonic() {
            Mnemonic::Vzeroupper if byte < 16 => Flow::Untouched,
            Mnemonic::Vzeroupper => Flow::Constant,
            Mnemonic::Cdqe => {
                let eax = Spot::new(Place::Register(register, 0), LaneType::I32);
                resized(eax, spot, byte)
            }
            _ => Flow::Mixed,
        });
    };
    match first_byte(register).saturating_add(byte).checked_sub(first_byte(result)) {
        Some(offset) if offset < result.size() => Continue(offset),
        _ if is_cleared_above(instruction, result) => Break(Flow::Constant),
        _ => Break(Flow::Untouched),
    }
}

fn is_cleared_above(instruction: &Instruction, result: Register) -> bool {
    match result {
        Register::General { size, .. } => size == 4,
        _ => instruction.encoding() != EncodingKind::Legacy,
    }
}

/// A value that has been extended from `narrow`, of which `spot` is the part at `offset`.
fn resized(narrow: Spot, spot: Spot, offset: usize) -> Flow {
    match offset {
        0 if spot.lane_type.size() <= narrow.lane_type.size() => {
            Flow::Copied(Spot { place: narrow.place, ..spot })
        }
        0 => Flow::Computed(vec![narrow]),
        _ => Flow::Mixed,
    }
}

/// A value that the instruction writes, from byte `offset` of its operand 0.
struct Written<'a> {
    operands: Operands<'a>,
    semantics: &'a Semantics,
    /// The memory that the instruction reads.
    memory: Option<MemoryOperand>,
    spot: Spot,
    offset: usize,
}

impl Written<'_> {
    /// Where byte `offset` of an operand is.
    fn place(&self, operand: u32, offset: usize) -> Option<Place> {
        let instruction = self.operands.instruction;
        if instruction.op_kind(operand) == OpKind::Register {
            return Some(Place::Register(
                Register::from_decoded(instruction.op_register(operand))?,
                offset,
            ));
        }
        // A store that the mask leaves out reads nothing, and keeps its place.
        let Some(memory) = &self.memory else { return Some(self.spot.place) };
        let (lane, within) =
            (offset / self.lane_size_of(memory), offset as u64 % memory.element_size);
        Some(Place::Memory(memory.lanes.get(lane)?.address.wrapping_add(within)))
    }

    fn lane_size_of(&self, memory: &MemoryOperand) -> usize {
        let stored = mvex::stored_lanes(self.operands.instruction);
        stored.map_or(memory.element_size as usize, |_| CONVERTED_LANE)
    }

    fn copied(&self, operand: u32, offset: usize) -> Option<Flow> {
        let place = self.place(operand, offset)?;
        let Some(stored) = mvex::stored_lanes(self.operands.instruction).filter(|_| operand != 0)
        else {
            return Some(Flow::Copied(Spot { place, ..self.spot }));
        };
        let (from, size) = match self.operands.is_memory(0) {
            true => (self.semantics.result?, stored.size()),
            false => (stored, CONVERTED_LANE),
        };
        let is_in_one_lane =
            self.spot.lane_type.size() <= size && offset.is_multiple_of(CONVERTED_LANE);
        Some(if is_in_one_lane {
            Flow::Computed(vec![Spot::new(place, from)])
        } else {
            Flow::Mixed
        })
    }

    fn indexed(&self) -> Option<Flow> {
        // A scatter reads no memory.
        let Some(memory) = &self.memory else { return self.copied(1, self.offset) };
        match memory.lanes.get(self.offset / self.lane_size_of(memory)) {
            None => Some(Flow::Constant),
            Some(lane) if !lane.enabled => Some(Flow::Untouched),
            Some(_) => self.copied(1, self.offset),
        }
    }

    fn routed(&self) -> Option<Flow> {
        let route = route(self.operands)?;
        let byte = |at: usize| match *route.sources.get(at / route.lane_size)? {
            Source::Zero => Some(None),
            Source::Lane { operand, lane } => {
                Some(Some((operand, lane * route.lane_size + at % route.lane_size)))
            }
        };
        let bytes: Option<Vec<_>> =
            (self.offset..self.offset + self.spot.lane_type.size()).map(byte).collect();
        let Some(bytes) = bytes else { return Some(Flow::Mixed) };
        let is_next = |a: &Option<(u32, usize)>, b: &_| a.map(|it| (it.0, it.1 + 1)) == *b;
        let runs = bytes.chunk_by(is_next).filter_map(|run| Some((run[0]?, run.len())));
        match Vec::from_iter(runs)[..] {
            [((operand, start), count)] if count == bytes.len() => self.copied(operand, start),
            [] => {
                // A compress goes by the mask of its source's lanes.
                let is_masked = self.semantics.routing() != Some(Routing::Compress)
                    && (self.offset == 0 || self.semantics.reach != Reach::Scalar)
                    && self.spot.lane_type.size() <= route.lane_size;
                let off = self.switched_off(self.offset / route.lane_size, route.lane_size);
                // pshufb makes zero of a lane whose index has its top bit set.
                let has_zeroing_index =
                    self.semantics.routing() == Some(Routing::PermuteBytesInBlock);
                let index = route.selector.filter(|_| has_zeroing_index);
                let index = index.and_then(|operand| self.place(operand, self.offset));
                let by_index =
                    index.map(|place| Flow::Computed(vec![Spot::new(place, LaneType::U8)]));
                Some(
                    off.filter(|_| is_masked)
                        .map(Flow::Zeroed)
                        .or(by_index)
                        .unwrap_or(Flow::Constant),
                )
            }
            // Unpacking or extracting makes a wide value of narrow ones.
            ref runs => {
                let part = |&((operand, start), count): &((u32, usize), usize)| {
                    let lane_type = LaneType::new(LaneKind::Unsigned, count)?;
                    Some(Spot::new(self.place(operand, start)?, lane_type))
                };
                Some(Flow::Computed(runs.iter().map(part).collect::<Option<_>>()?))
            }
        }
    }

    /// Whether the result is the same whatever the sources hold, as in `pcmpeqd xmm0, xmm0`.
    fn is_constant_idiom(&self, sources: &[u32]) -> bool {
        let instruction = self.operands.instruction;
        let is_idiom = match self.semantics.operation {
            Operation::Integer(Integer::Equal) | Operation::Bitwise(Bitwise::Xor) => true,
            Operation::Mask(Mask::Xor | Mask::Xnor) => true,
            // Equal sources use only the first and the last row of the truth table.
            Operation::Bitwise(Bitwise::Ternary) => {
                instruction.immediate8() & 1 == instruction.immediate8() >> 7
            }
            _ => false,
        };
        let register = |&operand: &u32| instruction.op_register(operand);
        let is_same = sources.iter().all(|source| register(source) == register(&sources[0]));
        sources.is_empty()
            || is_idiom && sources.len() > 1 && is_same && mvex::Swizzle::of(instruction).is_none()
    }

    fn lane_type(&self, operand: u32, as_result: bool) -> Option<LaneType> {
        let instruction = self.operands.instruction;
        match evidence(instruction, operand, as_result) {
            _ if instruction.op_register(operand).is_gpr() => {
                LaneType::new(LaneKind::Signed, self.operands.size(operand))
            }
            Some(evidence) if evidence.is_firm => Some(evidence.lane_type),
            // Bitwise instructions have no lanes of their own.
            _ => Some(self.spot.lane_type),
        }
    }

    fn input(&self, operand: u32, offset: usize) -> Option<Spot> {
        Some(Spot::new(self.place(operand, offset)?, self.lane_type(operand, false)?))
    }

    /// Arithmetic, comparisons and conversions on vectors. `None` if no list of lanes describes it.
    fn computed(&self) -> Option<Flow> {
        let (instruction, Semantics { operation, reach, .. }) =
            (self.operands.instruction, *self.semantics);
        let is_into_mask = instruction.op0_register().is_k();
        if !is_into_mask && self.is_constant_idiom(&sources(self.operands)) {
            return Some(Flow::Constant);
        }
        let size = self.lane_type(0, true)?.size();
        let lane = if is_into_mask { self.bit_number()? } else { self.offset / size };
        if reach == Reach::Unknown || self.spot.lane_type.size() > size {
            return None;
        }
        if reach == Reach::LowHalf && self.offset >= BLOCK / 2 {
            return Some(Flow::Untouched);
        }
        if reach == Reach::Scalar && lane > 0 {
            return match operation {
                _ if is_into_mask => Some(Flow::Constant),
                Operation::Float(Float::Fused { .. }) => self.copied(0, self.offset),
                Operation::Float(_) => self
                    .copied((instruction.encoding() != EncodingKind::Legacy).into(), self.offset),
                _ => None,
            };
        }
        let parts = computed_from(self.operands, lane, size);
        if parts.as_ref().is_some_and(Vec::is_empty) {
            return Some(Flow::Constant);
        }
        enabled_lanes(instruction, size, self.operands.cpu)?;
        if let Some(off) = self.switched_off(lane, size) {
            let is_zeroed = is_into_mask || instruction.zeroing_masking();
            return Some(if is_zeroed { Flow::Zeroed(off) } else { Flow::Untouched });
        }
        let spots = parts?.into_iter().map(|part| self.input(part.operand, part.bytes.start));
        Some(Flow::Computed(spots.collect::<Option<_>>()?))
    }

    /// Instructions on general registers.
    fn general(&self) -> Option<Flow> {
        use Mnemonic::*;
        let (instruction, sources) = (self.operands.instruction, sources(self.operands));
        let whole = |operand: u32, kind| {
            Some(Spot::new(
                self.place(operand, 0)?,
                LaneType::new(kind, self.operands.size(operand))?,
            ))
        };
        let fits = |size: usize| self.offset + self.spot.lane_type.size() <= size;
        match (instruction.mnemonic(), &sources[..]) {
            (Pop, _) => Some(Flow::Copied(Spot {
                place: Place::Memory(self.memory.as_ref()?.origin.wrapping_add(self.offset as u64)),
                ..self.spot
            })),
            (Lea, _) if self.spot.bit.is_none() => {
                let parts = [instruction.memory_base(), instruction.memory_index()];
                let parts = parts.into_iter().filter(|register| register.is_gpr());
                let spot = |register| Spot { place: Place::Register(register, 0), ..self.spot };
                let parts: Vec<_> = parts.filter_map(Register::from_decoded).map(spot).collect();
                Some(if parts.is_empty() { Flow::Constant } else { Flow::Computed(parts) })
            }
            (Mov | Xor | Sub | Push, []) => Some(Flow::Constant),
            (Mov | Push | Kmov | Kmovb | Kmovw | Kmovd | Kmovq, &[source])
                if fits(self.operands.size(source)) =>
            {
                self.copied(source, self.offset)
            }
            (Mov | Movzx, &[source]) => {
                Some(resized(whole(source, LaneKind::Unsigned)?, self.spot, self.offset))
            }
            (Movsx | Movsxd, &[source]) => {
                Some(resized(whole(source, LaneKind::Signed)?, self.spot, self.offset))
            }
            // With one operand, imul writes rdx and rax.
            (Imul, _) if instruction.op_count() == 1 => Some(Flow::Mixed),
            (
                Add | Sub | Imul | And | Or | Xor | Shl | Shr | Sar | Shlx | Shrx | Sarx | Neg
                | Not | Inc | Dec,
                [_, ..],
            ) if self.offset == 0 => {
                let spots = sources.iter().map(|&source| whole(source, LaneKind::Signed));
                Some(spots.collect::<Option<_>>().map_or(Flow::Mixed, Flow::Computed))
            }
            _ => Some(Flow::Mixed),
        }
    }
}
