//! A register's lane type, inferred from the instructions that use it.

use std::collections::HashMap;

use iced_x86::{FlowControl, Instruction, MemorySize, OpKind};

use crate::lane::{LaneKind, LaneType};
use crate::x86::decode::{branch_target, register_uses};
use crate::x86::mvex;
use crate::x86::registers::register::Register;
use crate::x86::semantics::{Routing, Semantics};

/// How far from the current instruction a use still says something about a value.
const REACH: usize = 200;

/// A lane type, and whether the instruction really depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub lane_type: LaneType,
    pub is_firm: bool,
}

/// The lane type in which to show operand number `operand` before `instruction` runs.
pub fn operand_type(instruction: &Instruction, operand: u32) -> Option<Evidence> {
    // vpermi2 has its indices where its result will be.
    let has_indices =
        Semantics::of(instruction).routing() == Some(Routing::PermuteTwo { indices: 0 });
    evidence(instruction, operand, !has_indices)
}

/// The lane type with which `instruction` reads an operand, or with `as_result` leaves it.
pub(crate) fn evidence(
    instruction: &Instruction,
    operand: u32,
    as_result: bool,
) -> Option<Evidence> {
    let converted = mvex::converted_element(instruction);
    if let Some(element) = converted.filter(|_| instruction.op_kind(operand) == OpKind::Memory) {
        let kind = match element {
            MemorySize::Float16 => LaneKind::Float,
            _ if element.is_signed() => LaneKind::Signed,
            _ => LaneKind::Unsigned,
        };
        return Some(Evidence { lane_type: LaneType::new(kind, element.size())?, is_firm: true });
    }
    let semantics = Semantics::of(instruction);
    let lane_type =
        if as_result && operand == 0 { semantics.result } else { semantics.input(operand) }?;
    // Bit 0 of a string comparison's immediate makes its characters words.
    let has_words = compares_strings(instruction) && instruction.immediate8() & 1 == 1;
    let lane_type = if has_words { LaneType::U16 } else { lane_type };
    let is_masked = instruction.op_mask() != iced_x86::Register::None;
    let is_firm = is_masked || converted.is_some() || !semantics.is_untyped;
    (lane_type.kind() != LaneKind::Hex).then_some(Evidence { lane_type, is_firm })
}

#[rustfmt::skip]
fn compares_strings(instruction: &Instruction) -> bool {
    use iced_x86::Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Pcmpestri | Pcmpestri64 | Pcmpestrm | Pcmpestrm64 | Pcmpistri | Pcmpistrm
            | Vpcmpestri | Vpcmpestri64 | Vpcmpestrm | Vpcmpestrm64 | Vpcmpistri | Vpcmpistrm
    )
}

/// The type of the index register of a gather or scatter.
pub fn index_type(instruction: &Instruction) -> Option<LaneType> {
    let holds_pointers = instruction.memory_base() == iced_x86::Register::None
        && instruction.memory_index_scale() == 1;
    instruction.vsib().map(|is_64_bit| match is_64_bit {
        true if holds_pointers => LaneType::X64,
        true => LaneType::I64,
        false => LaneType::I32,
    })
}

fn is_vector(register: iced_x86::Register, number: u8) -> bool {
    register.is_vector_register() && register.number() == usize::from(number)
}

/// What `instruction` says about vector register `number`: as its result, or else as a source.
fn evidence_in(instruction: &Instruction, number: u8, as_result: bool) -> Option<Evidence> {
    if is_vector(instruction.memory_index(), number) {
        return index_type(instruction).map(|lane_type| Evidence { lane_type, is_firm: true });
    }
    let mut operands = (0..instruction.op_count()).filter(|&operand| {
        instruction.op_kind(operand) == OpKind::Register
            && is_vector(instruction.op_register(operand), number)
    });
    let operand = if as_result { operands.next() } else { operands.next_back() }?;
    evidence(instruction, operand, as_result)
}

/// Whether `instruction` reads vector register `number`, and whether it writes it.
fn touches(instruction: &Instruction, number: u8) -> (bool, bool) {
    let uses = register_uses(instruction);
    let uses = uses.iter().filter(|u| u.register.overlaps(Register::Vector { number, size: 64 }));
    uses.fold((false, false), |(reads, writes), u| (reads || u.reads, writes || u.writes))
}

/// The destination and source of a plain copy between vector registers.
fn copy_between_registers(instruction: &Instruction) -> Option<(u8, u8)> {
    let (to, from) = (instruction.op0_register(), instruction.op1_register());
    let is_copy =
        instruction.op_count() == 2 && to.is_vector_register() && from.is_vector_register();
    is_copy.then(|| (to.number() as u8, from.number() as u8))
}

/// The lane type of the value that vector register `number` holds just before `code[current]`
/// runs. The next use of the value decides, and else the instruction that made it. `code` is the
/// surrounding function, in order of address.
pub fn register_type(code: &[Instruction], current: usize, number: u8) -> Option<Evidence> {
    let mut weak = None;
    let mut firm = |evidence: Option<Evidence>| {
        weak = weak.or(evidence);
        evidence.filter(|evidence| evidence.is_firm)
    };
    next_use(code, current, number, &mut firm)
        .or_else(|| last_use(code.get(..current)?, number, &mut firm))
        .or(weak)
}

/// Passes firm evidence on, and keeps the first weak one as a fallback.
type Filter<'a> = &'a mut dyn FnMut(Option<Evidence>) -> Option<Evidence>;

fn next_use(code: &[Instruction], mut at: usize, number: u8, firm: Filter) -> Option<Evidence> {
    let mut holders = vec![number];
    for _ in 0..REACH {
        let instruction = code.get(at)?;
        let mut copied_to = None;
        for holder in holders.clone() {
            let (reads, writes) = touches(instruction, holder);
            if reads {
                if let Some(evidence) = firm(evidence_in(instruction, holder, false)) {
                    return Some(evidence);
                }
                copied_to = copy_between_registers(instruction).map(|(to, _)| to);
            }
            holders.retain(|&other| other != holder || !writes);
        }
        holders.extend(copied_to);
        at = match instruction.flow_control() {
            _ if holders.is_empty() => return None,
            FlowControl::Next | FlowControl::ConditionalBranch => at + 1,
            FlowControl::UnconditionalBranch => {
                code.binary_search_by_key(&branch_target(instruction)?, Instruction::ip).ok()?
            }
            _ => return None,
        };
    }
    None
}

fn last_use(before: &[Instruction], mut number: u8, firm: Filter) -> Option<Evidence> {
    for instruction in before.iter().rev().take(REACH) {
        // Any vector register may come back from a call with a new meaning.
        if matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall) {
            return None;
        }
        let Some(evidence) = evidence_in(instruction, number, true) else { continue };
        if let Some(evidence) = firm(Some(evidence)) {
            return Some(evidence);
        }
        if touches(instruction, number).1 {
            number = copy_between_registers(instruction)?.1;
        }
    }
    None
}

/// Where unoptimised code keeps a value: a register, or memory by its base, index and offset.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(usize),
    Slot([iced_x86::Register; 2], u64),
}

fn holder(instruction: &Instruction, operand: u32) -> Option<Holder> {
    match instruction.op_kind(operand) {
        OpKind::Register if instruction.op_register(operand).is_vector_register() => {
            Some(Holder::Register(instruction.op_register(operand).number()))
        }
        OpKind::Memory if !instruction.is_vsib() => Some(Holder::Slot(
            [instruction.memory_base(), instruction.memory_index()],
            instruction.memory_displacement64(),
        )),
        _ => None,
    }
}

fn new_value(made_as: &mut Vec<Option<LaneType>>, lane_type: Option<LaneType>) -> usize {
    made_as.push(lane_type);
    made_as.len() - 1
}

/// The lane type with which `code` uses a vector in memory. `is_slot` says whether an
/// instruction's memory operand is that vector. Unoptimised code copies a value through several
/// slots before it computes with it, so copies are followed both ways.
pub fn slot_type(code: &[Instruction], is_slot: impl Fn(&Instruction) -> bool) -> Option<LaneType> {
    // Each value has a number. A copy shares that of its source.
    let mut held: HashMap<Holder, usize> = HashMap::new();
    let (mut made_as, mut used_as) = (Vec::<Option<LaneType>>::new(), HashMap::new());
    let mut in_slot = Vec::new();
    for instruction in code {
        let mut value_in =
            |holder| *held.entry(holder).or_insert_with(|| new_value(&mut made_as, None));
        let operands: Vec<_> = (0..instruction.op_count())
            .filter_map(|n| Some((n, holder(instruction, n)?)))
            .collect();
        if !operands.iter().any(|operand| matches!(operand.1, Holder::Register(_))) {
            continue;
        }
        let firm =
            |operand| operand_type(instruction, operand).filter(|e| e.is_firm).map(|e| e.lane_type);
        if let Some(lane_type) = index_type(instruction) {
            used_as
                .entry(value_in(Holder::Register(instruction.memory_index().number())))
                .or_insert(lane_type);
        }
        let mut last_source = None;
        for &(operand, source) in operands.iter().filter(|operand| operand.0 > 0) {
            let value = *last_source.insert(value_in(source));
            in_slot.extend(
                (matches!(source, Holder::Slot(..)) && is_slot(instruction)).then_some(value),
            );
            if let Some(lane_type) = firm(operand) {
                used_as.entry(value).or_insert(lane_type);
            }
        }
        let Some(&(0, result)) = operands.first() else { continue };
        let copied = last_source.filter(|_| instruction.op_count() == 2 && firm(0).is_none());
        let value = copied.unwrap_or_else(|| new_value(&mut made_as, firm(0)));
        in_slot
            .extend((matches!(result, Holder::Slot(..)) && is_slot(instruction)).then_some(value));
        held.insert(result, value);
    }
    let used = in_slot.iter().find_map(|value| used_as.get(value).copied());
    used.or_else(|| in_slot.iter().find_map(|&value| made_as[value]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x86::decode::instructions;

    fn inferred(hex: &str, current: usize, number: u8) -> String {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let bytes: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect();
        let code: Vec<_> = instructions(&bytes, 0).collect();
        register_type(&code, current, number).map_or("none".into(), |e| e.lane_type.to_string())
    }

    #[test]
    fn a_gather_types_its_index_and_its_result() {
        // vmovdqu64 zmm1, [rsi]; vgatherdps zmm0{k1}, [rdi+zmm1*4]; ret
        let code = "62f1fe486f0e62f27d4992048fc3";
        assert_eq!([inferred(code, 1, 1), inferred(code, 1, 0)], ["i32", "f32"]);
        assert_eq!([inferred(code, 2, 1), inferred(code, 2, 0)], ["i32", "f32"]);
        assert_eq!(inferred(code, 1, 7), "none");
    }

    #[test]
    fn a_conversion_changes_the_type() {
        // vcvttps2dq zmm0, zmm0; ret
        let code = "62f17e485bc0c3";
        assert_eq!([inferred(code, 0, 0), inferred(code, 1, 0)], ["f32", "i32"]);
    }

    #[test]
    fn copies_are_followed_and_do_not_decide() {
        // vmovaps zmm1, zmm0; vaddpd zmm2, zmm1, zmm1; vmovaps zmm3, zmm2; ret
        let code = "62f17c4828c862f1f54858d162f17c4828dac3";
        assert_eq!([inferred(code, 0, 0), inferred(code, 3, 3)], ["f64", "f64"]);
    }
}
