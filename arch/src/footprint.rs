//! How a vector instruction's memory operand is cut into lanes, apart from any register values.

use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind, Register as Iced};

use crate::access::{Shape, mask_register};
use crate::decode::mnemonic;
use crate::mvex::{self, is_mvex};

/// Instructions whose lanes may take any element of memory, so that all of it is always read.
#[rustfmt::skip]
const READ_WHOLE: [&str; 22] = [
    "valign", "vdbpsadbw", "vgf2p8affine", "vinsert", "vmovddup", "vmovshdup", "vmovsldup",
    "vcvtne2", "vpack", "vpalignr", "vpconflict", "vperm", "vpmaddubsw", "vpmaddwd",
    "vpmultishift", "vpshufb", "vpshufd", "vpshufhw", "vpshuflw", "vpunpck", "vshuf", "vunpck",
];

/// What the mask means for memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masking {
    /// A disabled lane is neither accessed nor checked.
    Protects,
    /// A disabled lane is not written, but faults all the same.
    OnlySelects,
    /// The mask applies to the result alone.
    Ignored,
}

pub struct Footprint {
    pub shape: Shape,
    pub element_size: u64,
    /// How many elements memory has. With fewer than `lanes`, they repeat.
    pub elements: u64,
    pub lanes: u64,
    pub masking: Masking,
}

impl Footprint {
    /// `None` for an instruction that treats memory as one unmasked value.
    pub fn of(instruction: &Instruction) -> Option<Self> {
        let (name, size) = (mnemonic(instruction), instruction.memory_size());
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let registers = (0..instruction.op_count()).map(|operand| instruction.op_register(operand));
        if !registers
            .clone()
            .any(|register| register.is_vector_register() || register.is_k() || register.is_mm())
        {
            return None;
        }
        if is_mvex(instruction) {
            return Some(mvex::footprint(instruction));
        }
        let (bytes, full) = (size.size() as u64, instruction.op_code().memory_size());
        let element_size = match () {
            _ if instruction.is_broadcast() => bytes,
            // These masks have a bit for each result, and not for each factor.
            _ if starts(&["vpdp"]) => 4,
            _ if starts(&["vpmuldq", "vpmuludq"]) => 8,
            _ if name.contains("maskmovdqu") => 1,
            _ => (full.element_size() as u64).min(bytes).max(1),
        };
        let elements = (bytes / element_size).max(1);
        let (shape, lanes) = match () {
            _ if instruction.is_broadcast() => (Shape::Broadcast, full.size() as u64 / bytes),
            _ if name.contains("broadcast") || name.contains("bcstne") => {
                (Shape::Broadcast, instruction.op0_register().size() as u64 / element_size)
            }
            _ if name.contains("compress") || name.contains("expand") => (Shape::Packed, elements),
            _ if elements > 1 && !is_shift_count(instruction, &name) => {
                (Shape::Contiguous, elements)
            }
            _ => {
                let masking = if is_shift_count(instruction, &name) || starts(&READ_WHOLE) {
                    Masking::Ignored
                } else {
                    Masking::Protects
                };
                return Some(Self {
                    shape: Shape::Scalar,
                    element_size: bytes.max(1),
                    elements: 1,
                    lanes: 1,
                    masking,
                });
            }
        };
        let masking = match () {
            _ if mask_register(instruction).is_none() => Masking::Protects,
            _ if starts(&["vextract", "maskmovdqu", "vmaskmovdqu"]) => Masking::OnlySelects,
            _ if starts(&READ_WHOLE) && !starts(&["vpshufbit"]) => Masking::Ignored,
            _ => Masking::Protects,
        };
        Some(Self { shape, element_size, elements, lanes: lanes.clamp(1, 64), masking })
    }
}

/// Whether memory holds the one count by which all lanes are shifted.
fn is_shift_count(instruction: &Instruction, name: &str) -> bool {
    let name = name.trim_start_matches('v');
    name.len() == 5
        && ["psll", "psrl", "psra"].contains(&&name[..4])
        && instruction.op_kind(instruction.op_count() - 1) == OpKind::Memory
}

/// What the address of the instruction's memory operand must be a multiple of.
pub fn alignment(instruction: &Instruction, writes: bool) -> u64 {
    use Mnemonic::*;
    let size = instruction.memory_size().size() as u64;
    let uses_xmm = (0..instruction.op_count())
        .any(|operand| (Iced::XMM0..=Iced::XMM15).contains(&instruction.op_register(operand)));
    match instruction.mnemonic() {
        _ if is_mvex(instruction) => size.max(1),
        Vmovaps | Vmovapd | Vmovdqa | Vmovdqa32 | Vmovdqa64 | Vmovntps | Vmovntpd | Vmovntdq
        | Vmovntdqa | Cmpxchg16b => size,
        Fxsave | Fxsave64 | Fxrstor | Fxrstor64 => 16,
        Xsave | Xsave64 | Xsavec | Xsavec64 | Xsaveopt | Xsaveopt64 | Xrstor | Xrstor64 => 64,
        Movdir64b if writes => 64,
        Movups | Movupd | Movdqu | Lddqu | Maskmovdqu | Pcmpestri | Pcmpestri64 | Pcmpestrm
        | Pcmpestrm64 | Pcmpistri | Pcmpistrm => 1,
        Cvtpd2pi | Cvttpd2pi => 16,
        // Without a VEX prefix, SSE wants every other whole vector aligned.
        _ if instruction.encoding() == EncodingKind::Legacy && size == 16 && uses_xmm => 16,
        _ => 1,
    }
}
