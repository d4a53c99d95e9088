//! The types of values: the program's own, and those of registers and literals.

mod abi;
mod builtin;
mod copying;
mod definition;
mod dwarf;
mod identity;
mod layout;
mod name;
mod record;

use std::rc::Rc;

pub use abi::{Class, Compiler, Dialect, UnnamedBits, parameters_of};
pub use dwarf::Runtime;
pub(crate) use dwarf::{constant, forget_known_types, is_set};
use lanedb_arch::lane::LaneType;
use lanedb_arch::register::Register;
pub use record::{Field, FieldPlace, Record, Variants};

use crate::lang::{self, Feature, Rules};
use crate::symbols::{Die, Image, Language, OwnedDie};

/// Types nested deeper than this are damaged, or cyclic.
pub const DEEPEST_TYPE: usize = 64;

/// A type. Cloning is cheap.
#[derive(Clone)]
pub struct Type(Rc<Node>);

#[derive(Clone)]
struct Node {
    name: Name,
    size: u64,
    /// That of the type behind any typedefs and qualifiers.
    kind: Kind,
    /// The entry that it was read from.
    die: Option<OwnedDie>,
    /// Whether its bounds or place depend on the running program, and are not worked out yet.
    is_dynamic: bool,
    /// Whether it is a range of elements, or is computed from one.
    is_slice: bool,
    /// That of the expression which spelled it, if it has no entry to tell.
    language: Option<Language>,
}

#[derive(Clone)]
enum Name {
    /// It follows from the type's parts, as a pointer's does.
    Derived,
    Fixed(String),
    /// That of its entry, which takes some work to qualify.
    Declared,
    Typedef(Type),
    Qualified(&'static str, Type),
}

/// How an integer is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntegerStyle {
    Decimal,
    Hex,
    Character,
    /// A character without its code, as in a lane of text.
    Letter,
}

/// The encodings of floating-point numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FloatFormat {
    Brain,
    Half,
    Single,
    Double,
    X87,
    Quad,
}

impl FloatFormat {
    /// The lane type with this encoding, if vectors can hold it.
    pub fn lane_type(self) -> Option<LaneType> {
        match self {
            Self::Brain => Some(LaneType::BF16),
            Self::Half => Some(LaneType::F16),
            Self::Single => Some(LaneType::F32),
            Self::Double => Some(LaneType::F64),
            Self::X87 | Self::Quad => None,
        }
    }
}

/// One dimension of an array. Its element is the next faster one, so in Fortran the outermost
/// stands for the last subscript.
#[derive(Clone)]
pub struct Array {
    pub element: Type,
    /// `None` where the length is not known, as in `int a[]`.
    pub count: Option<u64>,
    /// The index of the first element: 0, except in Fortran.
    pub first_index: i64,
    /// Bytes from one element to the next.
    pub stride: i64,
}

impl Array {
    pub fn of(element: &Type, count: Option<u64>) -> Self {
        Self { element: element.clone(), count, first_index: 0, stride: element.size() as i64 }
    }
}

/// What a function takes and gives.
pub struct Signature {
    pub result: Type,
    /// With `this`, for a method.
    pub parameters: Vec<Type>,
    /// Whether it takes more arguments than those listed.
    pub is_variadic: bool,
}

/// What a type is made of.
#[derive(Clone)]
pub enum Kind {
    Void,
    Bool,
    Integer {
        signed: bool,
        style: IntegerStyle,
    },
    Enum {
        signed: bool,
        enumerators: Rc<[(Rc<str>, i128)]>,
    },
    Float(FloatFormat),
    /// Two floats of this type.
    Complex(Type),
    Pointer(Type),
    Reference(Type),
    Array(Array),
    /// Lanes of a scalar type. `is_inferred` if the declared type does not say which.
    Vector {
        lane: Type,
        is_inferred: bool,
        /// The bytes behind the last lane.
        padding: u64,
    },
    /// One bit for each of `lanes` lanes.
    Mask {
        lanes: u32,
    },
    /// eflags or mxcsr.
    Flags(Register),
    /// The kernel's `siginfo_t`, which needs no debug information.
    SignalInfo,
    /// A struct, class or union, or a Rust enum.
    Record(Rc<Record>),
    /// `None` without debug information.
    Function(Option<Rc<Signature>>),
    /// Something whose bytes cannot be interpreted, and why.
    Opaque(&'static str),
}

impl Type {
    pub fn new(name: impl Into<String>, size: u64, kind: Kind) -> Self {
        Self(Rc::new(Node { name: Name::Fixed(name.into()), ..Node::derived(size, kind) }))
    }

    fn derived(size: u64, kind: Kind) -> Self {
        Self(Rc::new(Node::derived(size, kind)))
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    /// The entry that it was read from.
    fn die(&self) -> Option<Die<'_>> {
        self.0.die.as_ref().map(OwnedDie::get)
    }

    /// The image that describes it, or what it is an array of or points to, if that is lost.
    pub fn lost_image(&self) -> Option<&Image> {
        match (&self.0.die, self.kind()) {
            (Some(die), _) => die.lost_image(),
            (None, Kind::Array(Array { element: inner, .. }) | Kind::Pointer(inner)) => {
                inner.lost_image()
            }
            _ => None,
        }
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.0.size
    }

    /// The language that it was declared in. C's for a type of lanedb's own.
    pub fn language(&self) -> Language {
        match (self.die(), self.kind()) {
            (Some(die), _) => die.language(),
            _ if let Some(language) = self.0.language => language,
            (None, Kind::Array(Array { element: inner, .. }) | Kind::Pointer(inner)) => {
                inner.language()
            }
            _ => Language::C,
        }
    }

    pub fn in_language(&self, language: Language) -> Self {
        Self(Rc::new(Node { language: Some(language), ..(*self.0).clone() }))
    }

    pub fn rules(&self) -> &'static dyn Rules {
        lang::rules(self.language())
    }

    pub fn pointer_to(&self) -> Self {
        Self::derived(8, Kind::Pointer(self.clone()))
    }

    pub fn reference_to(&self) -> Self {
        Self::derived(8, Kind::Reference(self.clone()))
    }

    pub fn array_of(&self, count: u64) -> Self {
        Self::array(Array::of(self, Some(count)))
    }

    pub fn array(array: Array) -> Self {
        Self::derived(
            array.element.size().saturating_mul(array.count.unwrap_or(0)),
            Kind::Array(array),
        )
    }

    /// This array, vector or mask as a row of values, on each of which operators work as on a scalar.
    pub fn as_slice(&self) -> Self {
        Self(Rc::new(Node { is_slice: true, ..(*self.0).clone() }))
    }

    pub fn is_slice(&self) -> bool {
        self.0.is_slice
    }

    /// `size` bytes as lanes of this type.
    pub fn vector_of(&self, size: u64) -> Self {
        Self::derived(size, Kind::Vector { lane: self.clone(), is_inferred: false, padding: 0 })
    }

    /// This pointer to a Fortran string, with the length that its type does not give.
    pub fn with_string_length(&self, length: u64) -> Option<Self> {
        let string = self.pointee()?;
        let Kind::Array(characters) = string.kind() else { return None };
        let kind = Kind::Array(Array { count: Some(length), ..characters.clone() });
        let name = Name::Fixed(format!("character*{length}"));
        let string =
            Self(Rc::new(Node { name, die: string.0.die.clone(), ..Node::derived(length, kind) }));
        Some(Self(Rc::new(Node {
            die: self.0.die.clone(),
            ..Node::derived(8, Kind::Pointer(string))
        })))
    }

    /// This vector type, under its own name, with other lanes.
    pub fn with_lanes(&self, lane: LaneType) -> Self {
        let kind = Kind::Vector { lane: Self::of_lane(lane), is_inferred: true, padding: 0 };
        Self(Rc::new(Node { kind, ..(*self.0).clone() }))
    }

    /// Whether values take part in arithmetic as integers, and if so, as signed ones.
    pub fn integer_signedness(&self) -> Option<bool> {
        match self.kind() {
            Kind::Integer { signed, .. } | Kind::Enum { signed, .. } => Some(*signed),
            Kind::Bool | Kind::Mask { .. } | Kind::Flags(_) => Some(false),
            _ => None,
        }
    }

    pub fn float_format(&self) -> Option<FloatFormat> {
        if let Kind::Float(format) = self.kind() { Some(*format) } else { None }
    }

    /// Whether it is an integer or a float, as opposed to a pointer or an aggregate.
    pub fn is_numeric(&self) -> bool {
        self.integer_signedness().is_some() || self.float_format().is_some()
    }

    pub fn pointee(&self) -> Option<&Type> {
        if let Kind::Pointer(target) = self.kind() { Some(target) } else { None }
    }

    /// Whether it is a reference or a `Box` of Rust, as opposed to a raw pointer.
    pub fn is_rust_reference(&self) -> bool {
        let is_safe = |name: &str| name.starts_with('&') || name.starts_with("alloc::boxed::Box<");
        self.pointee().is_some() && self.short_name().is_some_and(is_safe)
    }

    /// Whether it is a pointer that its language follows without being told to.
    pub fn is_followed_implicitly(&self) -> bool {
        let is_data = |target: &Type| !matches!(target.kind(), Kind::Void | Kind::Function(_));
        let is_transparent =
            || self.0.die.is_some() && self.rules().has(Feature::TransparentPointers);
        self.is_rust_reference() || self.pointee().is_some_and(is_data) && is_transparent()
    }

    pub fn as_array(&self) -> Option<&Array> {
        if let Kind::Array(array) = self.kind() { Some(array) } else { None }
    }

    pub fn record(&self) -> Option<&Record> {
        if let Kind::Record(record) = self.kind() { Some(record) } else { None }
    }

    /// The type and number of lanes of a vector.
    pub fn lanes(&self) -> Option<(&Type, u64)> {
        let Kind::Vector { lane, padding, .. } = self.kind() else { return None };
        Some((lane, self.size().saturating_sub(*padding).checked_div(lane.size())?))
    }

    /// Whether it is a program's `__mmask16` or the like, which is an integer to its language.
    pub fn is_declared_mask(&self) -> bool {
        matches!(self.kind(), Kind::Mask { .. }) && self.die().is_some()
    }

    pub fn is_character(&self) -> bool {
        matches!(
            self.kind(),
            Kind::Integer { style: IntegerStyle::Character | IntegerStyle::Letter, .. }
        )
    }

    /// Whether it is C's `char` itself, which holds text where `uint8_t` holds numbers.
    pub fn is_plain_character(&self) -> bool {
        self.is_character() && self.size() == 1 && self.without_aliases().to_string() == "char"
    }

    /// Whether it is a string of fixed length that is filled up with blanks.
    pub fn is_padded_string(&self) -> bool {
        matches!(self.kind(), Kind::Array(text) if text.element.is_character())
            && self.rules().has(Feature::PaddedStrings)
    }

    /// Whether a value is one number or address, short enough for a backtrace.
    pub fn is_scalar(&self) -> bool {
        !matches!(self.kind(), Kind::Array(_) | Kind::Vector { .. } | Kind::Record(_))
    }

    /// The bytes from a value's start to its end, with any gaps between its elements.
    pub fn span(&self) -> u64 {
        match self.kind() {
            Kind::Array(Array {
                element, count: Some(count @ 1..), stride: stride @ 1.., ..
            }) => (count - 1).saturating_mul(*stride as u64).saturating_add(element.span()),
            _ => self.size(),
        }
    }

    /// Whether a value's bytes lie together, as those of a Fortran array section need not.
    pub fn is_contiguous(&self) -> bool {
        let Kind::Array(array) = self.kind() else { return true };
        array.stride as u64 == array.element.size() && array.element.is_contiguous()
    }
}

impl Node {
    fn derived(size: u64, kind: Kind) -> Self {
        Self {
            name: Name::Derived,
            size,
            kind,
            die: None,
            is_dynamic: false,
            is_slice: false,
            language: None,
        }
    }
}
