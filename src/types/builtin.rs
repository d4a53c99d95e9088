//! Types that exist without debug information: C's own, lanes and registers.

use lanedb_arch::lane::{LaneKind, LaneType};
use lanedb_arch::register::{General, Register};

use super::{FloatFormat, IntegerStyle, Kind, Type};

impl Type {
    pub fn void() -> Self {
        Self::new("void", 1, Kind::Void)
    }

    pub fn boolean() -> Self {
        Self::new("bool", 1, Kind::Bool)
    }

    pub fn character() -> Self {
        Self::new("char", 1, Kind::Integer { signed: true, style: IntegerStyle::Character })
    }

    pub fn wide_character(name: &str, size: u64, signed: bool) -> Self {
        Self::new(name, size, Kind::Integer { signed, style: IntegerStyle::Character })
    }

    pub fn rust_character() -> Self {
        Self::wide_character("char", 4, false)
    }

    pub fn int() -> Self {
        Self::integer(4, true)
    }

    pub fn long() -> Self {
        Self::integer(8, true)
    }

    /// C's integer type of `size` bytes.
    pub fn integer(size: u64, signed: bool) -> Self {
        use IntegerStyle::{Character, Decimal};
        let (names, style) = match size {
            1 => (["unsigned char", "signed char"], Character),
            2 => (["unsigned short", "short"], Decimal),
            4 => (["unsigned int", "int"], Decimal),
            8 => (["unsigned long", "long"], Decimal),
            _ => (["unsigned __int128", "__int128"], Decimal),
        };
        Self::new(names[usize::from(signed)], size, Kind::Integer { signed, style })
    }

    pub fn float(format: FloatFormat) -> Self {
        let (name, size) = match format {
            FloatFormat::Brain => ("__bf16", 2),
            FloatFormat::Half => ("_Float16", 2),
            FloatFormat::Single => ("float", 4),
            FloatFormat::Double => ("double", 8),
            FloatFormat::X87 => ("long double", 16),
            FloatFormat::Quad => ("_Float128", 16),
        };
        Self::new(name, size, Kind::Float(format))
    }

    /// A function of which nothing is known but its address.
    pub fn unknown_function() -> Self {
        Self::derived(1, Kind::Function(None))
    }

    pub fn function(signature: super::Signature) -> Self {
        Self::derived(1, Kind::Function(Some(signature.into())))
    }

    pub fn mask(lanes: u32) -> Self {
        let bits = lanes.next_power_of_two().max(8);
        Self::new(format!("__mmask{bits}"), u64::from(bits / 8), Kind::Mask { lanes })
    }

    /// The scalar type of a lane.
    pub fn of_lane(lane: LaneType) -> Self {
        let integer = |signed, style| Kind::Integer { signed, style };
        let kind = match (lane.kind(), lane.size()) {
            (LaneKind::Signed, _) => integer(true, IntegerStyle::Decimal),
            (LaneKind::Unsigned, _) => integer(false, IntegerStyle::Decimal),
            (LaneKind::Hex, _) => integer(false, IntegerStyle::Hex),
            (LaneKind::Character, _) => integer(true, IntegerStyle::Letter),
            (LaneKind::BrainFloat, _) => Kind::Float(FloatFormat::Brain),
            (LaneKind::Float, 2) => Kind::Float(FloatFormat::Half),
            (LaneKind::Float, 4) => Kind::Float(FloatFormat::Single),
            (LaneKind::Float, _) => Kind::Float(FloatFormat::Double),
        };
        Self::new(lane.to_string(), lane.size() as u64, kind)
    }

    /// The lane type that holds values of this scalar type.
    pub fn as_lane(&self) -> Option<LaneType> {
        let kind = match self.kind() {
            Kind::Float(format) => return format.lane_type(),
            Kind::Integer { style: IntegerStyle::Hex, .. } | Kind::Pointer(_) => LaneKind::Hex,
            Kind::Integer { style: IntegerStyle::Letter, .. } => LaneKind::Character,
            _ if self.integer_signedness()? => LaneKind::Signed,
            _ => LaneKind::Unsigned,
        };
        LaneType::new(kind, self.size() as usize)
    }

    /// Like [`Self::as_lane`] for an element of an array, where `char` means text.
    pub fn as_element_lane(&self) -> Option<LaneType> {
        if self.is_plain_character() { Some(LaneType::CHAR) } else { self.as_lane() }
    }

    /// Two floats as one complex number.
    pub fn complex(part: &Type) -> Self {
        Self::new(format!("complex {part}"), 2 * part.size(), Kind::Complex(part.clone()))
    }

    /// The type of a register. `lane` gives the lane type of a vector register by its number.
    pub fn of_register(
        architecture: lanedb_arch::Architecture,
        register: Register,
        lane: impl FnOnce(u8) -> LaneType,
    ) -> Self {
        let size = architecture.register_size(register) as u64;
        match register {
            Register::General { word: General::Rip, .. } => Self::unknown_function().pointer_to(),
            Register::General { word: General::Rsp | General::Rbp, size: 8, .. } => {
                Self::void().pointer_to()
            }
            Register::General { word: General::Eflags, .. } | Register::Mxcsr => {
                Self::new(register.to_string(), size, Kind::Flags(register))
            }
            Register::General { .. } | Register::X87Field(_) => {
                let style = IntegerStyle::Decimal;
                Self::new(format!("int{}_t", size * 8), size, Kind::Integer { signed: true, style })
            }
            Register::Vector { number, .. } => Self::int().vector_of(size).with_lanes(lane(number)),
            Register::Mask(_) => Self::mask(8 * size as u32),
            Register::X87(_) => Self::new("long double", size, Kind::Float(FloatFormat::X87)),
        }
    }

    /// The type with this name in C, in <stdint.h> or <immintrin.h>, or among lane types.
    pub fn builtin(name: &str) -> Option<Self> {
        let sized = |prefix: &str, suffix: &str| {
            let bits: u64 = name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok()?;
            (bits.is_power_of_two() && (8..=512).contains(&bits)).then_some(bits / 8)
        };
        let integer = |size: u64, signed| {
            (size <= 16).then(|| {
                Self::new(name, size, Kind::Integer { signed, style: IntegerStyle::Decimal })
            })
        };
        let vector = |suffix, lane| {
            let size = sized("__m", suffix).filter(|&size| size >= 16)?;
            Some(Self::new(
                name,
                size,
                Kind::Vector { lane: Self::of_lane(lane), is_inferred: suffix == "i", padding: 0 },
            ))
        };
        match name {
            "void" => Some(Self::void()),
            "char" => Some(Self::character()),
            "bool" | "_Bool" => Some(Self::boolean()),
            "float" => Some(Self::float(FloatFormat::Single)),
            "double" => Some(Self::float(FloatFormat::Double)),
            "long double" => Some(Self::float(FloatFormat::X87)),
            "_Float16" => Some(Self::float(FloatFormat::Half)),
            "__bf16" => Some(Self::float(FloatFormat::Brain)),
            "_Float128" | "__float128" => Some(Self::float(FloatFormat::Quad)),
            _ if name.contains("_Complex") => {
                Self::builtin(name.replace("_Complex", "").trim()).map(|part| Self::complex(&part))
            }
            "size_t" | "uintptr_t" | "usize" => integer(8, false),
            "ssize_t" | "intptr_t" | "ptrdiff_t" | "isize" => integer(8, true),
            "i128" | "u128" => integer(16, name == "i128"),
            _ => (LaneType::parse(name).map(Self::of_lane))
                .or_else(|| integer(sized("int", "_t")?, true))
                .or_else(|| integer(sized("uint", "_t")?, false))
                .or_else(|| {
                    sized("__mmask", "")
                        .filter(|&size| size <= 8)
                        .map(|size| Self::mask(8 * size as u32))
                })
                .or_else(|| vector("", LaneType::F32))
                .or_else(|| vector("d", LaneType::F64))
                .or_else(|| vector("i", LaneType::I32))
                .or_else(|| Self::spelled_integer(name)),
        }
    }

    /// An integer type from words in any order, such as `long unsigned int`.
    fn spelled_integer(name: &str) -> Option<Self> {
        let words: Vec<_> = name.split(' ').collect();
        let count = |word: &str| words.iter().filter(|other| **other == word).count();
        let size = match (count("char"), count("short"), count("long"), count("__int128")) {
            (1, 0, 0, 0) => 1,
            (0, 1, 0, 0) => 2,
            (0, 0, 0, 0) => 4,
            (0, 0, 1 | 2, 0) => 8,
            (0, 0, 0, 1) => 16,
            _ => return None,
        };
        let known = ["char", "short", "int", "long", "__int128", "signed", "unsigned"];
        let integer = Self::integer(size, count("unsigned") == 0);
        let name = integer.to_string() + if count("long") == 2 { " long" } else { "" };
        words
            .iter()
            .all(|word| known.contains(word))
            .then(|| Self::new(name, size, integer.kind().clone()))
    }
}
