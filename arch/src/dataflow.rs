//! One step back in the life of a value: what did this instruction make it from?

use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind};

use crate::access::{MemoryOperand, enabled_lanes, memory_operands};
use crate::crossing;
use crate::decode::{mnemonic, register_uses};
use crate::infer::operand_type;
use crate::lane::{LaneKind, LaneType};
use crate::operands::Operands;
use crate::register::Register;
use crate::route::{Source, operand_size, route};

/// Instructions whose result lanes each depend on several lanes of an operand.
#[rustfmt::skip]
const MIXES_LANES: [&str; 11] = [
    "phminpos", "pconflict", "pdp", "aes", "sha", "pclmul", "gf2p8affine", "pmultishift", "cvtne2", "pmadd52", "dpbf",
];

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
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flow {
    /// The instruction leaves the value alone.
    Untouched,
    Copied(Spot),
    /// Zero, or a number in the instruction.
    Constant,
    Computed(Vec<Spot>),
    /// From several lanes or parts, or in a way that is not modelled.
    Mixed,
}

/// The bytes of its whole register that a register's name covers.
fn extent(register: Register) -> std::ops::Range<usize> {
    let start = if let Register::General { offset, .. } = register { offset.into() } else { 0 };
    start..start + register.size()
}

impl Spot {
    /// Whether `instruction` may write the register that this is in.
    pub fn is_in_result_of(&self, instruction: &Instruction) -> bool {
        matches!(self.place, Place::Register(register, _) if register_uses(instruction).iter().any(|used| used.writes && used.register.overlaps(register)))
    }
}

/// How the instruction gives `spot` its value. `None` if that depends on something unknown.
pub fn flow(operands: Operands, spot: Spot) -> Option<Flow> {
    if crate::mvex::is_mvex(operands.instruction) {
        return None;
    }
    let (instruction, size) = (operands.instruction, spot.lane_type.size());
    let memory = || memory_operands(instruction, operands.cpu);
    // Which bytes of operand 0 the spot is.
    let offset = match spot.place {
        Place::Memory(address) => {
            let Some(written) = memory()?.into_iter().find(|operand| {
                operand.written().any(|(start, length)| {
                    start < address.saturating_add(size as u64)
                        && address < start.saturating_add(length)
                })
            }) else {
                return Some(Flow::Untouched);
            };
            // Of a scatter's lanes with one address, the last wins.
            let holds = |start: u64| address.wrapping_sub(start) < written.element_size;
            let Some(lane) =
                written.lanes.iter().rposition(|lane| lane.enabled && holds(lane.address))
            else {
                return Some(Flow::Mixed);
            };
            lane * written.element_size as usize
                + address.wrapping_sub(written.lanes[lane].address) as usize
        }
        Place::Register(..) if !spot.is_in_result_of(instruction) => return Some(Flow::Untouched),
        Place::Register(register, byte) => match Register::from_decoded(instruction.op0_register())
            .filter(|result| result.overlaps(register))
        {
            Some(result) => match extent(register)
                .start
                .saturating_add(byte)
                .checked_sub(extent(result).start)
                .filter(|&at| at < result.size())
            {
                Some(offset) => offset,
                None if is_cleared_above(instruction, result) => return Some(Flow::Constant),
                None => return Some(Flow::Untouched),
            },
            None if instruction.mnemonic() == Mnemonic::Vzeroupper => {
                return Some(if byte < 16 { Flow::Untouched } else { Flow::Constant });
            }
            None if instruction.mnemonic() == Mnemonic::Cdqe => {
                return Some(resized(
                    Spot { place: Place::Register(register, 0), lane_type: LaneType::I32 },
                    spot,
                    byte,
                ));
            }
            None => return Some(Flow::Mixed),
        },
    };
    let step = Step {
        operands,
        memory: memory()?.into_iter().find(|operand| operand.reads),
        spot,
        offset,
    };
    let flow = if instruction.is_vsib() {
        step.indexed()
    } else {
        step.routed().or_else(|| step.in_lanes()).or_else(|| step.scalar())
    }?;
    Some(if flow == Flow::Copied(spot) { Flow::Untouched } else { flow })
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
            Flow::Copied(Spot { lane_type: spot.lane_type, ..narrow })
        }
        0 => Flow::Computed(vec![narrow]),
        _ => Flow::Mixed,
    }
}

struct Step<'a> {
    operands: Operands<'a>,
    memory: Option<MemoryOperand>,
    spot: Spot,
    offset: usize,
}

impl Step<'_> {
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
            (offset / memory.element_size as usize, offset as u64 % memory.element_size);
        Some(Place::Memory(memory.lanes.get(lane)?.address.wrapping_add(within)))
    }

    fn copied(&self, operand: u32, offset: usize) -> Option<Flow> {
        Some(Flow::Copied(Spot { place: self.place(operand, offset)?, ..self.spot }))
    }

    fn indexed(&self) -> Option<Flow> {
        let is_gather = self.operands.instruction.op0_kind() == OpKind::Register;
        match self
            .memory
            .as_ref()
            .map(|memory| memory.lanes.get(self.offset / memory.element_size as usize))
        {
            Some(None) => Some(Flow::Constant),
            Some(Some(lane)) if is_gather && !lane.enabled => Some(Flow::Untouched),
            _ => self.copied(1, self.offset),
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
        let in_order = |&(operand, start): &(u32, usize)| {
            (start..).zip(&bytes).take_while(|(at, byte)| **byte == Some((operand, *at))).count()
        };
        match bytes[0].map(|first| (first, in_order(&first))) {
            Some(((operand, start), count)) if count == bytes.len() => self.copied(operand, start),
            // Unpacking with zeros, or extracting, widens a value.
            Some(((operand, start), count)) if bytes[count..].iter().all(Option::is_none) => {
                Some(Flow::Computed(vec![Spot {
                    place: self.place(operand, start)?,
                    lane_type: LaneType::new(LaneKind::Unsigned, count)?,
                }]))
            }
            None if bytes.iter().all(Option::is_none) => Some(Flow::Constant),
            _ => Some(Flow::Mixed),
        }
    }

    /// The operands that the instruction computes from.
    fn sources(&self) -> Vec<u32> {
        let instruction = self.operands.instruction;
        let mut factory = iced_x86::InstructionInfoFactory::new();
        // Without its mask, an instruction does not read the lanes that it would keep.
        let mut unmasked = *instruction;
        unmasked.set_op_mask(iced_x86::Register::None);
        let info = factory.info(&unmasked);
        self.operands
            .values()
            .into_iter()
            .filter(|&operand| crate::decode::reads_and_writes(info.op_access(operand)).0)
            .collect()
    }

    /// Arithmetic and conversions on vectors.
    fn in_lanes(&self) -> Option<Flow> {
        let instruction = self.operands.instruction;
        let is_vector = |operand: u32| instruction.op_register(operand).is_vector_register();
        self.operands.values().into_iter().any(is_vector).then_some(())?;
        let name = mnemonic(instruction);
        let name = name.strip_prefix('v').unwrap_or(&name);
        let mut sources = self.sources();
        let is_same = |&operand: &u32| {
            instruction.op_kind(operand) == OpKind::Register
                && instruction.op_register(operand) == instruction.op_register(sources[0])
        };
        if sources.is_empty()
            || sources.len() > 1
                && sources.iter().all(is_same)
                && ["pcmpeq", "pternlog", "pxor", "xor"].iter().any(|idiom| name.starts_with(idiom))
        {
            return Some(Flow::Constant);
        }
        // Bitwise instructions have no lanes of their own.
        let typed = |operand: u32| match operand_type(instruction, operand) {
            _ if instruction.op_register(operand).is_gpr() => {
                LaneType::new(LaneKind::Signed, operand_size(instruction, operand))
            }
            Some(evidence) if evidence.is_firm => Some(evidence.lane_type),
            _ => Some(self.spot.lane_type),
        };
        let result = typed(0)?;
        let (lane, converts) =
            (self.offset / result.size(), name.starts_with("cvt") || name.starts_with("pmov"));
        let is_scalar = name.ends_with("ss")
            || name.ends_with("sd") && !name.starts_with('p')
            || name.ends_with("sh")
            || name.ends_with("si");
        if MIXES_LANES.iter().any(|prefix| name.starts_with(prefix))
            || self.spot.lane_type.size() > result.size()
            || name.contains("msk")
            || instruction.op0_register().is_k()
        {
            return Some(Flow::Mixed);
        }
        if is_scalar && lane > 0 {
            return self.copied(
                u32::from(instruction.encoding() != EncodingKind::Legacy && !name.starts_with('f')),
                self.offset,
            );
        }
        if enabled_lanes(instruction, result.size(), self.operands.cpu)?.unbounded_shr(lane as u32)
            & 1
            == 0
        {
            return Some(if instruction.zeroing_masking() {
                Flow::Constant
            } else {
                Flow::Untouched
            });
        }
        if let Some(parts) = crossing::parts(instruction, name, lane, result.size()) {
            let spot = |&(source, offset): &(usize, usize)| {
                let operand = *sources.get(source)?;
                Some(Spot { place: self.place(operand, offset)?, lane_type: typed(operand)? })
            };
            return Some(match parts.iter().map(spot).collect::<Option<Vec<_>>>() {
                Some(spots) if spots.is_empty() => Flow::Constant,
                spots => spots.map_or(Flow::Mixed, Flow::Computed),
            });
        }
        if converts
            || is_scalar
                && ["sqrt", "rcp", "rsqrt", "round", "rndscale", "get"]
                    .iter()
                    .any(|unary| name.starts_with(unary))
        {
            sources.drain(..sources.len() - 1);
        } else if ["psll", "psrl", "psra"].iter().any(|shift| name.starts_with(shift))
            && !name.contains('v')
        {
            sources.truncate(1);
        }
        let spot = |operand: u32| {
            let lane_type = typed(operand)?;
            // A product of the low halves of lanes has narrower factors at the same place.
            let offset = lane * if converts { lane_type.size() } else { result.size() };
            (converts || lane_type.size() == result.size() || name.starts_with("pmul"))
                .then_some(())?;
            Some((offset < operand_size(instruction, operand)).then_some(Spot {
                place: self.place(
                    operand,
                    offset.min(operand_size(instruction, operand).checked_sub(1)?),
                )?,
                lane_type,
            }))
        };
        Some(match sources.into_iter().map(spot).collect::<Option<Vec<_>>>() {
            Some(spots) => {
                spots.into_iter().collect::<Option<_>>().map_or(Flow::Constant, Flow::Computed)
            }
            None => Flow::Mixed,
        })
    }

    /// Instructions on general registers.
    fn scalar(&self) -> Option<Flow> {
        use Mnemonic::*;
        let (instruction, sources) = (self.operands.instruction, self.sources());
        let whole = |operand: u32, kind| {
            Some(Spot {
                place: self.place(operand, 0)?,
                lane_type: LaneType::new(kind, operand_size(instruction, operand))?,
            })
        };
        let fits = |size: usize| self.offset + self.spot.lane_type.size() <= size;
        match (instruction.mnemonic(), &sources[..]) {
            (Pop, _) => Some(Flow::Copied(Spot {
                place: Place::Memory(self.memory.as_ref()?.origin.wrapping_add(self.offset as u64)),
                ..self.spot
            })),
            (Lea, _) => {
                let part = |register: iced_x86::Register| {
                    Some(Spot {
                        place: Place::Register(
                            Register::from_decoded(register).filter(|_| register.is_gpr())?,
                            0,
                        ),
                        ..self.spot
                    })
                };
                let parts: Vec<_> = [instruction.memory_base(), instruction.memory_index()]
                    .into_iter()
                    .filter_map(part)
                    .collect();
                Some(if parts.is_empty() { Flow::Constant } else { Flow::Computed(parts) })
            }
            (Mov | Xor | Sub | Push, []) => Some(Flow::Constant),
            (Mov | Push | Kmovb | Kmovw | Kmovd | Kmovq, &[source])
                if fits(operand_size(instruction, source)) =>
            {
                self.copied(source, self.offset)
            }
            (Mov | Movzx, &[source]) => {
                Some(resized(whole(source, LaneKind::Unsigned)?, self.spot, self.offset))
            }
            (Movsx | Movsxd, &[source]) => {
                Some(resized(whole(source, LaneKind::Signed)?, self.spot, self.offset))
            }
            (
                Add | Sub | Imul | And | Or | Xor | Shl | Shr | Sar | Shlx | Shrx | Sarx | Neg
                | Not | Inc | Dec,
                [_, ..],
            ) if self.offset == 0
                && instruction.op_count() > u32::from(instruction.mnemonic() == Imul) =>
            {
                Some(
                    sources
                        .iter()
                        .map(|&source| whole(source, LaneKind::Signed))
                        .collect::<Option<_>>()
                        .map_or(Flow::Mixed, Flow::Computed),
                )
            }
            _ => Some(Flow::Mixed),
        }
    }
}
