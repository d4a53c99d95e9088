//! Structs, classes, unions and Rust's enums. Members are read when first needed, which also
//! ends the recursion of a type that points to itself.

use std::cell::{OnceCell, RefCell};
use std::rc::{Rc, Weak};

use gimli::AttributeValue;
use rustc_hash::FxHashSet;

use super::dwarf::{constant, is_set};
use super::{DEEPEST_TYPE, Kind, Node, Type};
use crate::symbols::{Die, OwnedDie};

pub struct Record {
    die: OwnedDie,
    fields: OnceCell<Vec<Field>>,
    variants: OnceCell<Option<Variants>>,
}

/// Where a member is.
#[derive(Clone, Copy)]
pub enum FieldPlace {
    Bytes(u64),
    Bits {
        first: u64,
        count: u32,
    },
    /// A virtual base, found by an expression of its entry.
    Computed,
    Static,
}

/// A data member or a base class.
#[derive(Clone)]
pub struct Field {
    die: OwnedDie,
    /// Empty for a base class, and for an anonymous struct or union.
    pub name: Rc<str>,
    /// Weak, or a record that points to itself would never be freed, nor would its image.
    ty: RefCell<Weak<Node>>,
    pub place: FieldPlace,
    pub is_base: bool,
}

/// The alternatives of a Rust enum.
pub struct Variants {
    pub discriminant: Option<Field>,
    /// Each with the discriminant's bits that select it. One without them is the default.
    pub all: Vec<(Option<u128>, Field)>,
}

impl Record {
    pub(super) fn new(die: Die) -> Self {
        Self { die: die.into(), fields: OnceCell::new(), variants: OnceCell::new() }
    }

    pub fn die(&self) -> Die<'_> {
        self.die.get()
    }

    /// Whether this unit knows only its name.
    pub fn is_declaration(&self) -> bool {
        is_set(self.die(), gimli::DW_AT_declaration)
    }

    pub fn is_union(&self) -> bool {
        self.die().tag() == gimli::DW_TAG_union_type
    }

    pub fn fields(&self) -> &[Field] {
        self.fields.get_or_init(|| self.die().children().filter_map(Field::read).collect())
    }

    /// The fields that each value has, as opposed to static ones.
    pub fn stored_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields().iter().filter(|field| !matches!(field.place, FieldPlace::Static))
    }

    /// Without the virtual table's pointer, and the bases that hold nothing.
    pub fn shown_fields(&self) -> impl Iterator<Item = &Field> {
        self.stored_fields()
            .filter(|it| !(it.is_virtual_table() || it.is_base && it.ty().is_empty_class()))
    }

    pub fn variants(&self) -> Option<&Variants> {
        let read = || {
            let part =
                self.die().children().find(|child| child.tag() == gimli::DW_TAG_variant_part)?;
            let discriminant = part.reference(gimli::DW_AT_discr).and_then(Field::read);
            let is_signed =
                discriminant.as_ref().is_some_and(|it| it.ty().integer_signedness() == Some(true));
            let variant = |die: Die| {
                // LLVM gives a negative discriminant no more bytes than it needs.
                let signed = die.attr(gimli::DW_AT_discr_value).and_then(|it| it.sdata_value());
                let value = (signed.filter(|_| is_signed).map(i128::from))
                    .or_else(|| constant(die, gimli::DW_AT_discr_value, false));
                Some((value.map(|bits| bits as u128), die.children().find_map(Field::read)?))
            };
            let all = part
                .children()
                .filter(|child| child.tag() == gimli::DW_TAG_variant)
                .filter_map(variant)
                .collect();
            Some(Variants { discriminant, all })
        };
        self.variants.get_or_init(read).as_ref()
    }

    /// The type that the template's type parameter at `index` stands for.
    pub fn type_argument(&self, index: usize) -> Option<Type> {
        let mut parameters = self
            .die()
            .children()
            .flat_map(|child| {
                let is_pack = child.tag() == gimli::DW_TAG_GNU_template_parameter_pack;
                [child].into_iter().chain(is_pack.then(|| child.children()).into_iter().flatten())
            })
            .filter(|child| child.tag() == gimli::DW_TAG_template_type_parameter);
        Some(Type::of(parameters.nth(index)?))
    }

    /// The template's first argument that is a number.
    pub fn value_argument(&self) -> Option<u64> {
        let parameter = self
            .die()
            .children()
            .find(|child| child.tag() == gimli::DW_TAG_template_value_parameter)?;
        constant(parameter, gimli::DW_AT_const_value, false).map(|value| value as u64)
    }

    pub fn methods(&self) -> impl Iterator<Item = Die<'_>> {
        self.die().children().filter(|child| child.tag() == gimli::DW_TAG_subprogram)
    }
}

impl Field {
    pub fn die(&self) -> Die<'_> {
        self.die.get()
    }

    pub fn ty(&self) -> Type {
        let known = self.ty.borrow().upgrade();
        known.map(Type).unwrap_or_else(|| {
            let ty = Type::of(self.die());
            self.ty.replace(Rc::downgrade(&ty.0));
            ty
        })
    }

    /// Rust calls a tuple's members __0, __1 and so on.
    pub fn is_named(&self, name: &str) -> bool {
        *self.name == *name
            || self.name.strip_prefix("__") == Some(name) && name.parse::<u32>().is_ok()
    }

    fn read(die: Die) -> Option<Self> {
        let tag = die.tag();
        if !matches!(tag, gimli::DW_TAG_member | gimli::DW_TAG_inheritance | gimli::DW_TAG_variable)
        {
            return None;
        }
        let number = |name| constant(die, name, false).map(|value| value as u64);
        let bytes = number(gimli::DW_AT_data_member_location).unwrap_or(0);
        let place =
            match (number(gimli::DW_AT_bit_size), die.attr(gimli::DW_AT_data_member_location)) {
                _ if tag == gimli::DW_TAG_variable || is_set(die, gimli::DW_AT_declaration) => {
                    FieldPlace::Static
                }
                (_, Some(AttributeValue::Exprloc(_) | AttributeValue::Block(_))) => {
                    FieldPlace::Computed
                }
                (Some(count), _) => {
                    // Before DWARF 5, bits were counted from the top of the storage unit.
                    let from_top = constant(die, gimli::DW_AT_bit_offset, false).map(|offset| {
                        let unit_end = bytes
                            .wrapping_add(
                                number(gimli::DW_AT_byte_size)
                                    .unwrap_or_else(|| Type::of(die).size()),
                            )
                            .wrapping_mul(8);
                        unit_end.wrapping_sub(offset as u64).wrapping_sub(count)
                    });
                    let first = number(gimli::DW_AT_data_bit_offset)
                        .or(from_top)
                        .unwrap_or(bytes.wrapping_mul(8));
                    FieldPlace::Bits { first, count: count.min(120) as u32 }
                }
                _ => FieldPlace::Bytes(bytes),
            };
        Some(Self {
            die: die.into(),
            name: die.name().unwrap_or_default().into(),
            ty: RefCell::default(),
            place,
            is_base: tag == gimli::DW_TAG_inheritance,
        })
    }

    /// Whether it is the hidden pointer to a C++ class's virtual table.
    pub fn is_virtual_table(&self) -> bool {
        self.name.starts_with("_vptr")
    }
}

impl Type {
    /// Whether it is known to have no data members, of its own or of a base.
    fn is_empty_class(&self) -> bool {
        let mut is_empty = true;
        self.visit_stored(|ty| {
            is_empty &= ty.record().is_some_and(|record| {
                !record.is_declaration() && record.stored_fields().all(|it| it.is_base)
            });
            is_empty
        });
        is_empty
    }

    /// The scalars and vectors that a value is made of, each with its offset. `None` if there are
    /// more than `limit`, or if that cannot be told from the type alone.
    pub fn leaves(&self, limit: usize) -> Option<Vec<(u64, Type)>> {
        let (mut leaves, mut waiting) = (Vec::new(), vec![(0_u64, self.clone())]);
        for _ in 0..DEEPEST_TYPE * limit {
            let Some((offset, ty)) = waiting.pop() else { return Some(leaves) };
            match ty.kind() {
                Kind::Record(record) if record.is_declaration() || record.variants().is_some() => {
                    return None;
                }
                Kind::Record(record) => {
                    for field in record.stored_fields().collect::<Vec<_>>().into_iter().rev() {
                        waiting.push(match field.place {
                            FieldPlace::Bytes(at) => (offset.wrapping_add(at), field.ty()),
                            FieldPlace::Bits { first, .. } => {
                                (offset.wrapping_add(first / 8), Type::character())
                            }
                            _ => return None,
                        });
                    }
                }
                Kind::Array(array) => {
                    let count = array.count.filter(|&count| count <= limit as u64)?;
                    waiting.extend((0..count).rev().map(|i| {
                        (
                            offset.wrapping_add(i.wrapping_mul(array.stride as u64)),
                            array.element.clone(),
                        )
                    }));
                }
                _ if leaves.len() == limit => return None,
                _ => leaves.push((offset, ty)),
            }
        }
        None
    }

    /// The vector that a class only wraps, as `std::experimental::simd` does, or the vector itself.
    pub fn as_vector(&self) -> Option<Type> {
        let Some(record) = self.record() else { return self.lanes().map(|_| self.clone()) };
        let is_simd = self.short_name().is_some_and(|name| name.starts_with("simd<"))
            || self.short_name().is_some_and(|name| name.starts_with("Simd<"))
                && self.full_name().is_some_and(|name| name.starts_with("core::"));
        if !self.size().is_multiple_of(16) && !is_simd || record.is_union() {
            return None;
        }
        let leaves = self.leaves(if is_simd { 64 } else { 1 })?;
        let (_, first) = leaves.first()?;
        if !is_simd {
            return (first.lanes().is_some() && first.size() == self.size()).then(|| first.clone());
        }
        // A fixed size is made of several vectors, and perhaps scalars, one after another.
        let lane = first.lanes().map_or(first, |lanes| lanes.0);
        let size = leaves
            .iter()
            .try_fold(0, |end, (offset, leaf)| (*offset == end).then(|| end + leaf.size()))?;
        let abi = record.type_argument(1);
        let stated =
            abi.as_ref().and_then(|abi| Some((abi.short_name()?, abi.record()?.value_argument()?)));
        let used = stated.map_or(size, |(name, number)| {
            if name.starts_with("_Fixed") { number.saturating_mul(lane.size()) } else { number }
        });
        Some(lane.vector_of(used.min(size)))
    }

    /// The alignment that the psABI gives it.
    pub fn alignment(&self) -> u64 {
        let mut widest = 1;
        self.visit_stored(|ty| {
            let stated = ty.die().and_then(|die| constant(die, gimli::DW_AT_alignment, false));
            widest = widest.max(match (stated, ty.kind()) {
                (Some(stated), _) => stated as u64,
                // clang states a member's alignment on the member alone.
                (_, Kind::Record(record)) => {
                    let stated = |it: &Field| constant(it.die.get(), gimli::DW_AT_alignment, false);
                    let members = record.stored_fields().filter_map(stated);
                    widest = members.fold(widest, |widest, stated| widest.max(stated as u64));
                    return true;
                }
                (_, Kind::Array(_)) => return true,
                (_, Kind::Complex(part)) => part.size(),
                _ => ty.size(),
            });
            false
        });
        widest.min(1 << 16)
    }

    /// Visits this type, and those of its members and elements if `enters` says so. A record is
    /// entered once, since a damaged one may hold itself.
    pub(super) fn visit_stored(&self, mut enters: impl FnMut(&Type) -> bool) {
        let (mut waiting, mut seen) = (vec![self.clone()], FxHashSet::default());
        while let Some(ty) = waiting.pop() {
            match ty.kind() {
                _ if !enters(&ty) => {}
                Kind::Record(record) if seen.insert(record.die().key()) => {
                    waiting.extend(record.stored_fields().map(Field::ty))
                }
                Kind::Array(array) => waiting.push(array.element.clone()),
                _ => {}
            }
        }
    }
}
