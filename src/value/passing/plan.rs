//! The registers and stack slots that one reading of the ABI gives to a call.

use std::ops::Range;

use lanedb_arch::register::{General, Register};

use crate::lang::{self, Feature};
use crate::symbols::Language;
use crate::types::{Class, Compiler, Dialect, FieldPlace, Kind, Type, Variants};

/// Bytes of a value, and the register and offset that hold them.
pub type Slot = (Range<usize>, Register, usize);

/// Where an argument goes.
#[derive(Clone, PartialEq)]
pub enum Home {
    Registers(Vec<Slot>),
    /// At this offset above the return address.
    Stack(u64),
}

/// The types of a call.
pub struct Call<'a> {
    pub language: Language,
    pub arguments: &'a [Type],
    /// How many arguments come before a `...`.
    pub named: usize,
    pub result: &'a Type,
}

/// One way in which a function may have been compiled.
#[derive(Clone, Copy)]
pub struct Convention {
    pub dialect: Dialect,
    /// The size of the function's vector registers. With clang and a `target` attribute, they may
    /// be wider than the vectors that its unit passes in registers.
    pub register_size: u64,
    /// Whether structs are packed even where their layout does not show it.
    pub has_packed_structs: bool,
}

/// Where everything of a call goes.
#[derive(Clone, PartialEq)]
pub struct Plan {
    pub arguments: Vec<Home>,
    /// `None` if the caller passes the address of room for it, in rdi.
    pub result: Option<Vec<Slot>>,
    /// A variadic function is told this.
    pub vectors_taken: u8,
    /// Whether clang has put an `__int128` on the stack, as its versions do in different ways.
    pub(super) spills_wide_integer: bool,
}

impl Plan {
    /// `None` if there is no telling where an argument goes.
    pub fn of(call: &Call, convention: Convention) -> Option<Self> {
        use General::*;
        let result = match call.result.kind() {
            Kind::Void => Some(Vec::new()),
            _ => result_words(call, convention).and_then(|words| {
                let mut free = FreeRegisters { integers: &[Rax, Rdx], vectors: 0..4, x87: 0..2 };
                free.take(&words, call.result.size().min(convention.register_size))
            }),
        };
        let integers = &[Rdi, Rsi, Rdx, Rcx, R8, R9][usize::from(result.is_none())..];
        let mut free = FreeRegisters { integers, vectors: 0..8, x87: 0..0 };
        let (mut arguments, mut stack_size) = (Vec::new(), 0_u64);
        let (mut spills_wide_integer, mut has_lost_register) = (false, false);
        for (index, ty) in call.arguments.iter().enumerate() {
            let is_wide_extra = index >= call.named && ty.size() > 16;
            let words = words(ty, call.language, convention.dialect).filter(|_| !is_wide_extra);
            let has = |class| words.iter().flatten().any(|word| word.1 == class);
            // clang still counts on the register, and splits such a struct.
            if has_lost_register && has(Class::Integer) && has(Class::Vector) {
                return None;
            }
            if let Some(slots) = words.and_then(|words| free.take(&words, ty.size())) {
                arguments.push(Home::Registers(slots));
                continue;
            }
            let is_wide_integer = ty.size() == 16 && matches!(ty.kind(), Kind::Integer { .. });
            if convention.dialect.compiler == Compiler::Clang
                && is_wide_integer
                && ty.member_pointer().is_none()
            {
                spills_wide_integer = true;
                has_lost_register |= !std::mem::take(&mut free.integers).is_empty();
            }
            let is_packed = convention.has_packed_structs && ty.record().is_some();
            let offset = stack_size.checked_next_multiple_of(if is_packed {
                8
            } else {
                ty.stack_alignment()
            })?;
            stack_size = offset.checked_add(ty.size())?.checked_next_multiple_of(8)?;
            arguments.push(Home::Stack(offset));
        }
        let vectors_taken = free.vectors.start;
        Some(Self { arguments, result, vectors_taken, spills_wide_integer })
    }

    /// The registers that the caller sets.
    pub(super) fn inputs(&self) -> impl Iterator<Item = Register> {
        let room = self.result.is_none().then_some(General::Rdi.into());
        self.arguments.iter().flat_map(Home::registers).chain(room)
    }

    /// The registers that hold the result.
    pub(super) fn outputs(&self) -> impl Iterator<Item = Register> {
        self.result.iter().flatten().map(|slot| slot.1)
    }
}

impl Home {
    pub(super) fn registers(&self) -> impl Iterator<Item = Register> {
        let slots = if let Self::Registers(slots) = self { &slots[..] } else { &[] };
        slots.iter().map(|slot| slot.1)
    }
}

/// The registers that are still free for a call's arguments, or for its result.
#[derive(Clone)]
struct FreeRegisters {
    integers: &'static [General],
    vectors: Range<u8>,
    x87: Range<u8>,
}

impl FreeRegisters {
    /// Takes registers for all of a value, or none.
    fn take(&mut self, words: &[Word], vector_size: u64) -> Option<Vec<Slot>> {
        let (mut rest, mut slots) = (self.clone(), Vec::<Slot>::new());
        let size = vector_size.clamp(16, 64).next_power_of_two() as u8;
        for (bytes, class) in words {
            let (register, offset) = match (class, slots.last()) {
                (Class::Padding, _) => continue,
                (Class::Integer, _) => ((*rest.integers.split_off_first()?).into(), 0),
                (Class::VectorUp | Class::X87Up, Some(&(_, register, offset)))
                    if offset + 8 < register.size() =>
                {
                    (register, offset + 8)
                }
                (Class::X87, _) => (Register::X87(rest.x87.next()?), 0),
                _ => (Register::Vector { number: rest.vectors.next()?, size }, 0),
            };
            let fitting = bytes.len().min(register.size().checked_sub(offset)?);
            slots.push((bytes.start..bytes.start + fitting, register, offset));
        }
        *self = rest;
        Some(slots)
    }
}

/// A part of a value that takes a register, or a further word of one.
type Word = (Range<usize>, Class);

pub(super) fn follows_system_abi(language: Language) -> bool {
    !lang::rules(language).has(Feature::UnstableAbi)
}

fn in_words(ty: &Type, classes: impl IntoIterator<Item = Class>) -> Vec<Word> {
    let size = ty.size() as usize;
    (0..size).step_by(8).map(|at| at..size.min(at + 8)).zip(classes).collect()
}

fn result_words(call: &Call, convention: Convention) -> Option<Vec<Word>> {
    let (ty, dialect) = (call.result, convention.dialect);
    // clang returns a bare vector in several registers if one is too narrow.
    if dialect.compiler == Compiler::Clang && ty.lanes().is_some() && ty.size() >= 8 {
        let classes = [Class::Vector].into_iter().chain(std::iter::repeat(Class::VectorUp));
        return Some(in_words(ty, classes));
    }
    words(ty, call.language, dialect)
}

fn words(ty: &Type, language: Language, dialect: Dialect) -> Option<Vec<Word>> {
    match follows_system_abi(language) || ty.is_scalar() {
        true => Some(in_words(ty, ty.classes(dialect)?)),
        false => rust_words(ty),
    }
}

/// Rust gives a register to each of up to two scalars.
pub(super) fn rust_words(ty: &Type) -> Option<Vec<Word>> {
    if let Some(variants) = ty.record()?.variants() {
        return enum_words(variants);
    }
    let word = |(offset, leaf): (u64, Type)| {
        let class = if leaf.float_format().is_some() { Class::Vector } else { Class::Integer };
        (leaf.is_scalar() && leaf.size() <= 8)
            .then(|| (offset as usize..(offset + leaf.size()) as usize, class))
    };
    let has_array = ty.record().is_none_or(|record| {
        record.is_union()
            || record.fields().iter().any(|field| matches!(field.ty().kind(), Kind::Array(_)))
    });
    let mut words: Vec<_> =
        ty.leaves(2).filter(|_| !has_array)?.into_iter().map(word).collect::<Option<_>>()?;
    words.sort_by_key(|word| word.0.start);
    Some(words)
}

/// An enum counts as scalars if its tag lies within its only data, or if all its data is one scalar
/// at one place.
fn enum_words(variants: &Variants) -> Option<Vec<Word>> {
    let tag = variants.discriminant.as_ref()?;
    let FieldPlace::Bytes(start) = tag.place else { return None };
    let tag = (start as usize..(start + tag.ty().size()) as usize, Class::Integer);
    let mut data: Vec<_> =
        variants.all.iter().map(|it| rust_words(&it.1.ty())).collect::<Option<_>>()?;
    data.retain(|words| !words.is_empty());
    let first = data.first()?;
    if first.contains(&tag) {
        return (data.len() == 1).then(|| first.clone());
    }
    let is_pair = first.len() == 1 && tag.0.end <= first[0].0.start;
    (is_pair && data.iter().all(|words| words == first)).then(|| vec![tag, first[0].clone()])
}
