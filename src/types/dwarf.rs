//! Reading types from DWARF.

use std::cell::RefCell;
use std::rc::Rc;

use gimli::{AttributeValue, DwAt};
use lanedb_arch::lane::LaneType;
use rustc_hash::FxHashMap;

use super::{
    Array, DEEPEST_TYPE, FloatFormat, IntegerStyle, Kind, Name, Node, Record, Signature, Type,
};
use crate::lang::{self, Feature};
use crate::symbols::{Die, Language};

/// Fortran allows no more dimensions.
const HIGHEST_RANK: i64 = 15;

thread_local! {
    /// By the key of their entries. Each keeps its image alive, so no key is used again.
    static KNOWN: RefCell<FxHashMap<(usize, usize), Type>> = RefCell::default();
}

/// Clears the cache of types, so that it keeps no old image alive.
pub(crate) fn forget_known_types() {
    KNOWN.take();
}

/// Works out an attribute, such as an array's bound, that depends on the running program.
/// Some expressions start with an operand on their stack.
pub type Runtime<'a> = &'a dyn Fn(Die, DwAt, Option<u64>) -> Option<i64>;

pub(crate) fn is_set(die: Die, flag: DwAt) -> bool {
    matches!(die.attr(flag), Some(AttributeValue::Flag(true)))
}

/// An attribute that is a plain number. Forms of a fixed size do not say whether they are signed.
pub(crate) fn constant(die: Die, name: DwAt, signed: bool) -> Option<i128> {
    match die.attr(name)? {
        AttributeValue::Sdata(value) => Some(value.into()),
        AttributeValue::Data8(value) if signed => Some((value as i64).into()),
        AttributeValue::Data16(value) => Some(value as i128),
        AttributeValue::Block(bytes) if bytes.len() == 16 => {
            Some(i128::from_le_bytes(bytes.slice().try_into().ok()?))
        }
        other => other.udata_value().map(i128::from),
    }
}

impl Type {
    /// The type that a variable, member, typedef or the like has.
    pub fn of(entry: Die) -> Self {
        TypeReader { runtime: None, depth: 0 }.type_of(entry)
    }

    /// The type that an entry describes. A function's entry describes its signature.
    pub fn from_entry(die: Die) -> Self {
        TypeReader { runtime: None, depth: 0 }.read(die)
    }

    /// The entry whose attributes depend on the running program, if any do.
    pub fn dynamic_entry(&self) -> Option<Die<'_>> {
        self.without_aliases().die().filter(|_| self.0.is_dynamic)
    }

    /// Whether it is in a struct that gcc's `scalar_storage_order` has made big-endian.
    pub fn is_big_endian(&self) -> bool {
        self.without_aliases().die().is_some_and(is_big_endian)
    }

    /// The type of a big-endian number once its bytes are swapped.
    pub fn little_endian(&self) -> Option<Self> {
        let is_swapped = matches!(self.kind(), Kind::Opaque(_)) && self.is_big_endian();
        let die = self.without_aliases().die().filter(|_| is_swapped && self.size() <= 32)?;
        Some(Self::new(self.to_string(), self.size(), base_kind(die, self.size())))
    }

    /// This type with its bounds as they are now.
    pub fn at_runtime(&self, runtime: Runtime) -> Self {
        self.die()
            .map_or(self.clone(), |die| TypeReader { runtime: Some(runtime), depth: 0 }.read(die))
    }
}

#[derive(Clone, Copy)]
struct TypeReader<'a> {
    runtime: Option<Runtime<'a>>,
    depth: usize,
}

/// An attribute that may be a number, depend on the program, or be missing.
struct Bound {
    value: Option<i64>,
    is_pending: bool,
}

impl TypeReader<'_> {
    fn type_of(self, entry: Die) -> Type {
        entry.declared_type().map_or_else(Type::void, |die| self.read(die))
    }

    fn read(self, die: Die) -> Type {
        let known = KNOWN.with_borrow(|known| known.get(&die.key()).cloned());
        if let Some(known) = known.filter(|known| self.runtime.is_none() || !known.0.is_dynamic) {
            return known;
        }
        // A placeholder, which ends the recursion of a cyclic type.
        if self.runtime.is_none() {
            KNOWN.with_borrow_mut(|known| known.insert(die.key(), Type(damaged().into())));
        }
        let node = if self.depth < DEEPEST_TYPE {
            Self { depth: self.depth + 1, ..self }.node(die)
        } else {
            damaged()
        };
        let ty = Type(Rc::new(Node { die: Some(die.into()), ..node }));
        if self.runtime.is_none() {
            KNOWN.with_borrow_mut(|known| known.insert(die.key(), ty.clone()));
        }
        ty
    }

    fn node(self, die: Die) -> Node {
        let size = constant(die, gimli::DW_AT_byte_size, false).map(|size| size as u64);
        let declared = |size: u64, kind| Node { name: Name::Declared, ..Node::derived(size, kind) };
        let qualified = |word| {
            let inner = self.type_of(die);
            Node { name: Name::Qualified(word, inner.clone()), ..(*inner.0).clone() }
        };
        let pointer = |make: fn(Type) -> Kind| {
            let target = self.type_of(die);
            let name = if die.name().is_some() { Name::Declared } else { Name::Derived };
            Node { name, is_dynamic: target.0.is_dynamic, ..Node::derived(8, make(target)) }
        };
        match die.tag() {
            _ if size > Some(1) && is_big_endian(die) => {
                declared(size.unwrap_or(0), Kind::Opaque("a big-endian number"))
            }
            gimli::DW_TAG_base_type => {
                declared(size.unwrap_or(0), base_kind(die, size.unwrap_or(0)))
            }
            gimli::DW_TAG_pointer_type => pointer(Kind::Pointer),
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                pointer(Kind::Reference)
            }
            gimli::DW_TAG_const_type => qualified("const"),
            gimli::DW_TAG_volatile_type => qualified("volatile"),
            gimli::DW_TAG_restrict_type => qualified("restrict"),
            gimli::DW_TAG_atomic_type => qualified("_Atomic"),
            gimli::DW_TAG_typedef => typedef(die, self.type_of(die)),
            gimli::DW_TAG_enumeration_type => declared(size.unwrap_or(4), self.enumeration(die)),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                let (record, known) = (Record::new(die), size.or_else(|| self.varying_size(die)));
                let (is_dynamic, size) =
                    (known.is_none() && !record.is_declaration(), known.unwrap_or(0));
                let kind =
                    rust_vector(&record, size).unwrap_or_else(|| Kind::Record(record.into()));
                Node { is_dynamic, ..declared(size, kind) }
            }
            gimli::DW_TAG_array_type => self.array(die, size),
            gimli::DW_TAG_string_type => self.string(die),
            gimli::DW_TAG_subroutine_type | gimli::DW_TAG_subprogram => {
                Node::derived(1, Kind::Function(Some(self.signature(die).into())))
            }
            gimli::DW_TAG_unspecified_type if lang::rules(die.language()).has(Feature::Classes) => {
                declared(8, Kind::Pointer(Type::void()))
            }
            gimli::DW_TAG_unspecified_type => (*Type::void().0).clone(),
            gimli::DW_TAG_ptr_to_member_type => self.member_pointer(die),
            _ => damaged(),
        }
    }

    fn member_pointer(self, die: Die) -> Node {
        let class = die.reference(gimli::DW_AT_containing_type).and_then(Die::qualified_name);
        let (member, star) = (self.type_of(die), format!("{}::*", class.unwrap_or_default()));
        let (size, declarator) = match member.kind() {
            Kind::Function(_) => (16, format!("({star})")),
            Kind::Array(_) => (8, format!("({star})")),
            _ => (8, star),
        };
        let kind = Kind::Integer { signed: false, style: IntegerStyle::Hex };
        (*Type::new(member.declare(&declarator), size, kind).0).clone()
    }

    /// The size of a struct with arrays of variable length, which gcc leaves to be worked out.
    fn varying_size(self, record: Die) -> Option<u64> {
        self.runtime?;
        if let Some(size) = self.bound(record, gimli::DW_AT_byte_size).value {
            return Some(size as u64);
        }
        // Members may lead back to the struct, many times over.
        let reader = Self { depth: self.depth.max(DEEPEST_TYPE - 8), ..self };
        let mut end = 0_u64;
        for member in record.children().filter(|it| it.tag() == gimli::DW_TAG_member) {
            let declared = Type::of(member);
            let ty = if declared.is_scalar() { declared } else { reader.type_of(member) };
            let start = match record.tag() {
                gimli::DW_TAG_union_type => 0,
                _ => self.bound_from(member, gimli::DW_AT_data_member_location, Some(0)).value?,
            };
            let size = (!ty.0.is_dynamic || ty.is_scalar()).then(|| ty.size())?;
            end = end.max(size.checked_add(start as u64)?);
        }
        end.checked_next_multiple_of(Type::from_entry(record).alignment())
    }

    fn bound(self, die: Die, name: DwAt) -> Bound {
        self.bound_from(die, name, None)
    }

    fn bound_from(self, die: Die, name: DwAt, operand: Option<u64>) -> Bound {
        let is_computed = |value| {
            use AttributeValue::*;
            matches!(value, Exprloc(_) | Block(_) | LocationListsRef(_) | DebugLocListsIndex(_))
                || die.reference(name).is_some()
        };
        if !die.attr(name).is_some_and(is_computed) {
            return Bound {
                value: constant(die, name, true).map(|value| value as i64),
                is_pending: false,
            };
        }
        let value = self.runtime.and_then(|runtime| runtime(die, name, operand));
        Bound { value, is_pending: value.is_none() }
    }

    fn enumeration(self, die: Die) -> Kind {
        let enumerators = || die.children().filter(|child| child.tag() == gimli::DW_TAG_enumerator);
        let has_negative = || {
            enumerators().any(|child| constant(child, gimli::DW_AT_const_value, false) < Some(0))
        };
        let signed = self.type_of(die).integer_signedness().unwrap_or_else(has_negative);
        let enumerators = enumerators().filter_map(|child| {
            Some((child.name()?.into(), constant(child, gimli::DW_AT_const_value, signed)?))
        });
        Kind::Enum { signed, enumerators: enumerators.collect() }
    }

    fn array(self, die: Die, size: Option<u64>) -> Node {
        let mut ty = self.type_of(die);
        let mut is_dynamic = ty.0.is_dynamic
            || self.runtime.is_none() && die.attr(gimli::DW_AT_data_location).is_some();
        let is_column_major = lang::rules(die.language()).has(Feature::CallSubscripts);
        let mut dimensions: Vec<_> = die
            .children()
            .filter(|child| child.tag() == gimli::DW_TAG_subrange_type)
            .map(|dimension| (dimension, None))
            .take(DEEPEST_TYPE)
            .collect();
        // An assumed-rank array has one entry for all dimensions, which takes their number.
        if let Some(any) = die.children().find(|it| it.tag() == gimli::DW_TAG_generic_subrange) {
            match self.bound(die, gimli::DW_AT_rank).value {
                Some(0) => return Node { name: Name::Fixed(ty.to_string()), ..(*ty.0).clone() },
                Some(rank @ 1..=HIGHEST_RANK) => {
                    dimensions.extend((0..rank as u64).map(|at| (any, Some(at))))
                }
                _ => {
                    let unknown = Type::new(
                        format!("{ty} (..)"),
                        0,
                        Kind::Opaque("an array of unknown rank"),
                    );
                    return Node { is_dynamic: true, ..(*unknown.0).clone() };
                }
            }
        }
        // gcc makes a `may_alias` vector an array with a name, and may leave its length out.
        let vector = die
            .name()
            .filter(|name| name.starts_with("__m"))
            .and_then(|name| Type::builtin(name.trim_end_matches("_u")));
        if let Some(vector) = vector {
            return (*vector.0).clone();
        }
        if dimensions.is_empty() {
            return Node::derived(0, Kind::Opaque("an array of unknown length"));
        }
        if !is_column_major {
            dimensions.reverse();
        }
        for (dimension, number) in dimensions {
            let bounds = [
                gimli::DW_AT_lower_bound,
                gimli::DW_AT_upper_bound,
                gimli::DW_AT_count,
                gimli::DW_AT_byte_stride,
            ];
            let [lower, upper, count, stride] =
                bounds.map(|name| self.bound_from(dimension, name, number));
            let is_placed = !lower.is_pending && !stride.is_pending;
            // A dimension of unknown length leaves the next one's stride unknown too.
            let is_placed = is_placed
                && (stride.value.is_some()
                    || !matches!(ty.kind(), Kind::Array(Array { count: None, .. })));
            is_dynamic |= !is_placed || upper.is_pending || count.is_pending;
            let first_index = lower.value.unwrap_or(is_column_major.into());
            let count = count
                .value
                .or(upper.value.map(|upper| upper.saturating_sub(first_index).saturating_add(1)));
            let count = count.filter(|_| is_placed).map(|count| count.max(0) as u64);
            let stride = if is_placed { stride.value.unwrap_or(ty.size() as i64) } else { 0 };
            ty = Type::array(Array { count, first_index, stride, element: ty });
        }
        match ty.kind() {
            Kind::Array(array)
                if is_set(die, gimli::DW_AT_GNU_vector) && size.unwrap_or(ty.size()) <= 4096 =>
            {
                // clang gives a vector of three lanes the room of four.
                let (lane, room) = (array.element.clone(), size.unwrap_or(0).max(ty.size()));
                let padding = room - ty.size();
                Node::derived(room, Kind::Vector { lane, is_inferred: false, padding })
            }
            _ => Node { is_dynamic, ..(*ty.0).clone() },
        }
    }

    /// Fortran's `character(len=…)`.
    fn string(self, die: Die) -> Node {
        let name = if die.attr(gimli::DW_AT_string_length).is_some() {
            gimli::DW_AT_string_length
        } else {
            gimli::DW_AT_byte_size
        };
        let length = self.bound(die, name);
        let count = length.value.map(|length| length.max(0) as u64);
        // Keeping the entry keeps a substring's language, so that it is compared by its content.
        let character =
            Type(Rc::new(Node { die: Some(die.into()), ..(*Type::character().0).clone() }));
        let ty = Type::array(Array { first_index: 1, ..Array::of(&character, count) });
        let name = Name::Fixed(format!(
            "character*{}",
            count.map_or("(*)".into(), |count| count.to_string())
        ));
        Node { name, is_dynamic: length.is_pending, ..(*ty.0).clone() }
    }

    fn signature(self, die: Die) -> Signature {
        // An optimised copy may have lost parameters that its origin still lists.
        let listing = die.reference(gimli::DW_AT_abstract_origin).unwrap_or(die);
        let parameters = super::parameters_of(listing);
        Signature {
            result: self.type_of(die),
            parameters: parameters.map(|parameter| self.type_of(parameter)).collect(),
            is_variadic: listing
                .children()
                .any(|child| child.tag() == gimli::DW_TAG_unspecified_parameters),
        }
    }
}

fn is_big_endian(die: Die) -> bool {
    matches!(die.attr(gimli::DW_AT_endianity), Some(AttributeValue::Endianity(gimli::DW_END_big)))
}

fn damaged() -> Node {
    (*Type::new("<unknown type>", 0, Kind::Opaque("a type that lanedb cannot read")).0).clone()
}

fn float_format(die: Die, size: u64) -> Option<FloatFormat> {
    let name = die.name().unwrap_or_default();
    // Fortran's compilers spell the quad in many ways, and only `real(kind=10)` is the x87's.
    let is_quad = || match die.language() {
        Language::Fortran => !name.contains("10") && !name.contains("20"),
        _ => name.contains("128") || name.contains("_Quad"),
    };
    Some(match size {
        2 if name.contains("bf16") => FloatFormat::Brain,
        2 => FloatFormat::Half,
        4 => FloatFormat::Single,
        8 => FloatFormat::Double,
        16 if is_quad() => FloatFormat::Quad,
        10 | 16 => FloatFormat::X87,
        _ => return None,
    })
}

fn base_kind(die: Die, size: u64) -> Kind {
    let name = die.name().unwrap_or_default();
    let Some(AttributeValue::Encoding(encoding)) = die.attr(gimli::DW_AT_encoding) else {
        return damaged().kind;
    };
    let integer = |signed, is_character| Kind::Integer {
        signed,
        style: if is_character { IntegerStyle::Character } else { IntegerStyle::Decimal },
    };
    let kind = match encoding {
        _ if size == 0 => Some(Kind::Void),
        gimli::DW_ATE_float => float_format(die, size).map(Kind::Float),
        gimli::DW_ATE_complex_float => {
            float_format(die, size / 2).map(|format| Kind::Complex(Type::float(format)))
        }
        _ if size > 16 => None,
        gimli::DW_ATE_boolean => Some(Kind::Bool),
        gimli::DW_ATE_signed => Some(integer(true, name == "wchar_t")),
        gimli::DW_ATE_unsigned | gimli::DW_ATE_address => Some(integer(false, false)),
        // Intel's Fortran gives `INTEGER(1)` the encoding of a character.
        gimli::DW_ATE_signed_char => {
            Some(integer(true, !name.starts_with("INTEGER") && name != "BYTE"))
        }
        gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF => Some(integer(false, true)),
        _ => None,
    };
    kind.unwrap_or(damaged().kind)
}

/// Whether `name` is one of the `__m512i` family, whose lanes may be of any width.
fn is_integer_vector(name: &str) -> bool {
    name.starts_with("__m") && name.trim_end_matches("_u").ends_with('i')
}

fn typedef(die: Die, target: Type) -> Node {
    let name = die.name().unwrap_or_default();
    let kind = match target.kind() {
        Kind::Vector { .. } if is_integer_vector(name) || name == "__m64" => {
            Kind::Vector { lane: Type::of_lane(LaneType::I32), is_inferred: true, padding: 0 }
        }
        Kind::Integer { .. } if name.starts_with("__mmask") && target.size() <= 8 => {
            Kind::Mask { lanes: 8 * target.size() as u32 }
        }
        Kind::Integer { signed, .. } if name == "wchar_t" => {
            Kind::Integer { signed: *signed, style: IntegerStyle::Character }
        }
        other => other.clone(),
    };
    Node { name: Name::Typedef(target.clone()), kind, ..(*target.0).clone() }
}

/// Rust's vectors are structs around an array.
fn rust_vector(record: &Record, size: u64) -> Option<Kind> {
    let name =
        record.die().name().filter(|name| name.starts_with("__m") || name.starts_with("Simd<"))?;
    if !lang::rules(record.die().language()).has(Feature::UnstableAbi) || size > 4096 {
        return None;
    }
    let member = record
        .die()
        .children()
        .find(|child| child.tag() == gimli::DW_TAG_member)?
        .declared_type()?;
    let lane =
        if member.tag() == gimli::DW_TAG_array_type { member.declared_type()? } else { member };
    let lane =
        Some(lane).filter(|lane| lane.tag() == gimli::DW_TAG_base_type).map(Type::from_entry)?;
    Some(match is_integer_vector(name) {
        true => Kind::Vector { lane: Type::of_lane(LaneType::I32), is_inferred: true, padding: 0 },
        false => Kind::Vector { lane, is_inferred: false, padding: 0 },
    })
}
