//! How the System V x86-64 ABI classifies a type, as gcc and clang each read it.

use std::ops::Range;

use super::{DEEPEST_TYPE, Field, FieldPlace, FloatFormat, Kind, Record, Type, constant, is_set};
use crate::symbols::{Die, Language};

/// A damaged type may hold itself many times over.
const MOST_PARTS: usize = 64 * DEEPEST_TYPE;

/// The kind of register that takes eight bytes of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Padding,
    Integer,
    Vector,
    /// More of the vector register before it.
    VectorUp,
    X87,
    X87Up,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    Clang,
}

/// Which holes of a struct are unnamed bit-fields. gcc passes those as integers, and leaves them
/// out of the debug information.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnnamedBits {
    /// Those that no alignment accounts for.
    InOddHoles,
    Nowhere,
    /// Any that shares eight bytes with a member.
    InSharedWords,
}

/// What a type's classes depend on, besides the type.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub compiler: Compiler,
    /// The size of the widest vector that goes in a register.
    pub widest_vector: u64,
    pub unnamed_bits: UnnamedBits,
}

impl Type {
    /// The class of each eight bytes, or `None` for a type that goes in memory.
    pub fn classes(&self, dialect: Dialect) -> Option<Vec<Class>> {
        use Class::*;
        if matches!(self.kind(), Kind::Complex(it) if it.float_format() == Some(FloatFormat::X87)) {
            return Some(vec![X87, X87Up, X87, X87Up]);
        }
        if self.size() > dialect.widest_vector || self.is_passed_by_reference() {
            return None;
        }
        let classes = vec![Padding; self.size().div_ceil(8) as usize];
        let mut classifier = Classifier { dialect, classes, parts: 0 };
        classifier.add(self, 0, 0)?;
        let mut classes = classifier.classes;
        // In a union, another member may have taken one half.
        match classes[..] {
            [X87, X87Up] => {}
            [X87, _] | [_, X87Up] => return None,
            [Integer, VectorUp] => classes[1] = Vector,
            [Vector, ref rest @ ..] if rest.iter().all(|&it| it == VectorUp) => {}
            [_, _, _, ..] => return None,
            _ => {}
        }
        Some(classes)
    }

    /// The alignment of an argument on the stack.
    pub fn stack_alignment(&self) -> u64 {
        let mut widest = 8;
        self.without_aliases().visit_stored(|ty| {
            let fields = ty.record().into_iter().flat_map(Record::stored_fields);
            widest = fields.filter_map(stated_alignment).fold(widest, u64::max);
            true
        });
        let alignment = widest.max(self.without_aliases().alignment());
        // Only a packed struct has a size that is no multiple of its members' alignment.
        let is_packed = self.record().is_some() && !self.size().is_multiple_of(alignment);
        if is_packed { 8 } else { alignment.next_power_of_two() }
    }

    /// Whether it is a C function without a prototype, which takes a `float` as a `double`.
    pub fn promotes_arguments(&self) -> bool {
        self.without_aliases().die().is_some_and(|die| {
            die.language() == Language::C
                && !die.origins().any(|it| is_set(it, gimli::DW_AT_prototyped))
        })
    }
}

/// The parameters of a function, with those that gcc groups in a pack.
pub fn parameters_of(function: Die<'_>) -> impl Iterator<Item = Die<'_>> {
    let unpacked = function.children().flat_map(|child| {
        let is_pack = child.tag() == gimli::DW_TAG_GNU_formal_parameter_pack;
        [child].into_iter().chain(is_pack.then(|| child.children()).into_iter().flatten())
    });
    unpacked.filter(|child| child.tag() == gimli::DW_TAG_formal_parameter)
}

fn stated_alignment(field: &Field) -> Option<u64> {
    constant(field.die(), gimli::DW_AT_alignment, false).map(|it| it.clamp(1, 1 << 16) as u64)
}

/// Merges the parts of a value into its classes. `None` from a method sends it to memory.
struct Classifier {
    dialect: Dialect,
    classes: Vec<Class>,
    parts: usize,
}

impl Classifier {
    fn add(&mut self, ty: &Type, offset: u64, depth: usize) -> Option<()> {
        self.parts += 1;
        if depth > DEEPEST_TYPE || self.parts > MOST_PARTS || offset > 64 || ty.size() > 64 {
            return None;
        }
        let is_gcc = self.dialect.compiler == Compiler::Gcc;
        match ty.kind() {
            Kind::Record(record) => self.add_record(ty, record, offset, depth + 1),
            Kind::Complex(part) => {
                self.add(part, offset, depth + 1)?;
                self.add(part, offset + part.size(), depth + 1)
            }
            Kind::Array(array) => match array.count {
                None => is_gcc.then_some(()),
                // gcc gives an empty array the rest of the word that it starts in.
                Some(0) if is_gcc && !offset.is_multiple_of(8) => {
                    let is_float = array.element.float_format().is_some();
                    self.merge(offset / 8, if is_float { Class::Vector } else { Class::Integer })
                }
                Some(count) => (0..count).try_for_each(|index| {
                    self.add(&array.element, offset + index * array.element.size(), depth + 1)
                }),
            },
            _ => self.add_scalar(ty, offset),
        }
    }

    fn add_scalar(&mut self, ty: &Type, offset: u64) -> Option<()> {
        let is_member_pointer = ty.member_pointer().is_some();
        let alignment = if is_member_pointer { 8 } else { ty.size().next_power_of_two() };
        let (first, rest) = match ty.kind() {
            _ if !offset.is_multiple_of(alignment) => return None,
            Kind::Float(FloatFormat::X87) => (Class::X87, Class::X87Up),
            Kind::Vector { lane, .. }
                if ty.size() == 8 && lane.float_format() == Some(FloatFormat::Double) =>
            {
                return None;
            }
            Kind::Vector { .. } if ty.size() < 8 => (Class::Integer, Class::Integer),
            Kind::Float(_) | Kind::Vector { .. } => (Class::Vector, Class::VectorUp),
            _ => (Class::Integer, Class::Integer),
        };
        (0..ty.size().div_ceil(8)).try_for_each(|word| {
            self.merge(offset / 8 + word, if word == 0 { first } else { rest })
        })
    }

    fn add_record(&mut self, ty: &Type, record: &Record, offset: u64, depth: usize) -> Option<()> {
        if record.is_declaration() || record.variants().is_some() {
            return None;
        }
        // In bits, from the start of the whole value.
        let (start, mut end) = (8 * offset, 8 * offset);
        for field in record.stored_fields() {
            let member = field.ty();
            let (bits, alignment) = match field.place {
                FieldPlace::Bytes(at) if at <= 64 => {
                    // clang overlooks a long array beside a wide vector.
                    let is_overlooked = self.dialect.compiler == Compiler::Clang
                        && record.is_union()
                        && member.size() > 16
                        && matches!(member.kind(), Kind::Array(it) if it.count != Some(1));
                    if !is_overlooked {
                        self.add(&member, offset + at, depth)?;
                    }
                    let first = start + 8 * at;
                    let alignment = stated_alignment(field).unwrap_or_else(|| member.alignment());
                    (first..first + 8 * member.size(), alignment)
                }
                FieldPlace::Bits { first, count } if first <= 8 * 64 => {
                    let bits = start + first..start + first + u64::from(count);
                    self.add_bits(bits.clone())?;
                    (bits, member.size())
                }
                _ => return None,
            };
            self.add_hole(end..bits.start, alignment)?;
            end = end.max(bits.end);
        }
        // An empty class has a byte of its own.
        let is_empty_class = end == start && ty.size() == 1 && ty.language() != Language::C;
        if is_empty_class {
            Some(())
        } else {
            self.add_hole(end..start + 8 * ty.size(), ty.alignment())
        }
    }

    /// `alignment` is that of what follows the hole.
    fn add_hole(&mut self, bits: Range<u64>, alignment: u64) -> Option<()> {
        let is_filled = match self.dialect.unnamed_bits {
            UnnamedBits::InOddHoles => bits.end.saturating_sub(bits.start) / 8 >= alignment,
            UnnamedBits::Nowhere => false,
            UnnamedBits::InSharedWords => {
                // gcc may read a register for a word of mere padding, so that proves nothing.
                let edges = [bits.start, bits.end].into_iter().filter(|it| !it.is_multiple_of(64));
                return edges
                    .filter(|_| !bits.is_empty())
                    .try_for_each(|it| self.merge(it / 64, Class::Integer));
            }
        };
        if is_filled { self.add_bits(bits) } else { Some(()) }
    }

    fn add_bits(&mut self, bits: Range<u64>) -> Option<()> {
        let words = if bits.is_empty() { 0..0 } else { bits.start / 64..bits.end.div_ceil(64) };
        words.into_iter().try_for_each(|word| self.merge(word, Class::Integer))
    }

    fn merge(&mut self, word: u64, new: Class) -> Option<()> {
        let class = self.classes.get_mut(word as usize)?;
        *class = match (*class, new) {
            (old, _) if old == new || old == Class::Padding => new,
            (Class::Integer, _) | (_, Class::Integer) => Class::Integer,
            (Class::X87 | Class::X87Up, _) | (_, Class::X87 | Class::X87Up) => return None,
            _ => Class::Vector,
        };
        Some(())
    }
}
