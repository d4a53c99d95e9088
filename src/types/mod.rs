//! The types of values: the program's own, and those of registers and literals.

mod builtin;
mod name;

use std::rc::Rc;

use lanedb_arch::lane::LaneType;
use lanedb_arch::register::Register;

/// A type. Cloning is cheap.
#[derive(Clone)]
pub struct Type(Rc<Node>);

struct Node {
    /// Empty for a type whose name follows from its parts, such as a pointer.
    name: String,
    size: u64,
    kind: Kind,
}

/// How an integer is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntegerStyle {
    Decimal,
    Hex,
    Character,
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

/// One dimension of an array.
#[derive(Clone)]
pub struct Array {
    pub element: Type,
    /// `None` where the length is not known, as in `int a[]`.
    pub count: Option<u64>,
    /// The index of the first element: 0, except in Fortran and in slices.
    pub first_index: i64,
    /// Bytes from one element to the next.
    pub stride: i64,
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
    Float(FloatFormat),
    Pointer(Type),
    Array(Array),
    /// Lanes of a scalar type. `is_inferred` if the declared type does not say which.
    Vector {
        lane: Type,
        is_inferred: bool,
    },
    /// One bit for each of `lanes` lanes.
    Mask {
        lanes: u32,
    },
    /// eflags or mxcsr.
    Flags(Register),
    Function,
}

impl Type {
    pub fn new(name: impl Into<String>, size: u64, kind: Kind) -> Self {
        Self(Rc::new(Node { name: name.into(), size, kind }))
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.0.size
    }

    pub fn pointer_to(&self) -> Self {
        Self::new("", 8, Kind::Pointer(self.clone()))
    }

    pub fn array_of(&self, count: u64) -> Self {
        Self::array(Array {
            element: self.clone(),
            count: Some(count),
            first_index: 0,
            stride: self.size() as i64,
        })
    }

    pub fn array(array: Array) -> Self {
        let size = array.element.size().saturating_mul(array.count.unwrap_or(0));
        Self::new("", size, Kind::Array(array))
    }

    /// `size` bytes as lanes of this type.
    pub fn vector_of(&self, size: u64) -> Self {
        Self::new("", size, Kind::Vector { lane: self.clone(), is_inferred: false })
    }

    /// Whether values take part in arithmetic as integers, and if so, as signed ones.
    pub fn integer_signedness(&self) -> Option<bool> {
        match self.kind() {
            Kind::Integer { signed, .. } => Some(*signed),
            Kind::Bool | Kind::Mask { .. } | Kind::Flags(_) => Some(false),
            _ => None,
        }
    }

    pub fn float_format(&self) -> Option<FloatFormat> {
        if let Kind::Float(format) = self.kind() { Some(*format) } else { None }
    }

    /// The type and number of lanes of a vector.
    pub fn lanes(&self) -> Option<(&Type, u64)> {
        let Kind::Vector { lane, .. } = self.kind() else { return None };
        Some((lane, self.size().checked_div(lane.size())?))
    }

    pub fn is_character(&self) -> bool {
        matches!(self.kind(), Kind::Integer { style: IntegerStyle::Character, .. })
    }
}
